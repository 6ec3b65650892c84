//! Overload control for Envoy and Istio.
//!
//! Everything outside `proxy` is the core. It does no I/O and reads no clock: each call gets a
//! [`Context`] and leaves [`Effect`]s behind, so the same code runs in Envoy, in the simulator and in
//! the CLI.

// A trap fails every request that the worker has in flight.
#![deny(
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::string_slice,
    clippy::unreachable,
    clippy::unwrap_used
)]

pub mod admin;
pub mod admission;
mod context;
pub mod control;
pub mod degrade;
pub mod driver;
pub mod fleet;
mod gate;
mod ids;
pub mod membership;
pub mod policy;
pub mod pool;
mod protobuf;
#[cfg(target_arch = "wasm32")]
mod proxy;
pub mod rate;
pub mod reply;
pub mod request;
pub mod signals;
pub mod store;
pub mod telemetry;
#[cfg(test)]
mod testing;
pub mod text;
pub mod time;

pub use log::Level as LogLevel;

pub use context::{Call, CallId, CallReply, Context, Effect, ReplyLimit, RequestId, Topic};
