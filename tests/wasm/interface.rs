//! What the file itself must be, for Envoy to load it and call it no more than it must.

use std::collections::BTreeSet;

use crate::host::LINKED;

#[test]
fn the_module_is_under_two_mebibytes() {
    let size = std::fs::metadata(spillway_rig::module::shipped())
        .unwrap()
        .len();
    assert!(size < 2 << 20, "the module has {size} bytes");
}

#[test]
fn it_exports_only_the_callbacks_that_it_uses() {
    let exports: BTreeSet<_> = LINKED
        .module()
        .exports()
        .map(|export| export.name())
        .collect();
    let expected = BTreeSet::from([
        "_initialize",
        "malloc",
        "memory",
        "proxy_abi_version_0_2_1",
        "proxy_on_configure",
        "proxy_on_context_create",
        "proxy_on_delete",
        "proxy_on_grpc_close",
        "proxy_on_grpc_receive",
        "proxy_on_http_call_response",
        "proxy_on_queue_ready",
        "proxy_on_request_body",
        "proxy_on_request_trailers",
        "proxy_on_request_headers",
        "proxy_on_response_headers",
        "proxy_on_response_trailers",
        "proxy_on_tick",
        "proxy_on_vm_start",
    ]);
    assert_eq!(exports, expected);
}

#[test]
fn it_asks_wasi_only_for_clocks_randomness_and_the_environment() {
    let allowed = [
        "clock_time_get",
        "random_get",
        "environ_get",
        "environ_sizes_get",
    ];
    for import in LINKED.module().imports() {
        let (from, name) = (import.module(), import.name());
        let is_proxy_wasm = from == "env" && name.starts_with("proxy_");
        assert!(is_proxy_wasm || allowed.contains(&name), "{from}.{name}");
    }
}
