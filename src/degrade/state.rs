//! The shared record, and the pure changes that workers and the leader make to it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::audit::Entry;
use super::latch::{Latch, Phase};
use super::orders::{Orders, Target};
use super::pressure::PoolView;
use super::recovery::{Tracked, next_to_end};
use super::stagger::Stagger;
use super::switch::{Kind, Sample, Source, Switch};
use crate::policy::{Mode, Policy, Signal};
use crate::time::{MILLISECOND, Micros};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct State {
    pub latches: Vec<Latch>,
    pub orders: Orders,
    /// The features that the policy in charge disables, kept to tell when that changes.
    pub disabled: Vec<String>,
}

/// What a change of state may look at.
pub(super) struct Scene<'a> {
    pub policy: &'a Policy,
    pub now: Micros,
    pub wall: Micros,
    pub pools: &'a [PoolView<'a>],
    /// The policy's outside signals, in its order: `None` for one with no recent value.
    pub outside: &'a [Option<f64>],
    pub stagger: Stagger,
}

impl<'a> Scene<'a> {
    /// Each source that the switch watches and the scene shows.
    fn samples(&self, switch: Switch<'a>) -> impl Iterator<Item = (Source<'a>, Sample)> {
        let outside = switch.when.and_then(|trigger| {
            let Signal::Outside(index) = trigger.signal else {
                return None;
            };
            let sample = Sample::of(trigger, *self.outside.get(index)?);
            Some((switch.fixed_source(self.policy)?, sample))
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

    fn entry(&self, latch: &Latch, before: &str, reason: String) -> Entry {
        let change = (before, latch.word());
        Entry {
            pool: latch.pool().map(str::to_owned),
            ..Entry::automatic(self.wall, path_of(latch), change, reason)
        }
    }
}

impl State {
    /// A record that cannot be read counts as empty: nothing is on.
    pub fn decode(bytes: &[u8]) -> Self {
        serde_json::from_slice(bytes).unwrap_or_default()
    }

    pub fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).unwrap_or_default()
    }

    /// Turns on what the scene calls for.
    pub fn notice(&mut self, scene: &Scene) -> Vec<Entry> {
        let mut entries = Vec::new();
        for switch in Switch::all(scene.policy) {
            for (source, sample) in scene.samples(switch) {
                let is_it =
                    |latch: &&mut Latch| latch.belongs_to(&switch) && latch.source() == source;
                if Latch::would_notice(None, &sample)
                    && self.latches.iter_mut().find(is_it).is_none()
                {
                    self.latches.push(Latch::new(&switch, source));
                }
                let Some(latch) = self.latches.iter_mut().find(is_it) else {
                    continue;
                };
                let before = latch.word();
                latch.notice(&switch, &sample, scene.now);
                if latch.word() != before {
                    let entry = scene.entry(latch, before, sample.describe(scene.policy));
                    entries.push(self.qualified(entry, &switch));
                }
            }
        }
        entries
    }

    /// The leader's step.
    pub fn step(&mut self, scene: &Scene) -> Vec<Entry> {
        let mut entries = self.orders.expire(scene.now, scene.wall);
        entries.extend(self.follow_disabled(scene));
        entries.extend(self.notice(scene));
        let mut all = self.track(scene, &mut entries);
        for it in &mut all {
            entries.extend(self.advance(it, scene));
        }
        if let Some(it) = next_to_end(&all, scene.now).and_then(|index| all.get_mut(index)) {
            entries.push(self.begin_to_end(it, scene));
        }
        all.retain(|it| !it.latch.is_spent(&it.sample, scene.now));
        self.latches = all.into_iter().map(|it| it.latch).collect();
        entries
    }

    /// Takes the latches out and pairs each with its switch. Those that have none left end here.
    fn track<'a>(&mut self, scene: &Scene<'a>, entries: &mut Vec<Entry>) -> Vec<Tracked<'a>> {
        let mut all = Vec::new();
        for mut latch in std::mem::take(&mut self.latches) {
            if let Some(switch) = scene.owner(&latch) {
                let mut samples = scene.samples(switch);
                let seen = samples.find(|(source, _)| *source == latch.source());
                let mut sample = seen.map_or_else(|| switch.read_nothing(), |(_, sample)| sample);
                sample.hold = sample.hold.saturating_add(scene.stagger.delay(sample.hold));
                all.push(Tracked {
                    sample,
                    in_effect: self.why_no_effect(&switch).is_none(),
                    latch,
                    switch,
                });
            } else if latch.is_active() {
                let before = latch.word();
                latch.enter(Phase::Returned, scene.now);
                let reason = "the policy no longer has this trigger".to_owned();
                entries.push(scene.entry(&latch, before, reason));
            }
        }
        all
    }

    fn advance(&self, it: &mut Tracked, scene: &Scene) -> Option<Entry> {
        let before = it.latch.word();
        it.latch.step(&it.switch, &it.sample, scene.now);
        if it.latch.phase == Phase::Ramping && it.latch.age(scene.now) >= it.switch.ramp {
            it.latch.enter(Phase::Returned, scene.now);
        }
        (it.latch.word() != before).then(|| {
            let seen = it.sample.describe(scene.policy);
            let reason = match it.latch.phase {
                Phase::On => {
                    format!("{seen}, and the pool has been full for too long to be a burst")
                }
                _ => format!("the ramp is over, and {seen}"),
            };
            self.qualified(scene.entry(&it.latch, before, reason), &it.switch)
        })
    }

    fn begin_to_end(&self, it: &mut Tracked, scene: &Scene) -> Entry {
        let before = it.latch.word();
        let phase = match it.switch.ramp {
            0 => Phase::Returned,
            _ => Phase::Ramping,
        };
        it.latch.enter(phase, scene.now);
        let hold = Duration::from_millis(it.latch.hold(&it.sample) / MILLISECOND);
        let reason = format!(
            "{}, after a hold of {}",
            it.sample.describe(scene.policy),
            humantime::format_duration(hold)
        );
        self.qualified(scene.entry(&it.latch, before, reason), &it.switch)
    }

    fn follow_disabled(&mut self, scene: &Scene) -> Vec<Entry> {
        let features = scene.policy.features.iter();
        let new = features.filter(|it| it.disabled).map(|it| it.name.clone());
        let old = std::mem::replace(&mut self.disabled, new.collect());
        if old == self.disabled {
            return Vec::new();
        }
        let entry = |name: &String, change| {
            let reason = "the policy says so".to_owned();
            Entry::automatic(scene.wall, Target::feature_path(name), change, reason)
        };
        let added = self.disabled.iter().filter(|name| !old.contains(name));
        let removed = old.iter().filter(|name| !self.disabled.contains(name));
        added
            .map(|name| entry(name, ("enabled", "disabled")))
            .chain(removed.map(|name| entry(name, ("disabled", "enabled"))))
            .collect()
    }

    fn why_no_effect(&self, switch: &Switch) -> Option<&'static str> {
        let (order, disabled) = match switch.kind {
            Kind::Feature => (
                self.orders.get(&Target::feature_path(switch.name)),
                self.disabled.iter().any(|name| name == switch.name),
            ),
            Kind::Brownout => (self.orders.get(Target::BROWNOUT), false),
            Kind::Rule => (None, false),
        };
        if switch.mode == Mode::Observe {
            Some("it is in observe mode")
        } else if order.is_some() {
            Some("an operator outranks it")
        } else {
            disabled.then_some("the policy disables it")
        }
    }

    fn qualified(&self, mut entry: Entry, switch: &Switch) -> Entry {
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
