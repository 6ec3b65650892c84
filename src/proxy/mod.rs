//! The only code that touches the host. It turns Envoy's callbacks into calls on a
//! [`Driver`](crate::driver::Driver), and carries out what that decides.

mod abi;
mod allocator;
mod call_replies;
mod calls;
mod contexts;
mod filter;
mod host;
mod metrics;
mod profile;
mod root;
mod safety_net;
mod stream;
mod upload;
mod wakes;

use proxy_wasm::types::LogLevel;

proxy_wasm::main! {{
    proxy_wasm::set_log_level(LogLevel::Info);
    proxy_wasm::set_root_context(|id| Box::new(root::Root::new(id)));
}}
