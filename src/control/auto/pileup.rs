//! Tells an overloaded cold start from a slow one, long before most requests have ended.
//!
//! In both, more and more are in flight. But only in an overloaded service do the quickest answers
//! get slower. Time is cut into ever longer spans, and the same share of each span's arrivals is
//! compared with the first's.

use bytemuck::{Pod, Zeroable};

use super::latencies::Latencies;
use crate::control::{Sample, Tick};
use crate::time::as_seconds;

/// A span lasts this share of the pool's age, and for so many answers, had or expected.
const SPAN: (f64, f64) = (0.24, 15.0);
/// The share of the first span's answers that are compared. The rest were cut short by its end.
const QUICKEST: f64 = 0.65;
/// Their latency has risen if it is this much higher, and so many deviations more.
const RISE: f64 = 0.41;
const DEVIATIONS: f64 = 1.8;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Pileup {
    span: Span,
    /// The share of arrivals that is compared; 0 during the first span.
    share: f64,
    /// The log latency of the slowest of them in the first span.
    quickest: f64,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct Span {
    seconds: f64,
    arrived: f64,
    answered: f64,
    latencies: Latencies,
}

impl Pileup {
    pub fn answer(&mut self, sample: &Sample) {
        self.span.answered += 1.0;
        self.span.latencies.record(as_seconds(sample.held));
    }

    /// Once the service is seen to be overloaded, gives the least number that it works on at once.
    pub fn pass(&mut self, tick: &Tick, age: f64) -> Option<f64> {
        let span = &mut self.span;
        if span.answered == 0.0 && self.share == 0.0 {
            return None;
        }
        span.seconds += as_seconds(tick.elapsed);
        span.arrived += f64::from(tick.arrived);
        let expected = self.share * span.arrived;
        if span.seconds < SPAN.0 * age
            || span.answered.max(expected) < SPAN.1
            || span.arrived == 0.0
        {
            return None;
        }
        let span = std::mem::replace(span, Span::zeroed());
        if self.share == 0.0 {
            self.share = (QUICKEST * span.answered / span.arrived).min(0.5);
            self.quickest = span.latencies.fastest(self.share * span.arrived).highest;
            return None;
        }
        let has_risen = || {
            let quickest = span.latencies.fastest(expected.min(span.answered));
            quickest.highest > self.quickest + RISE + DEVIATIONS * quickest.deviation
        };
        let has_dried_up = span.answered < QUICKEST * expected;
        let is_behind = span.answered < 0.8 * span.arrived;
        (has_dried_up || (is_behind && has_risen()))
            .then(|| span.answered / span.seconds * self.quickest.exp())
    }
}
