//! Features, brownouts and `shed` rules as one kind of thing: a switch with a trigger.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::pressure::{PoolView, Pressure};
use crate::policy::{Feature, Mode, Policy, Pool, ShedRule, Signal, Trigger};
use crate::time::{MILLISECOND, Micros, SECOND};

/// In the order of recovery.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Kind {
    Feature,
    Brownout,
    Rule,
}

impl Kind {
    /// The words for a switch that is off and for one that is on.
    pub fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Feature => ("live", "killed"),
            Self::Brownout | Self::Rule => ("off", "on"),
        }
    }
}

/// Where a trigger's signal comes from. A switch latches apart for each source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Source<'a> {
    Pool(&'a str),
    Outside(&'a str),
}

#[derive(Clone, Copy)]
pub(super) struct Switch<'a> {
    pub kind: Kind,
    /// A brownout has the name of the policy's pool, which is empty for the default one.
    pub name: &'a str,
    pub mode: Mode,
    /// `None` is the default brownout, which is relative to the limit.
    pub when: Option<&'a Trigger>,
    pub ramp: Micros,
}

/// The shortest hold of the default brownout.
const DEFAULT_HOLD: Micros = 3 * SECOND;
/// How long pressure must last under an automatic limit, which has ruled out a burst already.
const AUTO_LIMIT_BURST: Micros = SECOND;

impl<'a> Switch<'a> {
    pub fn of_feature(feature: &'a Feature) -> Option<Self> {
        Some(Self {
            kind: Kind::Feature,
            name: &feature.name,
            mode: feature.mode,
            when: Some(feature.when.as_ref()?),
            ramp: feature.ramp,
        })
    }

    pub fn of_brownout(pool: &'a Pool) -> Option<Self> {
        let brownout = pool.brownout.as_ref()?;
        Some(Self {
            kind: Kind::Brownout,
            name: &pool.name,
            mode: pool.mode,
            when: brownout.when.as_ref(),
            ramp: brownout.ramp,
        })
    }

    pub fn of_rule(rule: &'a ShedRule) -> Self {
        Self {
            kind: Kind::Rule,
            name: &rule.name,
            mode: rule.mode,
            when: Some(&rule.when),
            ramp: 0,
        }
    }

    /// In the order in which they make sense to a reader of the audit trail.
    pub fn all(policy: &'a Policy) -> impl Iterator<Item = Self> {
        let pools = policy.pools.iter().chain([&policy.default_pool]);
        let rules = policy.shed.iter().map(Self::of_rule);
        rules
            .chain(pools.filter_map(Self::of_brownout))
            .chain(policy.features.iter().filter_map(Self::of_feature))
    }

    /// The source that is the same for all requests, if the trigger names one.
    pub fn fixed_source(&self, policy: &'a Policy) -> Option<Source<'a>> {
        let trigger = self.when?;
        match trigger.signal {
            Signal::Outside(index) => Some(Source::Outside(&policy.signals.get(index)?.name)),
            _ => trigger.pool.as_deref().map(Source::Pool),
        }
    }

    /// The source that decides for a request in `pool`.
    pub fn source_for(
        &self,
        policy: &'a Policy,
        pool: Option<&PoolView<'a>>,
    ) -> Option<Source<'a>> {
        let own = pool.map(|pool| Source::Pool(pool.name));
        self.fixed_source(policy).or(own)
    }

    pub fn watches(&self, policy: &Policy, pool: &PoolView) -> bool {
        match self.fixed_source(policy) {
            Some(source) => source == Source::Pool(pool.name),
            None => self.kind != Kind::Brownout || self.name == pool.policy.name,
        }
    }

    pub fn read_pool(&self, pool: &PoolView) -> Observation {
        let load = &pool.readings;
        if let Some(trigger) = self.when {
            return Observation::of(trigger, load.value(&trigger.signal));
        }
        let (signal, value) = match load.queue_size {
            0 => (Signal::InFlight, load.in_flight),
            _ => (Signal::QueueDepth, load.queue_depth),
        };
        Observation {
            pressure: Pressure::relative_to_limit(pool),
            signal,
            value: Some(value.into()),
            burst: Some(if pool.has_auto_limit() {
                AUTO_LIMIT_BURST
            } else {
                load.burst_length()
            }),
            hold: load.burst_length().max(DEFAULT_HOLD),
        }
    }

    /// What the switch sees of a pool or a signal that reports nothing.
    pub fn read_nothing(&self) -> Observation {
        Observation {
            pressure: Pressure::Low,
            signal: self.when.map_or(Signal::QueueDepth, |when| when.signal),
            value: None,
            burst: None,
            hold: self.when.map_or(DEFAULT_HOLD, |when| when.hold),
        }
    }

    /// How often a relapse may double the hold. A brownout or rule with its own `hold` keeps it.
    pub fn max_doublings(&self) -> u8 {
        match (self.kind, self.when) {
            (Kind::Feature, _) => 4,
            (_, None) => 1,
            (_, Some(_)) => 0,
        }
    }
}

/// A switch's signal at one moment.
#[derive(Clone, Copy)]
pub(super) struct Observation {
    pub pressure: Pressure,
    pub signal: Signal,
    pub value: Option<f64>,
    /// Pressure shorter than this is ignored. `None` for a trigger that acts at once.
    pub burst: Option<Micros>,
    pub hold: Micros,
}

impl Observation {
    pub fn of(trigger: &Trigger, value: Option<f64>) -> Self {
        Self {
            pressure: Pressure::on(trigger, value),
            signal: trigger.signal,
            value,
            burst: None,
            hold: trigger.hold,
        }
    }

    /// As in `queue_depth is 21`.
    pub fn describe(&self, policy: &Policy) -> String {
        let name = self.signal.name(&policy.signals);
        match self.value {
            Some(value) => format!("{name} is {}", Amount(self.signal, value)),
            None if matches!(self.signal, Signal::Outside(_)) => {
                format!("{name} has no recent value")
            }
            None => format!("too few requests count towards {name}"),
        }
    }
}

/// The trigger as the policy would say it, for people.
pub fn describe_trigger(policy: &Policy, trigger: &Trigger) -> String {
    let (reach, leave) = if trigger.enter < trigger.exit {
        ('≤', '≥')
    } else {
        ('≥', '≤')
    };
    let place = trigger.pool.as_ref().map(|pool| format!(" of {pool}"));
    format!(
        "{}{} {reach} {}, until {leave} {}",
        trigger.signal.name(&policy.signals),
        place.unwrap_or_default(),
        Amount(trigger.signal, trigger.enter),
        Amount(trigger.signal, trigger.exit),
    )
}

/// A signal's value with its unit.
struct Amount(Signal, f64);

impl fmt::Display for Amount {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (value, unit) = if self.0.is_time() {
            (self.1 / MILLISECOND as f64, "ms")
        } else {
            (self.1, "")
        };
        write!(out, "{}{unit}", (value * 1000.0).round() / 1000.0)
    }
}

/// The fewest requests in flight in such a pool that turn any switch on.
pub fn lowest_in_flight_trigger(policy: &Policy, pool: &Pool) -> Option<u32> {
    Switch::all(policy)
        .filter_map(|switch| {
            let trigger = switch.when.filter(|when| when.signal == Signal::InFlight)?;
            let elsewhere = match &trigger.pool {
                // The default pool stands for every cluster, so any name may be its own.
                Some(name) => !pool.name.is_empty() && *name != pool.name,
                None => switch.kind == Kind::Brownout && switch.name != pool.name,
            };
            (!elsewhere).then_some(trigger.enter.ceil() as u32)
        })
        .min()
}
