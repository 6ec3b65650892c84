//! `rate_limits` and `rate_table`.

use std::hash::{Hash, Hasher};

use serde::Deserialize;

use super::Environment;
use super::cost::{Cost, NumberOrCost};
use super::error::{At, PolicyError, Result};
use super::limits::MAX_LOG_LIMIT;
use super::lists::{each, require_unique};
use super::matching::WrittenMatch;
use super::scalars::{Count, HeaderName, Interval, Name, ParameterName};
use crate::policy::{Fleet, Mode, Per, Quota, RateAlgorithm, RateLimit, Scope, Tier};
use crate::request::{Match, Rules, Stance};
use crate::store::Secret;
use crate::time::SECOND;

const DEFAULT_TRACKED_CALLERS: u32 = 100_000;

#[derive(Deserialize)]
#[cfg_attr(
    feature = "schema",
    derive(schemars::JsonSchema),
    schemars(rename = "RateLimit")
)]
#[serde(deny_unknown_fields)]
pub(super) struct WrittenRateLimit {
    name: Name,
    mode: Option<Mode>,
    r#match: Option<WrittenMatch>,
    /// What gets a limit of its own. Default: [caller]. `[]` is one shared limit.
    per: Option<Vec<WrittenPer>>,
    /// Default: token_bucket.
    algorithm: Option<RateAlgorithm>,
    /// How much may be spent in each period.
    limit: Count<1>,
    /// Default: 1s.
    period: Option<Interval>,
    /// A token bucket's size, or how many may wait in a leaky bucket. Default: the limit.
    burst: Option<Count<0>>,
    /// What one request spends: a number, or where the real figure is reported. Default: 1.
    cost: Option<NumberOrCost>,
    /// Other figures for some requests. The first that matches applies.
    #[serde(default)]
    overrides: Vec<WrittenOverride>,
    /// Default: proxy.
    scope: Option<Scope>,
}

#[derive(Deserialize)]
#[cfg_attr(
    feature = "schema",
    derive(schemars::JsonSchema),
    schemars(rename = "Override")
)]
#[serde(deny_unknown_fields)]
struct WrittenOverride {
    r#match: WrittenMatch,
    limit: Option<Count<1>>,
    period: Option<Interval>,
    /// Default: this override's limit if it has one, otherwise the rule's burst.
    burst: Option<Count<0>>,
    cost: Option<NumberOrCost>,
}

#[derive(Deserialize)]
#[cfg_attr(
    feature = "schema",
    derive(schemars::JsonSchema),
    schemars(rename = "Per")
)]
#[serde(rename_all = "snake_case")]
enum WrittenPer {
    Caller,
    Path,
    Address,
    Host,
    Header(HeaderName),
    Query(ParameterName),
}

#[derive(Default, Deserialize)]
#[cfg_attr(
    feature = "schema",
    derive(schemars::JsonSchema),
    schemars(rename = "RateTable")
)]
#[serde(deny_unknown_fields)]
pub(super) struct WrittenRateTable {
    /// How many active callers the table is made for. Default: 100000.
    size: Option<Count<1, 10_000_000>>,
}

impl WrittenRateTable {
    pub(super) fn size(&self) -> u32 {
        self.size
            .map_or(DEFAULT_TRACKED_CALLERS, |Count(size)| size)
    }
}

pub(super) fn compile(
    written: Vec<WrittenRateLimit>,
    fleet: &Fleet,
    environment: &Environment,
) -> Result<Rules<RateLimit>> {
    require_unique(&mut written.iter().map(|rule| rule.name.0.as_str()))?;
    each(written, |rule| rule.compile(fleet, environment)).map(Rules::new)
}

impl WrittenRateLimit {
    fn compile(self, fleet: &Fleet, environment: &Environment) -> Result<(Match, RateLimit)> {
        let scope = self.scope.unwrap_or_default();
        if scope == Scope::Fleet && fleet.rate_limit_service.is_none() {
            return Err(PolicyError::new("`fleet` needs `fleet.rate_limit_service`").at("scope"));
        }
        let algorithm = self.algorithm.unwrap_or_default();
        let cost = Cost::default().replaced_by(self.cost).at("cost")?;
        let quota = Quota {
            limit: self.limit.0,
            period: self.period.map_or(SECOND, |Interval(period)| period),
            burst: self.burst.map_or(self.limit.0, |Count(burst)| burst),
            cost: cost.amount,
        };
        let base = tier(quota, &cost, algorithm)?;
        let overrides = each(self.overrides, |tier| {
            tier.compile(quota, &cost, algorithm, environment)
        });
        let per = self.per.unwrap_or_else(|| vec![WrittenPer::Caller]);
        let rule = RateLimit {
            name: self.name.0,
            mode: environment.mode_of(self.mode),
            per: per.into_iter().map(Per::from).collect(),
            algorithm,
            base,
            overrides: Rules::new(overrides.at("overrides")?),
            scope,
        };
        Ok((
            environment
                .matcher
                .of_rule(self.r#match, Stance::Restricts)?,
            rule,
        ))
    }
}

impl WrittenOverride {
    fn compile(
        self,
        rule: Quota,
        rule_cost: &Cost,
        algorithm: RateAlgorithm,
        environment: &Environment,
    ) -> Result<(Match, Tier)> {
        let cost = rule_cost.replaced_by(self.cost).at("cost")?;
        let own_limit = self.limit.map(|Count(limit)| limit);
        let quota = Quota {
            limit: own_limit.unwrap_or(rule.limit),
            period: self.period.map_or(rule.period, |Interval(period)| period),
            burst: self
                .burst
                .map(|Count(burst)| burst)
                .or(own_limit)
                .unwrap_or(rule.burst),
            cost: cost.amount,
        };
        let mut hasher = Secret::default().hasher();
        self.r#match.hash(&mut hasher);
        let tier = Tier {
            match_hash: hasher.finish(),
            ..tier(quota, &cost, algorithm)?
        };
        let requests = environment.matcher.selective(self.r#match, Stance::Grants);
        Ok((requests.at("match")?, tier))
    }
}

fn tier(quota: Quota, cost: &Cost, algorithm: RateAlgorithm) -> Result<Tier> {
    check(quota, cost, algorithm)?;
    Ok(Tier {
        quota,
        reported_cost: cost.reported(quota, algorithm).at("cost")?,
        match_hash: 0,
    })
}

fn check(Quota { limit, burst, .. }: Quota, cost: &Cost, algorithm: RateAlgorithm) -> Result<()> {
    let never_fits = |room: u32, field: &str| {
        let expected = format_args!("at most the {field} of {room}, or no request could ever pass");
        Err(cost.blame_amount(PolicyError::found(cost.amount, expected)))
    };
    match algorithm {
        RateAlgorithm::LeakyBucket => Ok(()),
        RateAlgorithm::TokenBucket if burst == 0 => {
            Err(PolicyError::found(0, "at least 1; leave it out to make it the limit").at("burst"))
        }
        RateAlgorithm::TokenBucket if cost.amount > burst => never_fits(burst, "burst"),
        RateAlgorithm::TokenBucket => Ok(()),
        RateAlgorithm::SlidingWindowLog if limit > MAX_LOG_LIMIT => {
            let expected = format_args!(
                "at most {MAX_LOG_LIMIT} with sliding_window_log, which remembers every request; \
                 use sliding_window_counter"
            );
            Err(PolicyError::found(limit, expected).at("limit"))
        }
        _ if burst != limit => Err(PolicyError::new(
            "a window's burst is its limit; only token_bucket and leaky_bucket take another",
        )
        .at("burst")),
        _ if cost.amount > limit => never_fits(limit, "limit"),
        _ => Ok(()),
    }
}

impl From<WrittenPer> for Per {
    fn from(written: WrittenPer) -> Self {
        match written {
            WrittenPer::Caller => Self::Caller,
            WrittenPer::Path => Self::Path,
            WrittenPer::Address => Self::Address,
            WrittenPer::Host => Self::Host,
            WrittenPer::Header(HeaderName(name)) => Self::Header(name),
            WrittenPer::Query(ParameterName(name)) => Self::Query(name),
        }
    }
}
