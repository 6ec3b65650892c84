//! Raises the limit for as long as latency stays flat.

use bytemuck::{Pod, Zeroable};

use super::baseline::Baseline;
use super::reading::Reading;
use super::round::Size;
use super::{Auto, FEWEST_SLOTS, Phase};
use crate::control::{Bounds, Tick};

/// Latency this near the baseline is flat.
const NEAR_BASELINE: f64 = 0.15;
/// So is latency that rose by less than this share of the rise in the number in flight,
const FLAT_SLOPE: f64 = 0.5;
/// up to this much over a whole climb. One proxy among many barely moves latency by itself.
const FLAT_RISE: f64 = 0.45;
/// Latency this far above the baseline needs an explanation.
pub const RAISED: f64 = 0.5;
/// A smaller rise in the number in flight is no experiment.
const REAL_WIDENING: f64 = 0.2;
/// The limit's factor for a test of whether a service that got slower is full.
const PROBE: f64 = 1.8;
/// The limit's factor after a flat round is what demand needs, with some room, within these.
pub const LEAST_STEP: f64 = 1.5;
const WARY_STEP: f64 = 2.0;
const BOLD_STEP: f64 = 3.0;
const DEMAND_ROOM: f64 = 1.4;
/// At the onset, throughput under this share of the usual means that the service changed,
const SLOWED: f64 = 0.7;
/// and demand over this many times its throughput means that the traffic did.
const SURGE: f64 = 1.5;
/// A round is about one turnover of the slots, within these counts: callers are waiting.
const TURNOVER: f64 = 0.85;
const ROUND_SAMPLES: (f64, f64) = (12.0, 45.0);

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Climb {
    /// How far above the baseline latency was when a probe began.
    probed_excess: f64,
    flat_rounds: u32,
    /// The baseline was last raised on trust. Twice in a row would let a queue become normal.
    is_baseline_unproven: u32,
}

impl Climb {
    pub fn note_baseline_proven(&mut self) {
        self.is_baseline_unproven = 0;
    }
}

impl Auto {
    pub(super) fn start_climb(&mut self, phase: Phase, limit: f64, tick: &Tick) {
        self.climb.probed_excess = 0.0;
        self.climb.flat_rounds = 0;
        self.enter(phase, limit, tick);
    }

    /// Every slot may be held by a long poll that has not been recognised yet.
    pub(super) fn send_scouts(&mut self, tick: &Tick) {
        self.start_climb(Phase::Climb, 1.25 * f64::from(tick.in_flight) + 2.0, tick);
    }

    pub(super) fn climb_round(&self) -> Size {
        let size = self.search_round();
        let (fewest, most) = ROUND_SAMPLES;
        Size {
            least: (TURNOVER * self.limit)
                .min(size.least.max(most))
                .max(fewest),
            enough: size.enough.min(self.limit),
            ..size
        }
    }

    pub(super) fn climb(&mut self, reading: Reading, bounds: Bounds, tick: &Tick) {
        let is_met = reading.met_demand() && !tick.is_binding;
        let is_experiment = reading.level - self.last.level >= REAL_WIDENING;
        let is_unused = is_met && !is_experiment && self.phase() == Phase::Climb;
        if self.is_flat(&reading) || is_unused {
            if is_met {
                self.settle(reading, tick);
            } else {
                self.step_up(reading, bounds, tick);
            }
        } else if self.phase() == Phase::Onset && is_met {
            self.calm_down(tick);
        } else if self.phase() == Phase::Onset && self.may_be_merely_slower(&reading) {
            self.climb.probed_excess = self.baseline.excess(&reading);
            self.last = reading;
            self.enter(Phase::Climb, PROBE * self.limit, tick);
        } else if reading.has_losses()
            && self.limit <= FEWEST_SLOTS + 1.0
            && self.limit < self.flow.usual
        {
            // There is next to nothing left to cut, so wait for the service to catch up.
            self.start_climb(Phase::Recover, self.limit, tick);
        } else {
            self.turn_back(reading, tick);
        }
    }

    /// Spares a full service the rest of a round whose verdict is already plain.
    pub(super) fn give_up_if_late(&mut self, tick: &Tick) {
        let last = self.last;
        let flat = last.latency + FLAT_SLOPE * (self.limit.ln() - last.level);
        if self.baseline.excess(&last) > RAISED && self.round.is_slower_than(flat, tick.now) {
            self.start_descent(last, tick);
        }
    }

    fn is_flat(&self, reading: &Reading) -> bool {
        let (last, excess) = (&self.last, self.baseline.excess(reading));
        let by_step =
            self.baseline.excess(last) + FLAT_SLOPE * (reading.level - last.level).max(0.0);
        let allowed = by_step.min(self.climb.probed_excess + FLAT_RISE);
        let has_followed = self.phase() != Phase::Recover
            && !reading.has_losses()
            && excess <= allowed + reading.error_with(last) / 3.0;
        has_followed || self.is_near_baseline(reading)
    }

    fn is_near_baseline(&self, reading: &Reading) -> bool {
        self.baseline.excess(reading) <= NEAR_BASELINE + reading.error()
    }

    /// Whether to look upward first. The wrong guess costs a healthy service more than a full one.
    fn may_be_merely_slower(&self, reading: &Reading) -> bool {
        let usual = self.flow.usual_rate();
        let has_slowed = reading.throughput < SLOWED * usual.min(reading.demand);
        let has_surged = reading.demand >= SURGE * usual.max(reading.throughput);
        let may_trust = self.climb.is_baseline_unproven == 0;
        !reading.has_losses() && (has_slowed || (!has_surged && may_trust))
    }

    fn step_up(&mut self, reading: Reading, bounds: Bounds, tick: &Tick) {
        let is_sure = self.is_near_baseline(&reading) || self.climb.flat_rounds > 0;
        let most = if is_sure { BOLD_STEP } else { WARY_STEP };
        // Streams hold their slots for longer than their latency says.
        let in_slot = reading.mean().max(reading.in_flight / reading.throughput);
        let needed = DEMAND_ROOM * reading.demand * in_slot;
        let limit = needed.min(most * self.limit).max(LEAST_STEP * self.limit);
        if self.baseline.excess(&reading) < -RAISED {
            self.baseline = Baseline::of(&reading);
        }
        self.is_at_capacity = (self.limit >= bounds.max.into()).into();
        self.climb.flat_rounds = self.climb.flat_rounds.saturating_add(1);
        self.last = reading;
        self.enter(Phase::Climb, limit, tick);
    }

    /// The service does all that is asked, so its latency is what it is.
    fn settle(&mut self, reading: Reading, tick: &Tick) {
        if !self.is_near_baseline(&reading) {
            let is_proven =
                reading.level - self.last.level >= REAL_WIDENING || self.climb.flat_rounds > 0;
            self.climb.is_baseline_unproven = (!is_proven).into();
        }
        self.baseline = Baseline::of(&reading);
        self.relax(reading, tick);
    }

    fn turn_back(&mut self, reading: Reading, tick: &Tick) {
        let last = self.last;
        let is_above_last = self.phase() == Phase::Climb && last.level < reading.level;
        let was_probe = self.climb.flat_rounds == 0 && self.baseline.excess(&last) > RAISED;
        // A probe that failed shows that the service was already full where the probe began.
        self.start_descent(
            if is_above_last && was_probe {
                last
            } else {
                reading
            },
            tick,
        );
        self.descent.consider(&reading);
        if is_above_last {
            self.descent.consider(&last);
        }
    }
}
