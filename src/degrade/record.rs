//! The shared record, and the pure changes that workers and the leader make to it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::audit::AuditEntry;
use super::latch::{Latch, Phase};
use super::overrides::{Override, Overrides, Target};
use super::pressure::PoolView;
use super::recovery::{Tracked, next_to_end};
use super::stagger::Stagger;
use super::switch::{Kind, Observation, Source, Switch};
use crate::policy::{Mode, Policy, Signal};
use crate::time::{MILLISECOND, Micros};

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct SwitchRecord {
    pub latches: Vec<Latch>,
    pub overrides: Overrides,
    /// The features that the policy in charge disables, kept to tell when that changes.
    pub disabled: Vec<String>,
}

/// During an upgrade the code before this shares the record. It knows no positions for pools, so
/// those are in a field that it skips.
#[derive(Default, Serialize, Deserialize)]
struct Stored {
    latches: Vec<Latch>,
    orders: Vec<Override>,
    #[serde(default)]
    pools: Vec<Override>,
    disabled: Vec<String>,
}

/// What a change to the record depends on.
pub(super) struct Inputs<'a> {
    pub policy: &'a Policy,
    pub now: Micros,
    pub wall: Micros,
    pub pools: &'a [PoolView<'a>],
    /// The policy's outside signals, in its order: `None` for one with no recent value.
    pub outside: &'a [Option<f64>],
    pub stagger: Stagger,
}

impl<'a> Inputs<'a> {
    /// Each source that the switch watches and the inputs cover.
    fn observations(&self, switch: Switch<'a>) -> impl Iterator<Item = (Source<'a>, Observation)> {
        let outside = switch.when.and_then(|trigger| {
            let Signal::Outside(index) = trigger.signal else {
                return None;
            };
            let observation = Observation::of(trigger, *self.outside.get(index)?);
            Some((switch.fixed_source(self.policy)?, observation))
        });
        let pools = self.pools.iter();
        pools
            .filter(move |pool| switch.watches(self.policy, pool))
            .map(move |pool| (Source::Pool(pool.name), switch.read_pool(pool)))
            .chain(outside)
    }

    /// The switch that a latch belongs to, unless a new policy has taken it away or given it
    /// another source.
    fn owner(&self, latch: &Latch) -> Option<Switch<'a>> {
        let switch = Switch::all(self.policy).find(|switch| latch.belongs_to(switch))?;
        let kept = match switch.fixed_source(self.policy) {
            Some(source) => source == latch.source(),
            None => latch.pool().is_some(),
        };
        kept.then_some(switch)
    }

    fn entry(&self, latch: &Latch, before: &str, reason: String) -> AuditEntry {
        let change = (before, latch.word());
        AuditEntry {
            pool: latch.pool().map(str::to_owned),
            ..AuditEntry::automatic(self.wall, path_of(latch), change, reason)
        }
    }
}

impl SwitchRecord {
    /// A record that cannot be read counts as empty: nothing is on.
    pub fn decode(bytes: &[u8]) -> Self {
        let stored: Stored = serde_json::from_slice(bytes).unwrap_or_default();
        Self {
            latches: stored.latches,
            overrides: Overrides([stored.orders, stored.pools].concat()),
            disabled: stored.disabled,
        }
    }

    pub fn encode(self) -> Vec<u8> {
        let overrides = self.overrides.0.into_iter();
        let (pools, orders) = overrides.partition(|it| it.switch.starts_with(Target::POOLS));
        let stored = Stored {
            latches: self.latches,
            orders,
            pools,
            disabled: self.disabled,
        };
        serde_json::to_vec(&stored).unwrap_or_default()
    }

    /// Turns on what the inputs call for.
    pub fn notice(&mut self, inputs: &Inputs) -> Vec<AuditEntry> {
        let mut entries = Vec::new();
        for switch in Switch::all(inputs.policy) {
            for (source, observation) in inputs.observations(switch) {
                let is_it =
                    |latch: &&mut Latch| latch.belongs_to(&switch) && latch.source() == source;
                if Latch::would_notice(None, &observation)
                    && self.latches.iter_mut().find(is_it).is_none()
                {
                    self.latches.push(Latch::new(&switch, source));
                }
                let Some(latch) = self.latches.iter_mut().find(is_it) else {
                    continue;
                };
                let before = latch.word();
                latch.notice(&switch, &observation, inputs.now);
                if latch.word() != before {
                    let entry = inputs.entry(latch, before, observation.describe(inputs.policy));
                    entries.push(self.qualified(entry, &switch));
                }
            }
        }
        entries
    }

    /// The leader's step.
    pub fn step(&mut self, inputs: &Inputs) -> Vec<AuditEntry> {
        let mut entries = self.overrides.expire(inputs.now, inputs.wall);
        entries.extend(self.follow_disabled(inputs));
        entries.extend(self.notice(inputs));
        let mut all = self.track(inputs, &mut entries);
        for it in &mut all {
            entries.extend(self.advance(it, inputs));
        }
        if let Some(it) = next_to_end(&all, inputs.now).and_then(|index| all.get_mut(index)) {
            entries.push(self.begin_to_end(it, inputs));
        }
        all.retain(|it| !it.latch.can_be_dropped(&it.observation, inputs.now));
        self.latches = all.into_iter().map(|it| it.latch).collect();
        entries
    }

    /// Takes the latches out and pairs each with its switch. Those that have none left end here.
    fn track<'a>(
        &mut self,
        inputs: &Inputs<'a>,
        entries: &mut Vec<AuditEntry>,
    ) -> Vec<Tracked<'a>> {
        let mut all = Vec::new();
        for mut latch in std::mem::take(&mut self.latches) {
            if let Some(switch) = inputs.owner(&latch) {
                let mut observations = inputs.observations(switch);
                let seen = observations.find(|(source, _)| *source == latch.source());
                let mut observation =
                    seen.map_or_else(|| switch.read_nothing(), |(_, observation)| observation);
                observation.hold = observation
                    .hold
                    .saturating_add(inputs.stagger.delay(observation.hold));
                all.push(Tracked {
                    observation,
                    in_effect: self.why_no_effect(&switch).is_none(),
                    latch,
                    switch,
                });
            } else if latch.is_active() {
                let before = latch.word();
                latch.enter(Phase::Returned, inputs.now);
                let reason = "the policy no longer has this trigger".to_owned();
                entries.push(inputs.entry(&latch, before, reason));
            }
        }
        all
    }

    fn advance(&self, it: &mut Tracked, inputs: &Inputs) -> Option<AuditEntry> {
        let before = it.latch.word();
        it.latch.step(&it.switch, &it.observation, inputs.now);
        if it.latch.phase == Phase::Ramping && it.latch.age(inputs.now) >= it.switch.ramp {
            it.latch.enter(Phase::Returned, inputs.now);
        }
        (it.latch.word() != before).then(|| {
            let seen = it.observation.describe(inputs.policy);
            let reason = match it.latch.phase {
                Phase::On => {
                    format!("{seen}, and the pool has been full for too long to be a burst")
                }
                _ => format!("the ramp is over, and {seen}"),
            };
            self.qualified(inputs.entry(&it.latch, before, reason), &it.switch)
        })
    }

    fn begin_to_end(&self, it: &mut Tracked, inputs: &Inputs) -> AuditEntry {
        let before = it.latch.word();
        let phase = match it.switch.ramp {
            0 => Phase::Returned,
            _ => Phase::Ramping,
        };
        it.latch.enter(phase, inputs.now);
        let hold = Duration::from_millis(it.latch.hold(&it.observation) / MILLISECOND);
        let reason = format!(
            "{}, after a hold of {}",
            it.observation.describe(inputs.policy),
            humantime::format_duration(hold)
        );
        self.qualified(inputs.entry(&it.latch, before, reason), &it.switch)
    }

    fn follow_disabled(&mut self, inputs: &Inputs) -> Vec<AuditEntry> {
        let features = inputs.policy.features.iter();
        let new = features.filter(|it| it.disabled).map(|it| it.name.clone());
        let old = std::mem::replace(&mut self.disabled, new.collect());
        if old == self.disabled {
            return Vec::new();
        }
        let entry = |name: &String, change| {
            let reason = "the policy says so".to_owned();
            AuditEntry::automatic(inputs.wall, Target::feature_path(name), change, reason)
        };
        let added = self.disabled.iter().filter(|name| !old.contains(name));
        let removed = old.iter().filter(|name| !self.disabled.contains(name));
        added
            .map(|name| entry(name, ("enabled", "disabled")))
            .chain(removed.map(|name| entry(name, ("disabled", "enabled"))))
            .collect()
    }

    fn why_no_effect(&self, switch: &Switch) -> Option<&'static str> {
        let (overridden, disabled) = match switch.kind {
            Kind::Feature => (
                self.overrides.get(&Target::feature_path(switch.name)),
                self.disabled.iter().any(|name| name == switch.name),
            ),
            Kind::Brownout => (self.overrides.get(Target::BROWNOUT), false),
            Kind::Rule => (None, false),
        };
        if switch.mode == Mode::Observe {
            Some("it is in observe mode")
        } else if overridden.is_some() {
            Some("an operator outranks it")
        } else {
            disabled.then_some("the policy disables it")
        }
    }

    fn qualified(&self, mut entry: AuditEntry, switch: &Switch) -> AuditEntry {
        if let Some(why) = self.why_no_effect(switch) {
            entry.reason += &format!("; traffic is unchanged, as {why}");
        }
        entry
    }
}

fn path_of(latch: &Latch) -> String {
    match latch.kind {
        Kind::Feature => Target::feature_path(&latch.name),
        Kind::Brownout => Target::BROWNOUT.to_owned(),
        Kind::Rule => format!("{}/{}", Target::SHED, latch.name),
    }
}
