use bytemuck::{Pod, Zeroable};

use super::latencies::SHORTEST;
use super::reading::Reading;

/// A calm round this far above the baseline may be the start of a queue, and is not learned from.
const CALM_RISE: f64 = 0.3;
/// A calm round this far below it means that the service has become faster.
const CALM_DROP: f64 = 0.2;
/// Calm rounds are averaged over this many, so that a queue that grows slowly cannot become normal.
const CALM_MEMORY: f64 = 50.0;
/// How far a service's own latency is expected to wander between two dips.
const WANDER: f64 = 0.08;
/// A baseline from fewer samples may come from a cold start that was already overloaded.
const FIRM_SAMPLES: f64 = 100.0;

/// The service's latency when nothing queues in it.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Baseline {
    pub latency: f64,
    /// The weight behind it.
    pub samples: f64,
}

impl Baseline {
    /// Below any latency, so that a descent goes on until it finds the floor.
    pub const UNKNOWN: Self = Self {
        latency: SHORTEST,
        samples: 0.0,
    };

    pub fn of(reading: &Reading) -> Self {
        Self {
            latency: reading.latency,
            samples: reading.samples,
        }
    }

    pub fn is_known(&self) -> bool {
        self.samples > 0.0
    }

    pub fn forget_unless_firm(&mut self) {
        if self.samples < FIRM_SAMPLES {
            *self = Self::UNKNOWN;
        }
    }

    /// How far above it a reading is.
    pub fn excess(&self, reading: &Reading) -> f64 {
        reading.latency - self.latency
    }

    /// Returns the weight that the reading got, unless it was too slow to be calm.
    pub fn learn_from_calm(&mut self, reading: &Reading) -> Option<f64> {
        let excess = self.excess(reading);
        let error = reading.error().hypot(self.error(reading));
        if excess >= CALM_RISE + 2.0 * error {
            return None;
        }
        if excess < -CALM_DROP - 3.0 * error {
            self.samples = 0.0;
        }
        self.samples = (self.samples + reading.samples).min(CALM_MEMORY * reading.samples);
        let weight = reading.samples / self.samples;
        self.latency += weight * excess.min(2.0 * error);
        Some(weight)
    }

    /// Weighs the reading and the baseline by their precision, as a Kalman filter does.
    pub fn learn_from_dip(&mut self, reading: &Reading) {
        let variance = WANDER.powi(2) + self.error(reading).powi(2);
        let weight = variance / (variance + reading.error().powi(2));
        self.latency += weight * self.excess(reading);
        self.samples = reading.samples / weight;
    }

    /// Its standard error, if latencies are spread as in `reading`.
    pub fn error(&self, reading: &Reading) -> f64 {
        reading.spread / self.samples.max(1.0).sqrt()
    }
}
