//! The shared record laid out by the policy's indexes, so that a request looks nothing up by name.

use super::latch::{Latch, Phase};
use super::overrides::Target;
use super::pressure::PoolView;
use super::record::SwitchRecord;
use super::switch::{Kind, Source, Switch};
use crate::policy::{Class, Feature, Policy, ShedRule};
use crate::time::Micros;

/// What decides a switch at present.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Operator,
    Policy,
    Trigger,
}

/// A switch as operators see it.
#[derive(Clone, Debug, PartialEq)]
pub struct Condition<'a> {
    /// The share of its requests that it applies to.
    pub share: f64,
    /// Whether that share is falling along the ramp.
    pub recovering: bool,
    pub cause: Option<Cause>,
    /// The pools whose signals hold it on.
    pub pools: Vec<&'a str>,
}

impl Condition<'_> {
    /// Rounded up, so that only a switch that is off reads 0.
    pub fn percent(&self) -> u64 {
        (self.share * 100.0).ceil() as u64
    }
}

/// What decides one switch.
#[derive(Clone, Default)]
pub(super) struct SwitchState {
    /// On or off whatever the trigger says.
    fixed: Option<(bool, Cause)>,
    latches: Vec<Latch>,
}

impl SwitchState {
    pub fn latch(&self, switch: &Switch, source: Source) -> Option<&Latch> {
        let mut latches = self.latches.iter();
        latches.find(|latch| latch.source() == source && latch.name == switch.name)
    }

    fn can_apply(&self) -> bool {
        let latched = || self.latches.iter().any(Latch::is_active);
        self.fixed.map_or_else(latched, |(on, _)| on)
    }

    /// The share of the requests in `pool` that the switch applies to.
    pub fn share(
        &self,
        policy: &Policy,
        switch: Option<Switch>,
        pool: Option<&PoolView>,
        now: Micros,
    ) -> f64 {
        let latched = || {
            let switch = switch?;
            let latch = self.latch(&switch, switch.source_for(policy, pool)?)?;
            Some(latch.share(switch.ramp, now))
        };
        let fixed = self.fixed.map(|(on, _)| u8::from(on).into());
        fixed.or_else(latched).unwrap_or_default()
    }

    pub fn condition(
        &self,
        ramp: Micros,
        now: Micros,
        counts: impl Fn(&Latch) -> bool,
    ) -> Condition<'_> {
        let active = self
            .latches
            .iter()
            .filter(|it| it.is_active() && counts(it));
        let active: Vec<_> = active.filter(|_| self.fixed.is_none()).collect();
        let shares = active.iter().map(|latch| latch.share(ramp, now));
        let floor = self.fixed.map_or(0, |(on, _)| on.into());
        let triggered = (!active.is_empty()).then_some(Cause::Trigger);
        Condition {
            share: shares.fold(f64::from(floor), f64::max),
            recovering: triggered.is_some() && active.iter().all(|it| it.phase == Phase::Ramping),
            cause: self.fixed.map(|(_, cause)| cause).or(triggered),
            pools: active.iter().filter_map(|latch| latch.pool()).collect(),
        }
    }
}

#[derive(Default)]
pub struct SwitchIndex {
    pub(super) features: Vec<SwitchState>,
    pub(super) rules: Vec<SwitchState>,
    /// For all pools together.
    pub(super) brownout: SwitchState,
    /// The highest class that an operator sheds.
    pub(super) shed_from: Option<Class>,
    pub(super) any_feature_on: bool,
    pub(super) any_rule_on: bool,
    pub(super) any_brownout_on: bool,
    pub(super) any_trigger_on: bool,
}

impl SwitchIndex {
    pub(super) fn new(record: &SwitchRecord, policy: &Policy) -> Self {
        let overridden = |path: &str| {
            let position = record.overrides.get(path)?.state;
            Some((position.is_on(), Cause::Operator))
        };
        let latches = |kind: Kind, name: Option<&str>| {
            let of_kind = record.latches.iter().filter(|latch| latch.kind == kind);
            let named = of_kind.filter(|latch| name.is_none_or(|name| latch.name == name));
            named.cloned().collect()
        };
        let of_feature = |feature: &Feature| SwitchState {
            fixed: overridden(&Target::feature_path(&feature.name))
                .or(feature.disabled.then_some((true, Cause::Policy))),
            latches: latches(Kind::Feature, Some(&feature.name)),
        };
        let of_rule = |rule: &ShedRule| SwitchState {
            fixed: None,
            latches: latches(Kind::Rule, Some(&rule.name)),
        };
        let features: Vec<_> = policy.features.iter().map(of_feature).collect();
        let rules: Vec<_> = policy.shed.iter().map(of_rule).collect();
        let brownout = SwitchState {
            fixed: overridden(Target::BROWNOUT),
            latches: latches(Kind::Brownout, None),
        };
        Self {
            shed_from: record.overrides.position(Target::SHED).shed_from(),
            any_feature_on: features.iter().any(SwitchState::can_apply),
            any_rule_on: rules.iter().any(SwitchState::can_apply),
            any_brownout_on: brownout.can_apply(),
            any_trigger_on: record.latches.iter().any(Latch::is_active),
            features,
            rules,
            brownout,
        }
    }

    /// Each switch that has a trigger, with its latches.
    pub(super) fn switches<'a>(
        &'a self,
        policy: &'a Policy,
    ) -> impl Iterator<Item = (Switch<'a>, &'a SwitchState)> {
        let features = policy.features.iter().zip(&self.features);
        let rules = policy.shed.iter().map(Switch::of_rule).zip(&self.rules);
        let pools = policy.pools.iter().chain([&policy.default_pool]);
        features
            .filter_map(|(feature, state)| Some((Switch::of_feature(feature)?, state)))
            .chain(rules)
            .chain(pools.filter_map(|pool| Some((Switch::of_brownout(pool)?, &self.brownout))))
    }

    pub fn features<'a>(
        &'a self,
        policy: &'a Policy,
        now: Micros,
    ) -> impl Iterator<Item = (&'a Feature, Condition<'a>)> {
        let features = policy.features.iter().zip(&self.features);
        features.map(move |(feature, it)| (feature, it.condition(feature.ramp, now, |_| true)))
    }

    pub fn rules<'a>(
        &'a self,
        policy: &'a Policy,
        now: Micros,
    ) -> impl Iterator<Item = (&'a ShedRule, Condition<'a>)> {
        let rules = policy.shed.iter().zip(&self.rules);
        rules.map(move |(rule, it)| (rule, it.condition(0, now, |_| true)))
    }

    pub fn brownout(&self, policy: &Policy, pool: &PoolView, now: Micros) -> Condition<'_> {
        let switch = Switch::of_brownout(pool.policy);
        let decides = |latch: &Latch| {
            switch.is_some_and(|it| {
                latch.belongs_to(&it) && it.source_for(policy, Some(pool)) == Some(latch.source())
            })
        };
        let ramp = switch.map_or(0, |switch| switch.ramp);
        self.brownout.condition(ramp, now, decides)
    }
}
