//! Additive increase and multiplicative decrease, around a latency that the operator chose.

use bytemuck::{Pod, Zeroable};

use super::{Bounds, Ending, Reason, Sample, Tick};
use crate::time::{Micros, SECOND};

const START: f64 = 20.0;
/// The limit's factor for trouble: more of it the further latency is over its target.
const MILDEST_CUT: f64 = 0.9;
const DEEPEST_CUT: f64 = 0.5;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Aimd {
    /// 0 until the first step.
    limit: f64,
    /// Requests that started earlier met a limit that has been cut since, and do not count.
    cut_at: Micros,
    round: Round,
}

/// About one latency of traffic, since a change of the limit shows no sooner.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct Round {
    age: Micros,
    latency_sum: Micros,
    samples: u64,
    /// Timeouts, and the service's own refusals.
    pushbacks: u32,
    most_in_flight: u32,
}

impl Aimd {
    pub fn absorb(&mut self, sample: &Sample) {
        // A quick failure must not pass for a quick answer.
        if sample.start.at < self.cut_at || sample.ending == Ending::Failed {
            return;
        }
        let is_pushback = matches!(sample.ending, Ending::Overloaded | Ending::TimedOut);
        let round = &mut self.round;
        round.latency_sum = round.latency_sum.saturating_add(sample.latency);
        round.samples = round.samples.saturating_add(1);
        round.pushbacks = round.pushbacks.saturating_add(is_pushback.into());
    }

    pub fn step(&mut self, bounds: Bounds, target: Micros, tick: &Tick) -> u32 {
        if self.limit == 0.0 {
            self.limit = bounds.confine(START);
        }
        let round = &mut self.round;
        round.most_in_flight = round.most_in_flight.max(tick.in_flight);
        if tick.in_flight > 0 || round.samples > 0 {
            round.age = round.age.saturating_add(tick.elapsed.min(SECOND));
        }
        match round.latency_sum.checked_div(round.samples) {
            Some(latency) if round.age >= latency => self.adjust(latency, target, tick),
            None if tick.is_binding && round.age >= target.saturating_mul(4).max(2 * SECOND) => {
                self.cut(DEEPEST_CUT, tick.now);
            }
            _ => {}
        }
        self.limit = bounds.confine(self.limit);
        self.limit as u32
    }

    pub fn reason(&self) -> Reason {
        match self.is_at_capacity() {
            true => Reason::OverTarget,
            false => Reason::Ramping,
        }
    }

    /// Until its first cut, the limit is only on its way up.
    fn is_at_capacity(&self) -> bool {
        self.cut_at > 0
    }

    fn adjust(&mut self, latency: Micros, target: Micros, tick: &Tick) {
        if latency > target || self.round.pushbacks > 0 {
            let factor = target as f64 / latency.max(1) as f64;
            return self.cut(factor.clamp(DEEPEST_CUT, MILDEST_CUT), tick.now);
        }
        if tick.is_binding && !self.is_at_capacity() {
            // Slow start, as in TCP: one at a time would take minutes to reach a large service.
            self.limit *= 2.0;
        } else if tick.is_binding || f64::from(self.round.most_in_flight) >= self.limit / 2.0 {
            // One for each latency, of which a fast service has several in a round.
            self.limit += (self.round.age / latency.max(1)).clamp(1, 4) as f64;
        }
        self.round = Round::zeroed();
    }

    fn cut(&mut self, factor: f64, now: Micros) {
        self.limit *= factor;
        self.cut_at = now;
        self.round = Round::zeroed();
    }
}
