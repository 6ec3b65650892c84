//! One measurement of the service, at one limit.

use bytemuck::{Pod, Zeroable};

use crate::control::{Ending, Sample, Tick};
use crate::time::{MILLISECOND, Micros, as_seconds};

/// A round opens once requests that started in it outnumber older ones, among those ending, by this.
const LEAD_TO_OPEN: f64 = 3.0;
/// A request that was given up would have taken longer. It counts as this many times its age.
const LOSS_PENALTY: f64 = 2.0;
/// The variance of log latency that a round assumes, with the weight of a few samples.
const PRIOR_VARIANCE: f64 = 0.4;
const PRIOR_SAMPLES: f64 = 3.0;

/// What a round found. Logarithms are natural, so a difference of 0.1 is about 10%.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Reading {
    /// The log of the number in flight.
    pub level: f64,
    /// The mean log of seconds in a slot. Unlike the plain mean, a few slow requests hardly move it.
    pub latency: f64,
    /// The standard deviation of the same.
    pub spread: f64,
    pub samples: f64,
    /// The plain mean, in seconds.
    pub mean: f64,
    pub seconds: f64,
    /// Arrivals a second.
    pub demand: f64,
    /// The share of the time for which the limit was binding.
    pub binding: f64,
}

impl Reading {
    /// The standard error of `latency`.
    pub fn error(&self) -> f64 {
        self.spread / self.samples.sqrt()
    }

    pub fn throughput(&self) -> f64 {
        self.samples / self.seconds
    }

    /// Whether it is clear on which side of `threshold` the latency lies, or no use waiting longer.
    pub fn decides(&self, threshold: f64) -> bool {
        let is_clear =
            (self.latency - threshold).abs() > 2.5 * self.error() && self.samples >= 12.0;
        let is_overdue = self.seconds > (6.0 * self.latency.exp()).max(0.5) && self.samples >= 8.0;
        is_clear || is_overdue || self.error() < 0.03
    }
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Round {
    /// When the limit changed.
    since: Micros,
    lead: f64,
    /// For how long requests have been kept waiting while none ended.
    silence: Micros,
    sums: Sums,
}

/// Since the round opened. Times are in seconds.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct Sums {
    seconds: f64,
    binding_seconds: f64,
    slot_seconds: f64,
    arrived: f64,
    samples: f64,
    /// The samples that timed out or were abandoned.
    lost: f64,
    /// Errors are no samples: they are often quick, and would pass for a service with room.
    failed: f64,
    held: f64,
    log: f64,
    log_squared: f64,
}

impl Round {
    /// Waits for a new limit to show in the requests that end.
    pub fn after_change(now: Micros) -> Self {
        Self {
            since: now,
            ..Self::zeroed()
        }
    }

    /// Measures afresh at the same limit.
    pub fn again(&mut self) {
        self.sums = Sums::zeroed();
    }

    pub fn absorb(&mut self, sample: &Sample) {
        self.silence = 0;
        if !self.is_open() {
            let vote = if sample.started_at >= self.since {
                1.0
            } else {
                -1.0
            };
            self.lead = (self.lead + vote).max(0.0);
            return;
        }
        let sums = &mut self.sums;
        let mut held = as_seconds(sample.held);
        match sample.ending {
            Ending::Failed | Ending::Overloaded => return sums.failed += 1.0,
            Ending::TimedOut | Ending::Abandoned => {
                sums.lost += 1.0;
                held *= LOSS_PENALTY;
            }
            _ => {}
        }
        let log = held.ln();
        sums.samples += 1.0;
        sums.held += held;
        sums.log += log;
        sums.log_squared += log * log;
    }

    pub fn pass(&mut self, tick: &Tick) {
        // A pool in use is stepped more often, so any more than this was idle time.
        let busy = tick.elapsed.min(400 * MILLISECOND);
        self.silence = if tick.is_binding {
            self.silence.saturating_add(busy)
        } else {
            0
        };
        if self.is_open() {
            let (sums, seconds) = (&mut self.sums, as_seconds(busy));
            sums.seconds += seconds;
            sums.binding_seconds += if tick.is_binding { seconds } else { 0.0 };
            sums.slot_seconds += seconds * f64::from(tick.in_flight);
            sums.arrived += f64::from(tick.arrived);
        }
    }

    pub fn silent_seconds(&self) -> f64 {
        as_seconds(self.silence)
    }

    /// Whether the service is too slow for nearly all of its clients, or fails all that it is
    /// sent while more wait. Latency is then cut short, and says nothing.
    pub fn is_futile(&self) -> bool {
        let sums = &self.sums;
        let is_too_slow = sums.lost >= 4.0 && sums.lost >= 0.75 * sums.samples;
        let is_failing = sums.failed >= 32.0 * (sums.samples + 1.0)
            && sums.binding_seconds > (sums.seconds / 2.0).max(0.25);
        is_too_slow || is_failing
    }

    /// There is none until the round has lasted for half a typical latency.
    pub fn reading(&self, limit: f64) -> Option<Reading> {
        let sums = &self.sums;
        let latency = sums.log / sums.samples;
        if sums.samples < 4.0 || sums.seconds < (latency.exp() / 2.0).max(0.03) {
            return None;
        }
        let squares = (sums.log_squared - sums.log * latency).max(0.0);
        let variance = (squares + PRIOR_VARIANCE * PRIOR_SAMPLES) / (sums.samples + PRIOR_SAMPLES);
        Some(Reading {
            level: (sums.slot_seconds / sums.seconds).min(limit).max(1.0).ln(),
            latency,
            spread: variance.sqrt(),
            samples: sums.samples,
            mean: sums.held / sums.samples,
            seconds: sums.seconds,
            demand: sums.arrived / sums.seconds,
            binding: sums.binding_seconds / sums.seconds,
        })
    }

    fn is_open(&self) -> bool {
        self.lead >= LEAD_TO_OPEN || self.since == 0
    }
}
