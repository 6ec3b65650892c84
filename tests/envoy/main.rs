//! The built module in a real Envoy with four workers. Each test starts its own.

mod harness;
mod support;
