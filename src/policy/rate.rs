//! Rate limit rules.

use serde::Deserialize;

use super::Mode;
use crate::request::{Per, Rules};
use crate::time::Micros;

#[derive(Clone, Debug)]
pub struct RateLimit {
    pub name: String,
    pub mode: Mode,
    /// Empty for one shared limit.
    pub per: Vec<Per>,
    pub algorithm: RateAlgorithm,
    pub quota: Quota,
    /// The first that matches replaces `quota`.
    pub overrides: Rules<Quota>,
    pub scope: Scope,
}

/// `limit`, `period` and `cost` are never 0, and one request's cost always fits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Quota {
    pub limit: u32,
    pub period: Micros,
    /// For a leaky bucket, how many may wait, which can be 0. For a window, equal to `limit`.
    pub burst: u32,
    pub cost: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum RateAlgorithm {
    #[default]
    TokenBucket,
    LeakyBucket,
    FixedWindow,
    SlidingWindowLog,
    SlidingWindowCounter,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    #[default]
    Proxy,
    /// The rate limit service is asked as well.
    Fleet,
}
