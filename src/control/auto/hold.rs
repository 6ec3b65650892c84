//! Keeps latency a little over the baseline, so that the service is just full.
//!
//! Under a long overload the baseline is never seen, so the limit dips under the knee now and
//! then. Dips begin at multiples of a power of two on the wall clock. Proxies that share a service
//! thus dip together, without a word between them.

use bytemuck::{Pod, Zeroable};

use super::baseline::Baseline;
use super::climb::LEAST_STEP;
use super::reading::Reading;
use super::round::Size;
use super::{Auto, FEWEST_SLOTS, Phase};
use crate::control::Tick;
use crate::time::{Micros, SECOND, as_seconds};

/// The target's distance above the baseline, as a share of a dip's depth. Being under 1, it makes
/// each dip of a limit that is too high lower the baseline, so nothing creeps up.
const TOLERANCE: f64 = 0.65;
/// A dip is as shallow as noise allows: the least depth and three errors, up to the most,
const DEPTH: (f64, f64) = (0.12, 0.3);
/// but it takes away this many slots, as long as that is under half of them.
const DIP_SLOTS: f64 = 1.2;
/// A beat is the shortest power of two seconds that holds this many latencies. A dip lasts one.
const BEAT_LATENCIES: f64 = 2.0;
const LONGEST_BEAT: Micros = 1_024 * SECOND;
/// The shares of a beat for which rounds take in requests.
const HOLD_ROUND: f64 = 0.8;
const DIP_ROUND: f64 = 0.6;
/// Beats between dips: few while the baseline is in doubt.
const BEATS_APART: u64 = 16;
const BEATS_APART_IN_DOUBT: u64 = 4;
const DOUBTFUL_ERROR: f64 = 0.07;
/// Latency this far above the target, or below the baseline, means that the service has changed.
const CHANGE_UP: f64 = 0.5;
const CHANGE_DOWN: f64 = 0.2;
/// The share of its distance from the target that a round corrects.
const GAIN: f64 = 0.4;
/// The pull back to where the last dip left the limit. Without it, a proxy whose baseline is a
/// little lower than its neighbours' would give way to them until it had nothing.
const PULL: f64 = 0.5;
/// Latency under these shares of the tolerance counts once, or twice, as a sign of room.
const UNDER_TARGET: f64 = 0.6;
const AT_BASELINE: f64 = 0.3;
const SIGNS_TO_CLIMB: u32 = 4;
/// A dip that lowers latency by more of its depth cost no throughput; by less, much of it.
const FREE_SLOPE: f64 = 0.9;
const COSTLY_SLOPE: f64 = 0.6;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Hold {
    /// The log of the factor by which a dip lowers the limit.
    depth: f64,
    /// The log of the limit at the start of the hold, or of the last dip.
    anchor: f64,
    /// How much latency differs from round to round. A real service is noisier than chance.
    jitter: f64,
    dip_ends: Micros,
    signs_of_room: u32,
    /// Whether the last round found the service full. Until one does, rounds are short.
    is_steady: u32,
    /// Whether the last cut cost throughput, so that the knee may well be higher.
    is_baseline_low: u64,
}

impl Auto {
    pub(super) fn start_hold(&mut self, level: f64, reading: Reading, tick: &Tick) {
        self.hold = Hold {
            depth: self.depth_for(&reading),
            anchor: level,
            jitter: self.hold.jitter,
            is_baseline_low: (!self.descent.has_paid()).into(),
            ..Hold::zeroed()
        };
        self.last = reading;
        self.enter(Phase::Hold, level.exp(), tick);
    }

    /// How far above the baseline a hold would aim.
    pub(super) fn tolerance_for(&self, reading: &Reading) -> f64 {
        TOLERANCE * self.depth_for(reading)
    }

    pub(super) fn is_under_target(&self, reading: &Reading) -> bool {
        self.baseline.excess(reading) < UNDER_TARGET * self.tolerance_for(reading)
    }

    pub(super) fn hold_round(&self) -> Size {
        match self.hold.is_steady {
            0 => self.search_round(),
            _ => self.round_of(HOLD_ROUND),
        }
    }

    pub(super) fn dip_round(&self) -> Size {
        self.round_of(DIP_ROUND)
    }

    pub(super) fn hold(&mut self, reading: Option<Reading>, tick: &Tick) {
        if self.is_time_to_dip(tick) {
            self.hold.anchor = self.limit.ln();
            self.hold.dip_ends = tick.now.saturating_add(self.beat());
            return self.enter(Phase::Dip, self.limit * (-self.hold.depth).exp(), tick);
        }
        let Some(reading) = reading else {
            return;
        };
        let (excess, tolerance) = (self.baseline.excess(&reading), TOLERANCE * self.hold.depth);
        let doubt = self.doubt(&reading);
        if reading.met_demand() && !tick.is_binding && excess < tolerance + doubt {
            return self.relax(reading, tick);
        }
        if self.hold.is_steady != 0 {
            // One round counts for no more than a change that would be acted on.
            let swing = (reading.latency - self.last.latency).abs().min(CHANGE_UP);
            self.hold.jitter += (swing - self.hold.jitter) / 4.0;
        }
        if excess < -CHANGE_DOWN - doubt {
            self.baseline = Baseline::UNKNOWN;
            self.start_descent(reading, tick);
        } else if excess > tolerance + CHANGE_UP + doubt {
            self.start_descent(reading, tick);
        } else {
            self.correct(reading, tick);
        }
    }

    pub(super) fn dip(&mut self, reading: Reading, tick: &Tick) {
        if tick.now < self.hold.dip_ends {
            return;
        }
        let (last, excess) = (self.last, self.baseline.excess(&reading));
        let (cut, fall) = (last.level - reading.level, last.latency - reading.latency);
        if fall > FREE_SLOPE * cut && excess < -self.hold.depth / 10.0 - self.doubt(&reading) {
            self.baseline = Baseline::UNKNOWN;
            return self.start_descent(reading, tick);
        }
        self.baseline.learn_from_dip(&reading);
        let was_costly =
            excess > 0.0 && fall + reading.error_with(&last) / 3.0 < COSTLY_SLOPE * cut;
        if was_costly {
            // The limit is under the knee, so even the hold's latency is partly the service's own.
            self.baseline.latency = reading.latency.midpoint(last.latency).min(last.latency);
        }
        self.hold.is_baseline_low = was_costly.into();
        self.enter(Phase::Hold, self.hold.anchor.exp(), tick);
    }

    /// Moves the limit toward the target, or climbs if latency keeps lying at the baseline.
    fn correct(&mut self, reading: Reading, tick: &Tick) {
        let (excess, tolerance) = (self.baseline.excess(&reading), TOLERANCE * self.hold.depth);
        let (error, depth) = (self.error(&reading), self.depth_for(&reading));
        let is_at_baseline = excess + error / 2.0 < AT_BASELINE * tolerance;
        let hold = &mut self.hold;
        self.last = reading;
        hold.is_steady = (!is_at_baseline).into();
        if excess < UNDER_TARGET * tolerance {
            hold.signs_of_room = hold
                .signs_of_room
                .saturating_add(1 + u32::from(is_at_baseline));
        } else {
            hold.signs_of_room = 0;
            self.is_at_capacity = 1;
        }
        if hold.signs_of_room >= SIGNS_TO_CLIMB {
            return self.start_climb(Phase::Climb, LEAST_STEP * self.limit, tick);
        }
        let trust = tolerance.powi(2) / (tolerance.powi(2) + 2.0 * error.powi(2));
        let gain = GAIN * trust * (1.0 + f64::from(hold.signs_of_room) / 2.0);
        let pull = PULL * (hold.anchor - self.limit.ln()).max(0.0);
        // Latency can rise without bound but not fall, so a fall of the limit is bounded to match.
        let distance = (tolerance - excess + pull).max(-tolerance);
        hold.depth += (depth - hold.depth) / 3.0;
        self.enter(Phase::Hold, self.limit * (gain * distance).exp(), tick);
    }

    fn is_time_to_dip(&self, tick: &Tick) -> bool {
        let is_in_doubt =
            self.hold.is_baseline_low != 0 || self.baseline.error(&self.last) > DOUBTFUL_ERROR;
        let beats = if is_in_doubt {
            BEATS_APART_IN_DOUBT
        } else {
            BEATS_APART
        };
        let beat = self.beat();
        let has_just_struck = tick.wall % (beats * beat) < tick.elapsed.min(beat / 4);
        has_just_struck && tick.is_binding && self.hold.is_steady != 0 && self.limit > FEWEST_SLOTS
    }

    fn beat(&self) -> Micros {
        let seconds = (BEAT_LATENCIES * self.flow.pace).min(as_seconds(LONGEST_BEAT));
        (seconds.ceil() as u64).next_power_of_two() * SECOND
    }

    fn round_of(&self, share_of_beat: f64) -> Size {
        Size {
            enough: f64::MAX,
            seconds: share_of_beat * as_seconds(self.beat()),
            ..self.search_round()
        }
    }

    fn depth_for(&self, reading: &Reading) -> f64 {
        let size = self.dip_round();
        let samples = (reading.throughput * size.seconds).max(size.least);
        let error = (reading.spread / samples.sqrt()).max(self.hold.jitter / 1.6);
        let for_slots = (DIP_SLOTS / reading.level.exp()).min(std::f64::consts::LN_2);
        (DEPTH.0 + 3.0 * error).min(DEPTH.1).max(for_slots)
    }

    fn error(&self, reading: &Reading) -> f64 {
        reading.error().max(self.hold.jitter)
    }

    /// How far a reading can be off by chance.
    fn doubt(&self, reading: &Reading) -> f64 {
        2.5 * self.error(reading)
    }
}
