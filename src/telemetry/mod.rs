//! What operators see: stats and access-log fields.

mod stats;

pub use stats::{Labels, Pending, Series, Stats};
