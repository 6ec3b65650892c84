//! What callers and the service see: refusals, and the headers on requests that pass.

mod caching;
mod edits;
mod problem;
mod quota_headers;
mod refusal;
mod retry;
#[cfg(test)]
mod tests;

pub use caching::forbids_caching;
pub use edits::{Edit, HeaderEdit, refusal_edits, request_edits, response_edits};
pub use refusal::{Client, Refusal, Reply, refuse};

pub use crate::gate::ShedReason;

pub const BROWNOUT: &str = "x-brownout";
pub const FEATURE_DISABLED: &str = "x-feature-disabled";

const RETRY_AFTER: &str = "retry-after";
