use bytemuck::{Pod, Zeroable};

/// Fewer losses than this share are chance.
const NOTABLE_LOSS: f64 = 0.045;
/// The limit was binding for less than this share of a round whose demand was met.
const RARELY_BINDING: f64 = 0.25;

/// What a round found.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Reading {
    /// The log of how many were in flight when its requests started.
    pub level: f64,
    /// The log of their typical time in a slot, in seconds.
    pub latency: f64,
    /// The standard deviation of that log.
    pub spread: f64,
    pub samples: f64,
    /// The mean over the round's time.
    pub in_flight: f64,
    /// Requests that ended, and that arrived, in a second.
    pub throughput: f64,
    pub demand: f64,
    /// The share of the time for which the limit was binding.
    pub binding: f64,
    /// The share of endings that were timeouts, or clients leaving.
    pub lost: f64,
}

impl Reading {
    /// The standard error of `latency`.
    pub fn error(&self) -> f64 {
        self.spread / self.samples.max(1.0).sqrt()
    }

    /// The standard error of the difference between two latencies.
    pub fn error_with(&self, other: &Self) -> f64 {
        self.error().hypot(other.error())
    }

    /// The mean time in a slot, in seconds, if times are lognormal.
    pub fn mean(&self) -> f64 {
        // `latency` lies near the 60th percentile, a quarter of a deviation over the median.
        (self.latency - self.spread / 4.0 + self.spread.powi(2) / 2.0).exp()
    }

    pub fn has_losses(&self) -> bool {
        self.lost > NOTABLE_LOSS
    }

    pub fn met_demand(&self) -> bool {
        self.binding < RARELY_BINDING
    }

    /// How many samples bring the error down to `error`.
    pub fn samples_for(&self, error: f64) -> f64 {
        (self.spread / error).powi(2)
    }
}
