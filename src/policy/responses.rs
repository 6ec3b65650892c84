//! The shape of the filter's own replies.

use serde::Deserialize;

use crate::time::Micros;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Responses {
    pub jitter: bool,
    pub shed_retry_after: Micros,
    pub rate_limit_headers: RateLimitHeaders,
    /// Whether our replies and degraded responses get `Cache-Control: no-store`.
    pub no_store: bool,
    /// Whether refusals get `x-envoy-ratelimited`, which stops a calling Envoy from retrying.
    pub stop_retries: bool,
    pub throttled: ReplyShape,
    pub shed: ReplyShape,
    /// For a GET or HEAD of a killed feature.
    pub killed_read: ReplyShape,
    pub killed_write: ReplyShape,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum RateLimitHeaders {
    #[default]
    Ietf,
    XRatelimit,
    None,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReplyShape {
    pub status: u16,
    pub grpc_status: u32,
    /// In place of the standard body. Never set for a status that cannot have one.
    pub body: Option<String>,
    pub content_type: Option<String>,
}
