//! Cuts the limit for as long as latency falls with it: down to the baseline, or to a new floor.

use bytemuck::{Pod, Zeroable};

use super::baseline::Baseline;
use super::climb::LEAST_STEP;
use super::reading::Reading;
use super::round::Size;
use super::{Auto, FEWEST_SLOTS, Phase};
use crate::control::Tick;

/// A cut aims at latency this far above the baseline, with a factor within these.
const AIM: f64 = 0.35;
const DEEPEST_CUT: f64 = 0.55;
const MILDEST_CUT: f64 = 0.7;
/// The factor after a cut that did not pay.
const DOUBTING_CUT: f64 = 0.65;
/// A cut paid if latency fell by this share of it.
const PAYING_SLOPE: f64 = 0.7;
/// The descent ends this near above the latency that a hold aims at.
const NEAR_TARGET: f64 = 0.15;
/// Latency this far below the baseline disproves it.
const DISPROOF: f64 = 0.1;
/// Two latencies whose difference has a larger standard error are a coin toss.
const VAGUE: f64 = 0.25;
/// A level is better than a lower one while latency rises by less than this share of it,
const WORTHWHILE_SLOPE: f64 = 0.8;
/// and by at most a doubling, which is where a service that slows gradually peaks.
const WORTHWHILE_RISE: f64 = 0.7;
/// The standard errors that a round may have, and need not get under, with the sample counts
/// that bound each.
const ROUGH: (f64, f64, f64) = (0.12, 16.0, 60.0);
const PRECISE: (f64, f64, f64) = (0.06, 24.0, 1_000.0);
/// A round gets this many latencies, or seconds, to become precise.
const ROUND_TIME: (f64, f64) = (2.0, 0.25);

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Descent {
    /// The reading with the best trade of throughput for latency.
    best: Reading,
    /// The log of the highest throughput seen: a level less its latency, by Little's law.
    peak: f64,
    /// That latency has reached its floor, from the cuts since the last that paid. 1 is enough.
    evidence: f64,
    /// The least that the floor can be said to be, from the same cuts.
    floor: f64,
    paying_cuts: u64,
}

impl Descent {
    pub fn has_paid(&self) -> bool {
        self.paying_cuts > 0
    }

    /// Each reading is taken at its worst, so that a lucky one does not win.
    pub fn consider(&mut self, reading: &Reading) {
        let merit = |of: &Reading| WORTHWHILE_SLOPE * of.level - of.latency - 1.5 * of.error();
        self.peak = self
            .peak
            .max(reading.level - reading.latency - reading.error() / 2.0);
        if merit(reading) > merit(&self.best) {
            self.best = *reading;
        }
    }
}

impl Auto {
    pub(super) fn search_round(&self) -> Size {
        let samples = |(error, fewest, most): (f64, f64, f64)| {
            self.last.samples_for(error).max(fewest).min(most)
        };
        Size {
            least: samples(ROUGH),
            enough: samples(PRECISE),
            seconds: (ROUND_TIME.0 * self.flow.pace).max(ROUND_TIME.1),
        }
    }

    pub(super) fn start_descent(&mut self, from: Reading, tick: &Tick) {
        self.descent = Descent {
            best: from,
            peak: f64::MIN,
            ..Descent::zeroed()
        };
        self.descent.consider(&from);
        self.cut(from, tick);
    }

    pub(super) fn descend(&mut self, reading: Reading, tick: &Tick) {
        self.descent.consider(&reading);
        let cut = self.last.level - reading.level;
        let has_paid = cut > 0.0 && self.last.latency - reading.latency > PAYING_SLOPE * cut;
        if has_paid && self.baseline.excess(&reading) < -DISPROOF - 2.0 * reading.error() {
            self.baseline = Baseline::UNKNOWN;
        }
        let excess = self.baseline.excess(&reading);
        let tolerance = self.tolerance_for(&reading);
        if excess <= tolerance + NEAR_TARGET {
            return self.reach_baseline(reading, tick);
        }
        if has_paid && self.limit > FEWEST_SLOTS {
            self.descent.paying_cuts = self.descent.paying_cuts.saturating_add(1);
            self.descent.evidence = 0.0;
            return self.cut(reading, tick);
        }
        self.weigh_unpaid_cut(&reading);
        if self.descent.evidence >= 1.0 {
            return self.reach_floor(reading, tick);
        }
        self.last = reading;
        self.enter(
            Phase::Descend,
            (DOUBTING_CUT * reading.level.exp()).round(),
            tick,
        );
    }

    fn cut(&mut self, from: Reading, tick: &Tick) {
        let factor = (AIM - self.baseline.excess(&from)).exp();
        self.last = from;
        let limit = from.level.exp() * factor.clamp(DEEPEST_CUT, MILDEST_CUT);
        self.enter(Phase::Descend, limit.round(), tick);
    }

    /// A floor that is too high lets a queue become normal, so a doubtful one takes more cuts.
    fn weigh_unpaid_cut(&mut self, reading: &Reading) {
        let (descent, last) = (&mut self.descent, &self.last);
        let error = reading.error_with(last);
        if descent.evidence == 0.0 {
            descent.floor = last.latency + last.error();
        }
        descent.floor = descent.floor.min(reading.latency + reading.error());
        descent.evidence += if self.limit <= FEWEST_SLOTS {
            1.0
        } else if reading.has_losses() || reading.latency > last.latency + 2.0 * error {
            // Something else is loading the service: another proxy, or work that was abandoned.
            0.34
        } else if !descent.has_paid() || error > VAGUE {
            // Other proxies may not have begun to cut yet.
            0.5
        } else {
            1.0
        };
    }

    fn reach_baseline(&mut self, reading: Reading, tick: &Tick) {
        self.climb.note_baseline_proven();
        let excess = self.baseline.excess(&reading);
        if self.is_under_target(&reading) && self.flow.usual > self.limit {
            // It is as quick as ever, and used to take more: the trouble may have passed.
            self.flow.usual = self.limit;
            self.last = reading;
            return self.start_climb(Phase::Climb, LEAST_STEP * self.limit, tick);
        }
        self.hold_near(reading.level - excess.max(0.0) / 2.0, reading, tick);
    }

    fn reach_floor(&mut self, reading: Reading, tick: &Tick) {
        self.climb.note_baseline_proven();
        let Descent {
            best, peak, floor, ..
        } = self.descent;
        // A baseline that errs low holds the limit under the knee, which costs more than the reverse.
        self.baseline = Baseline {
            latency: floor.min(reading.latency + reading.error() / 3.0),
            samples: reading.samples,
        };
        let was_never_full =
            !self.descent.has_paid() && self.baseline.excess(&best) < 2.0 * NEAR_TARGET;
        if was_never_full && !self.is_at_capacity() {
            self.last = best;
            return self.start_climb(Phase::Climb, LEAST_STEP * best.level.exp(), tick);
        }
        self.hold_near(
            reading.level.max(peak + self.baseline.latency),
            reading,
            tick,
        );
    }

    /// A service that slows down gradually has no knee. It is held at the best level seen.
    fn hold_near(&mut self, knee: f64, reading: Reading, tick: &Tick) {
        let (best, tolerance) = (self.descent.best, self.tolerance_for(&reading));
        let rise = best.latency - reading.latency;
        let gain = WORTHWHILE_SLOPE * (best.level - reading.level) - rise;
        let is_gradual = best.level > knee.max(reading.level) + tolerance / 2.0
            && gain > best.error_with(&reading)
            && rise < WORTHWHILE_RISE
            && !best.has_losses();
        if !is_gradual {
            return self.start_hold(knee + tolerance, reading, tick);
        }
        self.baseline = Baseline {
            latency: self.baseline.latency.max(best.latency - tolerance / 2.0),
            samples: best.samples,
        };
        self.start_hold(best.level + tolerance / 2.0, reading, tick);
    }
}
