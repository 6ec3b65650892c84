//! A rate limit's `cost`.

use std::rc::Rc;

use serde::Deserialize;
use serde_json::Value;

use super::error::{At, PolicyError, Result, quote};
use super::reader::Reader;
use super::scalars::{Count, HeaderName, OneLine};
use crate::policy::{CostSource, Quota, RateAlgorithm, ReportedCost};

/// The default `max`, as a multiple of the limit or the burst. One request can really cost several
/// limits, whereas a mistake, such as a timestamp or an unsigned -1, is usually far larger.
const MAX_IN_LIMITS: u32 = 1_000;
/// The default `max` is no higher, unless the limit itself is.
const HIGHEST_DEFAULT_MAX: u32 = 1_000_000_000;

/// Read in a second step: an untagged enum would lose the path and the cause of a fault inside it.
#[derive(Deserialize)]
pub(super) struct NumberOrCost(Value);

/// One of `request_header`, `response_header` and `metadata` reports what a request really costs.
#[derive(Clone, Default, Deserialize)]
#[cfg_attr(
    feature = "schema",
    derive(schemars::JsonSchema),
    schemars(rename = "Cost")
)]
#[serde(deny_unknown_fields)]
pub(super) struct WrittenCost {
    /// A header of the request. Clients can forge it, unless an earlier filter or proxy sets it.
    request_header: Option<HeaderName>,
    /// A header or a trailer of the response.
    response_header: Option<HeaderName>,
    /// Dynamic metadata: a filter's namespace and the key, joined by a dot.
    metadata: Option<OneLine>,
    /// Charged until the figure is known, and kept if there is none. Default: 1.
    estimate: Option<Count<1>>,
    /// A higher figure is ignored as a mistake. Default: 1000 times the limit.
    max: Option<Count<1>>,
}

/// A cost whose `max` may yet depend on the limit.
#[derive(Clone)]
pub(super) struct Cost {
    /// The fixed cost, or the estimate.
    pub amount: u32,
    source: Option<CostSource>,
    max: Option<u32>,
}

impl Default for Cost {
    fn default() -> Self {
        Self::fixed(1)
    }
}

impl Cost {
    fn fixed(amount: u32) -> Self {
        Self {
            amount,
            source: None,
            max: None,
        }
    }

    /// What a map leaves out comes from `self`, which for an override is the rule's cost.
    pub(super) fn replaced_by(&self, written: Option<NumberOrCost>) -> Result<Self> {
        match written {
            None => Ok(self.clone()),
            Some(NumberOrCost(map @ Value::Object(_))) => {
                WrittenCost::deserialize(Reader(&map))?.compile(self)
            }
            Some(NumberOrCost(number)) => {
                Count::<1>::try_from(number).map(|Count(amount)| Self::fixed(amount))
            }
        }
    }

    /// Places a fault of the amount where it was written.
    pub(super) fn blame_amount(&self, error: PolicyError) -> PolicyError {
        match self.source {
            Some(_) => error.at("estimate").at("cost"),
            None => error.at("cost"),
        }
    }

    pub(super) fn reported(
        &self,
        quota: Quota,
        algorithm: RateAlgorithm,
    ) -> Result<Option<Rc<ReportedCost>>> {
        let Some(source) = self.source.clone() else {
            return Ok(None);
        };
        let is_late = !matches!(source, CostSource::RequestHeader(_));
        if is_late && algorithm == RateAlgorithm::LeakyBucket {
            return Err(PolicyError::new(
                "leaky_bucket fixes each request's turn on arrival, so it cannot take a cost that \
                 is known later; use token_bucket, or a `request_header`",
            ));
        }
        let size = quota.limit.max(quota.burst).max(self.amount);
        let default_max = size.saturating_mul(MAX_IN_LIMITS).min(HIGHEST_DEFAULT_MAX);
        let max = self.max.unwrap_or(default_max.max(size));
        if max < self.amount {
            let expected = format_args!("at least the estimate of {}", self.amount);
            return Err(PolicyError::found(max, expected).at("max"));
        }
        Ok(Some(Rc::new(ReportedCost { source, max })))
    }
}

impl WrittenCost {
    fn compile(self, inherited: &Cost) -> Result<Cost> {
        let source = match (self.request_header, self.response_header, self.metadata) {
            (Some(HeaderName(name)), None, None) => CostSource::RequestHeader(name),
            (None, Some(HeaderName(name)), None) => CostSource::ResponseHeader(name),
            (None, None, Some(OneLine(name))) => metadata(name).at("metadata")?,
            (None, None, None) if let Some(source) = &inherited.source => source.clone(),
            _ => {
                return Err(PolicyError::new(
                    "expected a number, or exactly one of request_header, response_header and metadata",
                ));
            }
        };
        Ok(Cost {
            amount: self.estimate.map_or(inherited.amount, |Count(it)| it),
            source: Some(source),
            max: self.max.map(|Count(max)| max).or(inherited.max),
        })
    }
}

fn metadata(name: String) -> Result<CostSource> {
    // An access log's `NAMESPACE:KEY` would otherwise be accepted, and never found.
    let is_dotted = name.contains('.') && (name.contains("://") || !name.contains(':'));
    if is_dotted {
        return Ok(CostSource::Metadata(name));
    }
    let expected = "a namespace and a key joined by a dot, such as llm.total_tokens";
    Err(PolicyError::found(quote(&name), expected))
}
