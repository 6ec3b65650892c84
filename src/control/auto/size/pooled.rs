//! Figures that one round is too short for, pooled over the last few.

use bytemuck::{Pod, Zeroable};

use super::super::sample::{Reading, Traffic};
use crate::control::Parameters;

/// They are means over about this many answers.
const ANSWERS: f64 = 100.0;
/// Few answers tend to hide the tail, so this much variance is added, over their number.
const UNSEEN_VARIANCE: f64 = 1.6;
/// The tail decides the mean latency, so that is pooled over this many times as many.
const MEAN_FACTOR: f64 = 3.3;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Pooled {
    /// The mean latency in seconds, and the same for a round whose log latency is 0.
    pub latency: f64,
    pub unit_latency: f64,
    /// The standard deviation of log latencies.
    pub deviation: f64,
    /// Arrivals a second; 0 before the first round.
    pub demand: f64,
    pub answers: f64,
}

impl Pooled {
    /// The traffic of a round that `is_steady` is like its cohort. After a large step it is not.
    pub fn learn(&mut self, reading: &Reading, traffic: &Traffic, is_steady: bool) {
        self.answers = self.answers.min(ANSWERS) + reading.answers;
        let (weight, typical) = (reading.answers / self.answers, reading.log_latency.exp());
        self.deviation += weight * (reading.deviation - self.deviation);
        if is_steady {
            let mean = traffic.slot_seconds / (traffic.answered + traffic.lost).max(1.0);
            self.unit_latency += weight / MEAN_FACTOR * (mean / typical - self.unit_latency);
            self.latency = self.latency.midpoint(self.unit_latency * typical);
        } else {
            self.latency = self.unit_latency * typical;
        }
        let weight = if self.demand > 0.0 { weight } else { 1.0 };
        self.demand += weight * (traffic.per_second(traffic.arrived) - self.demand);
    }

    /// The standard error of a round's log latency.
    pub fn error(&self, p: &Parameters, reading: &Reading) -> f64 {
        let variance = self.deviation.powi(2) + UNSEEN_VARIANCE / self.answers;
        (p.error_factor * (variance / reading.answers).sqrt()).hypot(p.least_error)
    }

    /// How many answers a round needs while the limit takes large steps.
    pub fn seek_answers(&self, p: &Parameters, limit: f64) -> f64 {
        let precise = (self.deviation / p.seek_error).powi(2);
        let fewest = p.seek_answers.min(2.0 + 2.0 * limit);
        precise
            .min(p.seek_turnovers * limit)
            .min(ANSWERS / 2.0)
            .max(fewest)
    }
}
