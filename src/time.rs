//! Instants and spans are plain microseconds, so that they go into shared records as they are.

/// A span, or an instant on the monotonic clock that all workers of a proxy share.
pub type Micros = u64;

pub const MILLISECOND: Micros = 1_000;
pub const SECOND: Micros = 1_000_000;
pub const MINUTE: Micros = 60 * SECOND;

pub fn as_seconds(span: Micros) -> f64 {
    span as f64 / SECOND as f64
}
