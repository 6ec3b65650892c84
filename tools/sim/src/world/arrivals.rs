//! When a load's requests arrive, whatever becomes of them.

use fastrand::Rng;
use spillway::time::Micros;

use crate::random::exponential;
use crate::scenario::{Rate, Seconds, micros};

pub struct Arrivals {
    rng: Rng,
    /// The last arrival, and the index of the next rate to take effect.
    clock: Seconds,
    next_rate: usize,
    /// What is left of a burst, and when it comes again.
    burst: u32,
    next_burst: Seconds,
}

impl Arrivals {
    pub fn new(rng: Rng) -> Self {
        Self {
            rng,
            clock: 0.0,
            next_rate: 0,
            burst: 0,
            next_burst: Seconds::INFINITY,
        }
    }

    /// `None` when there are no more before `end`.
    pub fn next(&mut self, rates: &[Rate], end: Seconds) -> Option<Micros> {
        while self.burst == 0 {
            let (past, future) = rates.split_at(self.next_rate);
            let (rate, next) = (past.last().copied().unwrap_or_default(), future.first());
            let change = next.map_or(Seconds::INFINITY, |next| next.at);
            let peak = rate.per_second.max(rate.towards(next, change.min(end)));
            let candidate = self.clock + exponential(&mut self.rng) / peak;
            self.clock = candidate.min(change).min(self.next_burst);
            if self.clock >= end {
                return None;
            }
            if let Some(next) = next.filter(|_| change <= self.clock) {
                self.next_rate += 1;
                self.begin_burst(next);
            } else if self.next_burst <= self.clock {
                self.begin_burst(&rate);
            } else if self.rng.f64() * peak < rate.towards(next, self.clock) {
                // A ramp is its peak rate, thinned.
                return Some(micros(self.clock));
            }
        }
        self.burst -= 1;
        Some(micros(self.clock))
    }

    fn begin_burst(&mut self, rate: &Rate) {
        self.burst = rate.burst;
        self.next_burst = self.clock + rate.every.unwrap_or(Seconds::INFINITY);
    }
}
