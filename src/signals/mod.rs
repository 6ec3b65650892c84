//! Signals from outside the proxy.

mod values;

pub use values::{Reading, Values};
