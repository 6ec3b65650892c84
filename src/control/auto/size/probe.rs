//! A limit that stands still teaches nothing, so some intervals try a higher or a lower one.
//!
//! One proxy's probe hardly moves the latency of a service that others share. So an interval lasts
//! a power of two of microseconds on the wall clock, and so does a cycle of them, which has one
//! probe up and then one down. Proxies then probe together without a word between them.

use bytemuck::{Pod, Zeroable};

use crate::control::{Parameters, Tick};
use crate::time::{MILLISECOND, Micros, SECOND, as_seconds};

/// Several times what the ticks and clocks of different proxies differ by.
const SHORTEST_INTERVAL: Micros = 140 * MILLISECOND;
/// The most intervals in a cycle.
const LONGEST_CYCLE: u64 = 8;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Probe {
    ends_at: Micros,
    /// The number in flight that it aims at.
    target: f64,
    /// The log of the limit that it varies, and of the factor on it that is this proxy's own.
    centre: f64,
    private: f64,
    /// How far those two moved from the interval before.
    centre_step: f64,
    private_step: f64,
    /// In slot-seconds: how far the slots given have fallen short of the target.
    debt: f64,
}

impl Probe {
    /// What is left of the interval that the wall clock is in. `latency` is the mean, in seconds, and
    /// `age` the number of intervals so far. A `check` of the proof takes its place.
    pub fn next(
        &self,
        limit: f64,
        latency: f64,
        age: u32,
        tick: &Tick,
        check: impl FnOnce(u64) -> Option<f64>,
    ) -> Self {
        let p = tick.parameters;
        let length =
            ((p.interval_latencies * latency * SECOND as f64) as Micros).max(SHORTEST_INTERVAL);
        let length = length.checked_next_power_of_two().unwrap_or(length);
        // A short rest of an interval is joined to the next.
        let number = tick.wall.saturating_add(length / 3) / length;
        let left = number
            .saturating_add(1)
            .saturating_mul(length)
            .saturating_sub(tick.wall);

        let maturity = f64::from(age) / p.probe_backoff;
        let cycle = (2_u64 << (1.0 + maturity).log2().min(8.0) as u32).min(LONGEST_CYCLE);
        let amplitude = p.amplitude * (1.0 + (p.first_amplitude - 1.0) * (-maturity).exp());
        let check = check(number);
        let left = if check.is_some() {
            ((p.check_latencies * latency * SECOND as f64) as Micros).max(SHORTEST_INTERVAL)
        } else {
            left
        };
        let common = match (check, number % cycle) {
            (Some(factor), _) => factor.ln(),
            (None, 0) => amplitude,
            (None, 1) => -amplitude,
            _ => 0.0,
        };
        let is_up = fastrand::Rng::with_seed(tick.now).bool();
        let private = f64::from(common >= 0.0 && is_up) * p.private_amplitude;
        let centre = limit.ln();
        Self {
            ends_at: tick.now.saturating_add(left),
            target: (centre + common + private).exp().max(1.0),
            centre,
            private,
            centre_step: f64::from(self.ends_at > 0) * (centre - self.centre),
            private_step: private - self.private,
            debt: self.debt,
        }
    }

    pub fn lead(p: &Parameters, latency: f64) -> Micros {
        (p.probe_lead * latency * SECOND as f64) as Micros
    }

    pub fn is_over(&self, now: Micros) -> bool {
        now >= self.ends_at
    }

    /// The part of the move from the interval before that other proxies would not have made too.
    pub fn lone_step(&self, p: &Parameters) -> f64 {
        p.lone_share * self.centre_step + p.private_share * self.private_step
    }

    /// The target in whole slots. Where many proxies have two or three each, a slot is too coarse a
    /// step, so the last one is given for a part of the time.
    pub fn slots(&mut self, latency: f64, tick: &Tick) -> f64 {
        let (fewer, more) = (self.target.floor(), self.target.ceil());
        let in_flight = f64::from(tick.in_flight).max(fewer).min(more);
        let debt = self.debt + (self.target - in_flight) * as_seconds(tick.elapsed);
        self.debt = debt.min(latency / 2.0).max(-latency / 2.0);
        if self.debt > 0.0 { more } else { fewer }
    }
}
