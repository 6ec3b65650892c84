//! The built module in wasmtime: exact, in virtual time, and with every host call in view.

mod bad_input;
mod configuration;
mod cost;
mod host;
mod interface;
mod queue;
mod slots;
mod telemetry;
mod throttle;
