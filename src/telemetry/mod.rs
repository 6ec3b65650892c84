//! What operators see: stats and access-log fields.

mod damper;
mod name;
mod stats;

pub use damper::Damper;
pub use name::{LABELS, stat_name};
pub use stats::{Labels, Pending, Series, SeriesId, Stats};
