//! Two filters to hold Spillway's cost against. Both let every request pass: one with the SDK's
//! default for every callback, and with the feature `calls` one that makes Spillway's host calls.

#![cfg(target_arch = "wasm32")]

#[cfg(feature = "calls")]
mod calls;

use proxy_wasm::traits::Context;

struct Filter;

impl Context for Filter {}

#[cfg(not(feature = "calls"))]
impl proxy_wasm::traits::HttpContext for Filter {}

proxy_wasm::main! {{
    #[cfg(feature = "calls")]
    proxy_wasm::set_root_context(|_| Box::new(Filter));
    proxy_wasm::set_http_context(|_, _| Box::new(Filter));
}}
