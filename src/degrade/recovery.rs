//! The order in which switches end: features one at a time, then brownout, then `shed` rules.

use std::cmp::Reverse;

use super::latch::{Latch, Phase};
use super::pressure::Pressure;
use super::switch::{Kind, Observation, Switch};
use crate::time::{Micros, SECOND};

/// The longest pause after one switch ends, so that the load it lets in can show before the next.
const SETTLE: Micros = 2 * SECOND;

/// A latch during one step of the leader.
pub(super) struct Tracked<'a> {
    pub latch: Latch,
    pub switch: Switch<'a>,
    pub observation: Observation,
    /// It changes traffic: it is neither in `observe` mode, nor outranked.
    pub in_effect: bool,
}

impl Tracked<'_> {
    /// Whether `other` has to wait for this one.
    fn delays(&self, other: &Self, now: Micros) -> bool {
        let (this, that) = (&self.latch, &other.latch);
        let same_source = this.source() == that.source();
        // Pools recover apart, but an outside signal bears on all of them.
        let related = same_source || this.pool().is_none() || that.pool().is_none();
        let earlier = this.kind < that.kind;
        let both_features = this.kind == Kind::Feature && that.kind == Kind::Feature;
        if !related || !(earlier || both_features) || (other.in_effect && !self.in_effect) {
            return false;
        }
        match this.phase {
            // Pressure from another source must not hold a switch on for ever.
            Phase::On => earlier && (same_source || self.observation.pressure == Pressure::Low),
            Phase::Ramping => true,
            Phase::Returned => this.age(now) < self.observation.hold.min(SETTLE),
            Phase::Unused => false,
        }
    }
}

/// The index of the latch that may begin to end now. The switch with the highest threshold was
/// turned on last and is missed most, so it ends first.
pub(super) fn next_to_end(all: &[Tracked], now: Micros) -> Option<usize> {
    all.iter()
        .enumerate()
        .filter(|(_, it)| it.latch.is_ready(&it.observation, now))
        .filter(|(_, it)| !all.iter().any(|other| other.delays(it, now)))
        .min_by_key(|(_, it)| Reverse(it.latch.since))
        .map(|(index, _)| index)
}
