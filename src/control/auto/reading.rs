use bytemuck::{Pod, Zeroable};

/// The spread is a mean over about this many samples.
const SPREAD_SAMPLES: f64 = 60.0;
/// The least reach, and what each deviation adds.
const REACH: (f64, f64) = (0.13, 0.83);
/// Few samples tend to hide the tail, so this much variance is added, over their number.
const UNSEEN_VARIANCE: f64 = 1.64;
/// The limit was binding for less than this share of a round whose demand was met.
const RARELY_BINDING: f64 = 0.27;

/// What a round found.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Reading {
    /// The log of how many were in flight when its requests started.
    pub level: f64,
    /// The log of their typical time in a slot, in seconds.
    pub latency: f64,
    /// The standard deviation of that log, pooled with earlier rounds, and the log of its own.
    pub spread: f64,
    pub log_own_spread: f64,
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
    /// The part of that which is not usual, nor chance.
    pub extra_loss: f64,
    pub seconds: f64,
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

    /// How many were in flight when its requests started.
    pub fn crowd(&self) -> f64 {
        self.level.exp()
    }

    /// How many timed out or were given up.
    pub fn losses(&self) -> f64 {
        self.lost * self.throughput * self.seconds
    }

    pub fn met_demand(&self) -> bool {
        self.binding < RARELY_BINDING
    }

    /// How many samples bring the error down to `error`.
    pub fn samples_for(&self, error: f64) -> f64 {
        (self.spread / error).powi(2)
    }
}

/// The spread of latencies over recent rounds. A small round's own can be far too narrow, or far
/// too wide if it happens to have a few slow requests, so the mean is of their logs.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Spread {
    log: f64,
    samples: f64,
}

impl Spread {
    /// Takes in a round's own spread, and gives it the pooled one.
    pub fn pool(&mut self, reading: Reading) -> Reading {
        self.samples = self.samples.min(SPREAD_SAMPLES) + reading.samples;
        self.log += (reading.log_own_spread - self.log) * reading.samples / self.samples;
        let spread = ((2.0 * self.log).exp() + UNSEEN_VARIANCE / self.samples).sqrt();
        Reading { spread, ..reading }
    }

    /// How far over the median a latency can be, and still be of the ordinary kind.
    pub fn reach(&self) -> f64 {
        REACH.0 + REACH.1 * self.log.exp()
    }
}
