use bytemuck::{Pod, Zeroable};

use super::belief::Narrowing;
use super::reading::Reading;

/// Latency this near the baseline is as good as ever.
pub const NEAR: f64 = 0.15;
/// A calm round this far above the baseline may be the start of a queue, and is not learned from.
const CALM_RISE: f64 = 0.3;
/// The same for a baseline that is not firm, since the first answers are the quick ones.
const YOUNG_RISE: f64 = 0.49;
/// The least weight of a calm round in the demand.
const DEMAND_WEIGHT: f64 = 0.058;
/// A calm round this far below it means that the service has become faster.
const CALM_DROP: f64 = 0.2;
/// Calm rounds are averaged over this many, so that a queue that grows slowly cannot become normal.
const CALM_MEMORY: f64 = 50.0;
/// A baseline from fewer samples may come from a cold start that was already overloaded.
const FIRM_SAMPLES: f64 = 100.0;
const ROUGH_SAMPLES: f64 = 30.0;
/// A service near its capacity is full again and again. One that stays calm may have been scaled up.
const KNEE_ROUNDS: u32 = 100;
/// A spread under the first may come from chance swings of the load, which a limit stops. One under
/// the second may not narrow in a queue, whose waits are as uneven.
const TELLING_SPREADS: (f64, f64) = (0.28, 0.36);
/// The error of a narrowing from one sample, and the least.
const NARROWING_ERROR: (f64, f64) = (1.0, 0.12);

/// The service as it is while demand is met. All zeroes is unknown.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Baseline {
    pub latency: f64,
    log_spread: f64,
    /// The weight behind them.
    pub samples: f64,
    /// The share of requests that time out or are given up anyway.
    pub lost: f64,
    /// Arrivals a second. It follows slowly, so that it is still the old figure after a surge.
    pub demand: f64,
    /// Calm rounds in a row that were too slow to learn from.
    slow_rounds: u32,
    /// For how many more calm rounds the knee of the last search is believed.
    knee_rounds: u32,
    knee: f64,
}

impl Baseline {
    pub fn of(reading: &Reading) -> Self {
        Self {
            latency: reading.latency,
            log_spread: reading.log_own_spread,
            samples: reading.samples,
            lost: reading.lost,
            demand: reading.demand,
            ..Self::zeroed()
        }
    }

    /// For a service that has only been seen overloaded, so that its losses say nothing.
    pub fn roughly(&mut self, reading: &Reading) {
        *self = Self {
            samples: reading.samples.min(ROUGH_SAMPLES),
            lost: self.lost,
            ..Self::of(reading)
        };
    }

    pub fn is_known(&self) -> bool {
        self.samples > 0.0
    }

    pub fn is_firm(&self) -> bool {
        self.samples >= FIRM_SAMPLES
    }

    /// From 0 for one that is no more than rough, to 1 for a firm one.
    pub fn firmness(&self) -> f64 {
        ((self.samples - ROUGH_SAMPLES) / (FIRM_SAMPLES - ROUGH_SAMPLES)).clamp(0.0, 1.0)
    }

    /// Whether latency has been up for a while without a queue at the proxy. The service may have
    /// slowed a little, or a queue may be growing in it.
    pub fn is_outgrown(&self) -> bool {
        self.slow_rounds >= 2
    }

    pub fn remember_knee(&mut self, knee: f64) {
        (self.knee, self.knee_rounds) = (knee, KNEE_ROUNDS);
    }

    pub fn recent_knee(&self) -> Option<f64> {
        (self.knee_rounds > 0).then_some(self.knee)
    }

    /// How far above it a reading is.
    pub fn excess(&self, reading: &Reading) -> f64 {
        reading.latency - self.latency
    }

    pub fn narrowing(&self, reading: &Reading) -> Narrowing {
        if !self.is_firm() {
            return Narrowing::UNKNOWN;
        }
        let (least, uneven) = (TELLING_SPREADS.0.ln(), TELLING_SPREADS.1.ln());
        let amount = self.log_spread.max(least) - reading.log_own_spread.max(least);
        Narrowing {
            // What the rise of latency cannot explain comes from a limit that steadies the load.
            amount: amount.min(self.excess(reading).max(0.0)) as f32,
            error: (NARROWING_ERROR.0 / reading.samples.sqrt()).hypot(NARROWING_ERROR.1) as f32,
            most_expected: (self.log_spread - uneven).max(0.0) as f32,
        }
    }

    /// Whether a reading is as good as ever, or within `slack` of that.
    pub fn is_near(&self, reading: &Reading, slack: f64) -> bool {
        self.is_firm() && self.excess(reading) < NEAR + slack
    }

    /// Returns the weight that the reading got, unless it was too slow to be calm.
    pub fn learn_from_calm(&mut self, reading: &Reading) -> Option<f64> {
        self.knee_rounds = self.knee_rounds.saturating_sub(1);
        let excess = self.excess(reading);
        let error = reading.error().hypot(self.error(reading));
        let rise = if self.is_firm() {
            CALM_RISE
        } else {
            YOUNG_RISE
        };
        if excess >= rise + 3.0 * error || (reading.extra_loss > 0.3 && reading.losses() >= 5.0) {
            self.slow_rounds = self.slow_rounds.saturating_add(1);
            return None;
        }
        self.slow_rounds = 0;
        if excess < -CALM_DROP - 4.0 * error {
            self.samples = 0.0;
        }
        self.samples = (self.samples + reading.samples).min(CALM_MEMORY * reading.samples);
        let weight = reading.samples / self.samples;
        self.latency += weight * excess.min(2.5 * error);
        self.log_spread += weight * (reading.log_own_spread - self.log_spread);
        self.lost += weight * (reading.lost - self.lost);
        self.demand += weight.max(DEMAND_WEIGHT) * (reading.demand - self.demand);
        Some(weight)
    }

    /// Its standard error, if latencies are spread as in `reading`.
    pub fn error(&self, reading: &Reading) -> f64 {
        reading.spread / self.samples.max(1.0).sqrt()
    }
}
