//! Rate limit rules.

use std::rc::Rc;

use serde::Deserialize;

use super::Mode;
use crate::request::{Per, Request, Rules};
use crate::time::Micros;

#[derive(Clone, Debug)]
pub struct RateLimit {
    pub name: String,
    pub mode: Mode,
    /// Empty for one shared limit.
    pub per: Vec<Per>,
    pub algorithm: RateAlgorithm,
    pub base: Tier,
    /// The first that matches replaces `base`.
    pub overrides: Rules<Tier>,
    pub scope: Scope,
}

impl RateLimit {
    pub fn tiers(&self) -> impl Iterator<Item = &Tier> {
        std::iter::once(&self.base).chain(self.overrides.iter())
    }

    /// The tier that applies, after its position if it is an override.
    pub fn tier_for(&self, request: &Request) -> (Option<usize>, &Tier) {
        let (position, tier) = self.overrides.first(request).unzip();
        (position, tier.unwrap_or(&self.base))
    }
}

/// A rule's own figures, or those of one of its overrides.
#[derive(Clone, Debug)]
pub struct Tier {
    pub quota: Quota,
    /// With this, the quota's `cost` is only the estimate.
    pub reported_cost: Option<Rc<ReportedCost>>,
    /// Of an override's `match` as written, to recognise it in a later policy.
    pub match_hash: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReportedCost {
    pub source: CostSource,
    /// A higher figure is taken for a mistake.
    pub max: u32,
}

/// Header names are in lower case.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CostSource {
    RequestHeader(String),
    /// Or a trailer of that name.
    ResponseHeader(String),
    /// A filter's namespace and the keys below it, joined by dots.
    Metadata(String),
}

/// `limit`, `period` and `cost` are never 0, and a cost from the policy always fits.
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
