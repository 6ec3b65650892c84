//! `features` and `shed`.

use hashbrown::HashMap;
use serde::Deserialize;

use super::Environment;
use super::error::{At, PolicyError, Result, quote};
use super::lists::{each, require_unique};
use super::matching::WrittenMatch;
use super::pool::Pools;
use super::scalars::{Interval, Name, OneLine, Span, Text};
use super::trigger::{DEFAULT_RAMP, WrittenTrigger, check_can_fire};
use crate::policy::{Feature, Kill, Mode, ShedRule, Trigger};
use crate::request::{Rules, Stance};

#[derive(Deserialize)]
#[cfg_attr(
    feature = "schema",
    derive(schemars::JsonSchema),
    schemars(rename = "Feature")
)]
#[serde(deny_unknown_fields)]
pub(super) struct WrittenFeature {
    name: Name,
    mode: Option<Mode>,
    r#match: Option<WrittenMatch>,
    /// Default: hard.
    kill: Option<Kill>,
    /// Kills the feature, whatever `when` says.
    disabled: Option<bool>,
    /// Kills the feature under pressure.
    when: Option<WrittenTrigger>,
    /// The feature returns to all requests over this time. Default: 10s.
    ramp: Option<Span>,
    /// An operator can switch a whole group.
    group: Option<Name>,
    /// Shown on the dashboard.
    owner: Option<OneLine>,
    /// What users lose while it is killed. Shown on the dashboard.
    effect: Option<Text>,
}

#[derive(Deserialize)]
#[cfg_attr(
    feature = "schema",
    derive(schemars::JsonSchema),
    schemars(rename = "ShedRule")
)]
#[serde(deny_unknown_fields)]
pub(super) struct WrittenShedRule {
    name: Name,
    mode: Option<Mode>,
    r#match: Option<WrittenMatch>,
    when: WrittenTrigger,
    /// Default: `responses.shed_retry_after`.
    retry_after: Option<Interval>,
}

pub(super) fn features(
    written: Vec<WrittenFeature>,
    pools: &Pools,
    environment: &Environment,
) -> Result<Rules<Feature>> {
    require_unique(&mut written.iter().map(|feature| feature.name.0.as_str()))?;
    let mut groups = HashMap::new();
    let compile = |written: WrittenFeature| {
        if let Some(Name(group)) = &written.group {
            // Admin paths ignore letter case, so they could not tell the two apart.
            let earlier = groups
                .entry(group.to_ascii_lowercase())
                .or_insert(group.clone());
            if earlier != group {
                return Err(PolicyError::found(
                    quote(group),
                    format_args!("`{earlier}`, as above"),
                )
                .at("group"));
            }
        }
        let feature = Feature {
            name: written.name.0,
            mode: environment.mode_of(written.mode),
            kill: written.kill.unwrap_or_default(),
            disabled: written.disabled.unwrap_or(false),
            when: written
                .when
                .map(|when| trigger(when, pools, environment))
                .transpose()?,
            ramp: written.ramp.map_or(DEFAULT_RAMP, |Span(ramp)| ramp),
            group: written.group.map(|Name(group)| group),
            owner: written.owner.map(|OneLine(owner)| owner),
            effect: written.effect.map(|Text(effect)| effect.trim().to_owned()),
        };
        Ok((
            environment
                .matcher
                .of_rule(written.r#match, Stance::Restricts)?,
            feature,
        ))
    };
    each(written, compile).map(Rules::new)
}

pub(super) fn shed(
    written: Vec<WrittenShedRule>,
    pools: &Pools,
    environment: &Environment,
) -> Result<Rules<ShedRule>> {
    require_unique(&mut written.iter().map(|rule| rule.name.0.as_str()))?;
    let compile = |written: WrittenShedRule| {
        if written.name.0.eq_ignore_ascii_case("operator") {
            return Err(PolicyError::new(
                "stats use `operator` for shedding by hand; choose another",
            )
            .at("name"));
        }
        let rule = ShedRule {
            name: written.name.0,
            mode: environment.mode_of(written.mode),
            when: trigger(written.when, pools, environment)?,
            retry_after: written.retry_after.map(|Interval(wait)| wait),
        };
        Ok((
            environment
                .matcher
                .of_rule(written.r#match, Stance::Restricts)?,
            rule,
        ))
    };
    each(written, compile).map(Rules::new)
}

fn trigger(written: WrittenTrigger, pools: &Pools, environment: &Environment) -> Result<Trigger> {
    let trigger = written.compile(&environment.signals).at("when")?;
    check_can_fire(&trigger, &mut pools.all(), pools).at("when")?;
    Ok(trigger)
}
