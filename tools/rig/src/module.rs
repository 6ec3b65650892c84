//! The module under test. The first use in a process runs `make`, so it is never stale.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::{checkout, lock_cache, run};

type Build = LazyLock<anyhow::Result<PathBuf>>;

/// The module that users load.
pub fn shipped() -> &'static Path {
    static BUILD: Build = LazyLock::new(|| make("dist/spillway.wasm"));
    path_of(&BUILD)
}

/// A copy of it that traps on the body of a request.
pub fn trapping() -> &'static Path {
    static BUILD: Build = LazyLock::new(|| make("target/trap/spillway.wasm"));
    path_of(&BUILD)
}

fn path_of(build: &Build) -> &Path {
    build.as_deref().unwrap_or_else(|error| panic!("{error:#}"))
}

fn make(target: &str) -> anyhow::Result<PathBuf> {
    let _lock = lock_cache("module")?;
    run(Command::new("make").arg(target).current_dir(checkout("")))?;
    Ok(checkout(target))
}
