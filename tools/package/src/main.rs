//! The packaging steps of `make` and `make image`.

mod exports;
mod image;

use std::{env, fs};

use anyhow::{Context, Result, bail};

use exports::without_unused_callbacks;
use image::oci_archive;

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [step, input, output] = arguments.as_slice() else {
        bail!("usage: spillway-package module|image INPUT.wasm OUTPUT");
    };
    let module = fs::read(input).with_context(|| format!("cannot read {input}"))?;
    let packaged = match step.as_str() {
        "module" => without_unused_callbacks(&module)
            .with_context(|| format!("{input} is not a WebAssembly module"))?,
        "image" => oci_archive(&module)?,
        _ => bail!("unknown step `{step}`; expected `module` or `image`"),
    };
    // An Envoy that starts meanwhile must not load half a module.
    let partial = format!("{output}.partial");
    fs::write(&partial, packaged)
        .and_then(|()| fs::rename(&partial, output))
        .with_context(|| format!("cannot write {output}"))
}
