//! A copy of the module that crashes, for the tests of what Envoy and the other workers then do.

use anyhow::{Result, bail};
use wasmparser::{Parser, Payload, TypeRef};

const CALLBACK: &str = "proxy_on_request_body";
const NO_LOCALS: u8 = 0x00;
const UNREACHABLE: u8 = 0x00;

/// The callback for a request's body traps at once. No byte moves, so no other function changes.
pub fn trapping_on_bodies(mut module: Vec<u8>) -> Result<Vec<u8>> {
    let (mut functions, mut callback) = (Vec::new(), None);
    for payload in Parser::new(0).parse_all(&module) {
        match payload? {
            // They come first in the numbering, and have no body.
            Payload::ImportSection(imports) => {
                for import in imports.into_imports() {
                    functions.extend(matches!(import?.ty, TypeRef::Func(_)).then_some(0..0));
                }
            }
            Payload::ExportSection(exports) => {
                callback = exports.into_iter().flatten().find(|it| it.name == CALLBACK);
            }
            Payload::CodeSectionEntry(body) => functions.push(body.range()),
            _ => {}
        }
    }
    let body = callback.and_then(|it| functions.get(it.index as usize).cloned());
    let Some([locals, code @ .., _end]) = body.and_then(|it| module.get_mut(it)) else {
        bail!("the module does not define {CALLBACK}");
    };
    *locals = NO_LOCALS;
    code.fill(UNREACHABLE);
    Ok(module)
}
