//! `concurrency`, at the top of the policy or in a pool.

use std::rc::Rc;

use serde::Deserialize;
use serde_json::Value;

use super::error::{At, PolicyError, Result, describe};
use super::limits::MAX_IN_FLIGHT;
use super::lists::each;
use super::matching::{Matcher, WrittenMatch};
use super::scalars::{Count, Interval, as_number, as_share, whole_number};
use crate::policy::{Limit, Release, Reserve};
use crate::request::{Rules, Stance};

type Slots = Count<1, MAX_IN_FLIGHT>;

#[derive(Default, Deserialize)]
#[cfg_attr(
    feature = "schema",
    derive(schemars::JsonSchema),
    schemars(rename = "Concurrency")
)]
#[serde(deny_unknown_fields)]
pub(super) struct WrittenConcurrency {
    /// Default: auto.
    algorithm: Option<Algorithm>,
    /// For fixed.
    limit: Option<Slots>,
    /// For auto and aimd. Default: 1.
    min: Option<Slots>,
    /// For auto and aimd. Default: 1000000.
    max: Option<Slots>,
    /// For aimd.
    latency_target: Option<Interval>,
    /// Slots that only critical requests may take: a share such as "20%" or 0.2, or with fixed a count.
    critical_reserve: Option<Reserve>,
    /// The most requests that one caller may have in flight or waiting.
    per_caller: Option<Slots>,
    /// The first that matches sets a request's share of a full pool, relative to the usual 1.
    weights: Option<Vec<WrittenWeight>>,
    /// When a slot is freed. Default: auto with the auto algorithm, end with fixed, otherwise soon.
    release: Option<Release>,
}

#[derive(Deserialize)]
#[cfg_attr(
    feature = "schema",
    derive(schemars::JsonSchema),
    schemars(rename = "Weight")
)]
#[serde(deny_unknown_fields)]
struct WrittenWeight {
    r#match: Option<WrittenMatch>,
    weight: Weight,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Weight(f64);

impl TryFrom<Value> for Weight {
    type Error = PolicyError;

    fn try_from(value: Value) -> Result<Self> {
        let weight = as_number(&value).filter(|it| (0.01..=100.0).contains(it));
        let fault = || PolicyError::found(describe(&value), "a number from 0.01 to 100");
        weight.map(Self).ok_or_else(fault)
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
enum Algorithm {
    #[default]
    Auto,
    Aimd,
    Fixed,
    None,
}

impl TryFrom<Value> for Reserve {
    type Error = PolicyError;

    fn try_from(value: Value) -> Result<Self> {
        let fraction = as_number(&value).filter(|number| number.fract() != 0.0);
        let share = as_share(&value)
            .or(fraction)
            .filter(|share| (0.0..1.0).contains(share))
            .map(Self::Share);
        let slots =
            whole_number(&value, 0..=MAX_IN_FLIGHT.into()).map(|slots| Self::Slots(slots as u32));
        share.or(slots.ok()).ok_or_else(|| {
            PolicyError::found(
                describe(&value),
                "a number of slots, or a share below 100% such as \"20%\"",
            )
        })
    }
}

/// What a pool's `concurrency` compiles to.
pub(super) struct Concurrency {
    pub limit: Limit,
    pub reserve: Reserve,
    pub per_caller: Option<u32>,
    pub release: Release,
}

impl WrittenConcurrency {
    /// `top` is the section at the top of the policy, which is already known to be right. Of it,
    /// whatever does not fit this pool's algorithm is left aside.
    pub(super) fn compile(&self, top: &Self) -> Result<Concurrency> {
        let algorithm = self.algorithm.or(top.algorithm).unwrap_or_default();
        self.reject_fields_unused_by(algorithm)?;
        let limit = self.limit(top, algorithm)?;
        let usual_release = match algorithm {
            Algorithm::Auto => Release::Auto,
            Algorithm::Fixed => Release::End,
            Algorithm::Aimd | Algorithm::None => Release::Soon,
        };
        Ok(Concurrency {
            limit,
            reserve: match self.critical_reserve {
                Some(own) => {
                    checked_reserve(own, limit).map_err(|error| error.at("critical_reserve"))?
                }
                None => top.reserve_handed_down(limit),
            },
            per_caller: self.per_caller.or(top.per_caller).map(|Count(slots)| slots),
            release: self.release.or(top.release).unwrap_or(usual_release),
        })
    }

    /// Call once. `None` if it has no `weights` of its own.
    pub(super) fn take_weights(&mut self, matcher: &Matcher) -> Result<Option<Rc<Rules<f64>>>> {
        let compile = |WrittenWeight {
                           r#match,
                           weight: Weight(weight),
                       }| {
            let stance = if weight > 1.0 {
                Stance::Grants
            } else {
                Stance::Restricts
            };
            Ok((matcher.of_rule(r#match, stance)?, weight))
        };
        let rules = self.weights.take().map(|written| each(written, compile));
        let rules = rules.transpose().at("weights").at("concurrency")?;
        Ok(rules.map(|rules| Rules::new(rules).into()))
    }

    fn reject_fields_unused_by(&self, algorithm: Algorithm) -> Result<()> {
        let adapts = matches!(algorithm, Algorithm::Auto | Algorithm::Aimd);
        let (field, needs) = if self.limit.is_some() && algorithm != Algorithm::Fixed {
            (
                "limit",
                "`algorithm: fixed`; an adaptive limit is bounded by `min` and `max`",
            )
        } else if self.latency_target.is_some() && algorithm != Algorithm::Aimd {
            ("latency_target", "`algorithm: aimd`")
        } else if !adapts && (self.min.is_some() || self.max.is_some()) {
            (
                if self.min.is_some() { "min" } else { "max" },
                "`algorithm: auto` or `aimd`",
            )
        } else {
            return Ok(());
        };
        Err(PolicyError::new(format_args!("this needs {needs}")).at(field))
    }

    fn limit(&self, top: &Self, algorithm: Algorithm) -> Result<Limit> {
        Ok(match algorithm {
            Algorithm::None => Limit::None,
            Algorithm::Fixed => {
                let limit = self.limit.or(top.limit);
                Limit::Fixed(
                    limit
                        .ok_or_else(|| PolicyError::new("`algorithm: fixed` needs `limit`"))?
                        .0,
                )
            }
            Algorithm::Auto => {
                let (min, max) = self.bounds(top)?;
                Limit::Auto { min, max }
            }
            Algorithm::Aimd => {
                let (min, max) = self.bounds(top)?;
                let target = self.latency_target.or(top.latency_target);
                let Interval(latency_target) = target
                    .ok_or_else(|| PolicyError::new("`algorithm: aimd` needs `latency_target`"))?;
                Limit::Aimd {
                    min,
                    max,
                    latency_target,
                }
            }
        })
    }

    fn bounds(&self, top: &Self) -> Result<(u32, u32)> {
        let min = self.min.or(top.min).map_or(1, |Count(min)| min);
        let max = self.max.or(top.max).map_or(MAX_IN_FLIGHT, |Count(max)| max);
        if min > max {
            return Err(
                PolicyError::found(min, format_args!("at most the `max` of {max}")).at("min"),
            );
        }
        Ok((min, max))
    }

    /// A count that would take all of a pool's slots, or that it cannot use, becomes a share.
    fn reserve_handed_down(&self, to: Limit) -> Reserve {
        match (self.critical_reserve, self.limit) {
            (Some(Reserve::Slots(slots)), Some(Count(own_limit))) => match to {
                Limit::Fixed(limit) if slots < limit || limit == own_limit => Reserve::Slots(slots),
                _ => Reserve::Share(f64::from(slots) / f64::from(own_limit)),
            },
            (reserve, _) => reserve.unwrap_or(Reserve::Slots(0)),
        }
    }
}

fn checked_reserve(reserve: Reserve, limit: Limit) -> Result<Reserve> {
    match (reserve, limit) {
        (Reserve::Slots(0), _) => Ok(reserve),
        (_, Limit::None) => Err(PolicyError::new(
            "`algorithm: none` has no limit to reserve from",
        )),
        (Reserve::Slots(slots), Limit::Fixed(limit)) if slots > limit => Err(PolicyError::found(
            slots,
            format_args!("at most the limit of {limit}"),
        )),
        (Reserve::Slots(slots), Limit::Auto { .. } | Limit::Aimd { .. }) => {
            Err(PolicyError::found(
                slots,
                "a share such as \"20%\", since a count needs `algorithm: fixed`",
            ))
        }
        _ => Ok(reserve),
    }
}
