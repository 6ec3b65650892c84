//! Does a test hold up the very requests that it waits for?
//!
//! A service that calls itself keeps an outer request's slot until the inner one is answered. With no
//! trace header the two look alike, so a limit can fill with outer requests whose inner ones wait.

use bytemuck::{Pod, Zeroable};

use super::super::sample::{Cohort, Samples};
use crate::control::Tick;
use crate::time::{Micros, as_seconds};

/// Poisson deviations by which arrivals must fall.
const CLEAR_FALL: f64 = 2.0;

/// The first sign: nothing has ended for `silence` seconds, and fewer arrive than `before`, since
/// the inner calls have stopped too. A service that is only slow leaves the arrivals as they were.
pub fn is_stuck(samples: &Samples, before: &Cohort, silence: f64, tick: &Tick) -> bool {
    let (p, baseline) = (tick.parameters, &samples.baseline);
    let (now, before, calm_rate) = (
        &samples.cohort.traffic,
        &before.traffic,
        baseline.calm_rate(),
    );
    let rate = |count| match count > 0.0 {
        true => before.per_second(count),
        false => calm_rate,
    };
    let by_chance = (p.stuck_answers / rate(before.answered).min(calm_rate))
        .max(baseline.recent_latency())
        .max(samples.blocked_for(p, samples.endpoints.in_use()))
        .max(p.least_step);
    let expected = rate(before.arrived) * now.seconds;
    // The rate before is an estimate too.
    let variance = match before.arrived > 0.0 {
        true => expected * (1.0 + expected / before.arrived),
        false => expected,
    };
    silence.min(now.seconds) > by_chance && expected - now.arrived > CLEAR_FALL * variance.sqrt()
}

/// The later sign, for one step of a test: waiters go past the limit while its slots hardly turn over.
/// If some of them are answered quickly, the service is not blocked by work.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Overflow {
    /// 1 if more were in flight at the last tick than the limit.
    was_over: u64,
    /// When a waiter first went past the limit of this step; 0 until then.
    began_at: Micros,
}

impl Overflow {
    /// `is_time_up` says whether a waiter's hold may be over. Reports lag, so starts beside an excess
    /// can also be from before a cut.
    pub fn step(&mut self, limit: f64, is_time_up: impl FnOnce() -> bool, tick: &Tick) {
        let is_over = f64::from(tick.in_flight) > limit.round() + 1.0;
        let was_over = std::mem::replace(&mut self.was_over, is_over.into()) != 0;
        if is_over && was_over && tick.forwarded > 0 && self.began_at == 0 && is_time_up() {
            self.began_at = tick.now.saturating_sub(tick.elapsed);
        }
    }

    pub fn restart(&mut self) {
        self.began_at = 0;
    }

    /// So many `slots` are taken by requests that the limit let in.
    pub fn shows_deadlock(&self, samples: &Samples, slots: f64, tick: &Tick) -> bool {
        let (traffic, wait) = (&samples.cohort.traffic, as_seconds(tick.longest_wait));
        let turnovers = traffic.per_second(traffic.answered) * wait / slots;
        // No slot turns over in less than a latency, which is all that a stream is held for at first.
        (1..=samples.stall.quick_start).contains(&self.began_at)
            && wait > samples.baseline.calm_latency()
            && traffic.seconds >= wait / 2.0
            && turnovers < tick.parameters.least_turnovers
    }
}
