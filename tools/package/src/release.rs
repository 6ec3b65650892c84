//! The archive that `make dist` builds.

use std::collections::BTreeMap;
use std::env::consts::{ARCH, OS};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::VERSION;
use crate::archive::{Archive, gzip, sha256};

/// The command inside runs only on this kind of machine.
pub fn file_name() -> String {
    format!("spillway-{VERSION}-{ARCH}-{OS}.tar.gz")
}

/// A line for `sha256sum --check`.
pub fn checksum(name: &str, content: &[u8]) -> String {
    format!("{}  {name}\n", sha256(content))
}

/// Each entry is the path of a file or a folder, or `NAME=PATH` to store it under another name.
pub fn archive(entries: &[&str]) -> Result<Vec<u8>> {
    let mut files = BTreeMap::new();
    for entry in entries {
        let (name, path) = entry.split_once('=').unwrap_or((entry, entry));
        collect(name, Path::new(path), &mut files)?;
    }
    let (mut archive, mut checksums) = (Archive::new(), String::new());
    for (name, path) in files {
        let content = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let is_program = fs::metadata(&path)?.permissions().mode() & 0o100 != 0;
        let mode = if is_program { 0o755 } else { 0o644 };
        archive.add_with_mode(&format!("spillway-{VERSION}/{name}"), &content, mode)?;
        checksums += &checksum(&name, &content);
    }
    archive.add(
        &format!("spillway-{VERSION}/SHA256SUMS"),
        checksums.as_bytes(),
    )?;
    Ok(gzip(&archive.finish()?)?)
}

fn collect(name: &str, path: &Path, files: &mut BTreeMap<String, PathBuf>) -> Result<()> {
    if !path.is_dir() {
        files.insert(name.to_owned(), path.to_owned());
        return Ok(());
    }
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        let name = format!("{name}/{}", entry.file_name().display());
        collect(&name, &entry.path(), files)?;
    }
    Ok(())
}
