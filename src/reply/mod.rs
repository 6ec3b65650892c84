//! What callers and the service see: refusals, and the headers on requests that pass.

mod edits;
mod problem;
mod quota_headers;
mod refusal;
mod retry;
#[cfg(test)]
mod tests;

pub use edits::{Edit, HeaderEdit, request_edits, response_edits};
pub use refusal::{Client, Refusal, Reply, refuse};

pub use crate::gate::ShedReason;

pub const BROWNOUT: &str = "x-brownout";
pub const FEATURE_DISABLED: &str = "x-feature-disabled";

const CACHE_CONTROL: &str = "cache-control";
const NO_STORE: &str = "no-store";
const RETRY_AFTER: &str = "retry-after";
