//! The SDK exports every callback, and Envoy enters the VM for each one that is exported.

use anyhow::{Context, Result};
use wasm_encoder::{ExportKind, ExportSection, Module, RawSection};
use wasmparser::{ExportSectionReader, ExternalKind, Parser, Payload};

/// Without an export, Envoy does what the SDK's default would have: it continues.
const UNUSED_CALLBACKS: [&str; 11] = [
    // Slots are released in `proxy_on_delete`, which follows every ending.
    "proxy_on_done",
    "proxy_on_log",
    "proxy_on_response_body",
    "proxy_on_foreign_function",
    // TCP filters.
    "proxy_on_new_connection",
    "proxy_on_downstream_data",
    "proxy_on_downstream_connection_close",
    "proxy_on_upstream_data",
    "proxy_on_upstream_connection_close",
    // gRPC streams. A unary call needs neither.
    "proxy_on_grpc_receive_initial_metadata",
    "proxy_on_grpc_receive_trailing_metadata",
];

/// A function whose name begins so is exported in place of the SDK's callback with the rest of that name.
const OWN: &str = "own_";

/// A copy of `linked` that differs only in its exports.
pub fn without_unused_callbacks(linked: &[u8]) -> Result<Vec<u8>> {
    let mut module = Module::new();
    for payload in Parser::new(0).parse_all(linked) {
        let payload = payload?;
        if let Payload::ExportSection(exports) = payload {
            module.section(&used_exports(exports)?);
        } else if let Some((id, range)) = payload.as_section() {
            // The parser announces the code section before it has seen the section's end.
            let data = linked.get(range).context("a section is cut short")?;
            module.section(&RawSection { id, data });
        }
    }
    Ok(module.finish())
}

fn used_exports(exports: ExportSectionReader) -> Result<ExportSection> {
    let mut used = ExportSection::new();
    let exports = exports.into_iter().collect::<Result<Vec<_>, _>>()?;
    let replaced = Vec::from_iter(exports.iter().filter_map(|it| it.name.strip_prefix(OWN)));
    for export in exports.iter().filter(|it| !replaced.contains(&it.name)) {
        // The linker's other exports are addresses, which no host reads.
        let kind = match export.kind {
            ExternalKind::Func if !UNUSED_CALLBACKS.contains(&export.name) => ExportKind::Func,
            ExternalKind::Memory => ExportKind::Memory,
            _ => continue,
        };
        used.export(export.name.trim_start_matches(OWN), kind, export.index);
    }
    Ok(used)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn module_exporting(names: &[&str]) -> Vec<u8> {
        let mut exports = ExportSection::new();
        for name in names {
            exports.export(name, ExportKind::Func, 0);
        }
        let mut module = Module::new();
        module.section(&exports);
        module.section(&wasm_encoder::DataCountSection { count: 0 });
        module.finish()
    }

    #[test]
    fn only_unused_callbacks_go() {
        let linked = module_exporting(&["proxy_on_log", "proxy_on_delete", "proxy_on_done"]);
        let packaged = without_unused_callbacks(&linked).unwrap();
        assert_eq!(packaged, module_exporting(&["proxy_on_delete"]));
    }

    #[test]
    fn a_callback_of_our_own_takes_the_place_of_the_sdks() {
        let linked = module_exporting(&["proxy_on_tick", "proxy_on_delete", "own_proxy_on_tick"]);
        let packaged = without_unused_callbacks(&linked).unwrap();
        assert_eq!(
            packaged,
            module_exporting(&["proxy_on_delete", "proxy_on_tick"])
        );
    }

    #[test]
    fn a_file_that_is_not_a_whole_module_is_refused() {
        let whole = module_exporting(&["proxy_on_delete"]);
        assert!(without_unused_callbacks(&whole[..whole.len() - 1]).is_err());
        assert!(without_unused_callbacks(b"mode: observe").is_err());
    }
}
