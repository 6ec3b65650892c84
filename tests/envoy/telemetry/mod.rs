//! What operators see: stats, their labels, access-log fields and log lines.

mod labels;
mod logs;
mod reference;
mod stats;
