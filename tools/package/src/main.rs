//! The packaging steps of `make`, `make image` and `make dist`.

mod archive;
mod exports;
mod image;
mod release;
mod trap;

use std::{env, fs};

use anyhow::{Context, Result, bail};

use exports::without_unused_callbacks;
use image::oci_archive;

const VERSION: &str = env!("CARGO_PKG_VERSION");

const USAGE: &str = "usage: spillway-package module|image|trap INPUT.wasm OUTPUT
       spillway-package archive FOLDER [NAME=]PATH...";

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["module", input, output] => {
            let module = without_unused_callbacks(&read(input)?)
                .with_context(|| format!("{input} is not a WebAssembly module"))?;
            write(output, &module)
        }
        ["image", input, output] => write(output, &oci_archive(&read(input)?)?),
        ["trap", input, output] => write(output, &trap::trapping_on_bodies(read(input)?)?),
        ["archive", folder, ref entries @ ..] => {
            let (name, archive) = (release::file_name(), release::archive(entries)?);
            let checksum = release::checksum(&name, &archive);
            write(&format!("{folder}/{name}"), &archive)?;
            write(&format!("{folder}/{name}.sha256"), checksum.as_bytes())?;
            println!("Wrote {folder}/{name}");
            Ok(())
        }
        _ => bail!(USAGE),
    }
}

fn read(path: &str) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {path}"))
}

/// An Envoy that starts meanwhile must not load half a module.
fn write(path: &str, content: &[u8]) -> Result<()> {
    let partial = format!("{path}.{}.partial", std::process::id());
    fs::write(&partial, content)
        .and_then(|()| fs::rename(&partial, path))
        .with_context(|| format!("cannot write {path}"))
}
