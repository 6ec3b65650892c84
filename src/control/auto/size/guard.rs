//! Bounds on the limit that hold whatever the posterior believes, since its model can be wrong.

use bytemuck::{Pod, Zeroable};

use super::super::sample::{Baseline, Reading, Traffic};
use crate::control::Parameters;

/// A round with this share of its limit in flight has tried that limit.
const TRIED: f64 = 0.9;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Guard {
    /// The number in flight in a long calm, or 0 if there was none.
    usual: f64,
    /// Log latencies: of the calm, the least of late, and the least that the last round's may be.
    calm: f64,
    floor: f64,
    last: f64,
    /// The log of the number in flight in the last round.
    last_level: f64,
    /// 1 while the limit halves each round, for as long as latency follows it down.
    is_descending: u64,
    /// Answers a second in the calm, and in the best round since the last that had as many in flight.
    calm_rate: f64,
    best_throughput: f64,
    best_in_flight: f64,
}

impl Guard {
    pub fn new(p: &Parameters, baseline: &Baseline, calm: &Reading, now: &Reading) -> Self {
        // With no more traffic than usual, the service itself may have become slower.
        let is_unchanged = baseline.is_surging(p) && baseline.is_firm(p);
        Self {
            usual: f64::from(baseline.is_firm(p)) * calm.in_flight,
            calm: calm.log_latency,
            floor: if is_unchanged { calm } else { now }.log_latency,
            last: now.log_latency,
            last_level: now.in_flight.ln(),
            is_descending: 1,
            best_throughput: 0.0,
            best_in_flight: 0.0,
            calm_rate: baseline.calm_rate(),
        }
    }

    pub fn is_descending(&self) -> bool {
        self.is_descending != 0
    }

    pub fn end_descent(&mut self) {
        self.is_descending = 0;
    }

    /// Takes a round and its standard error. Gives the log of its move from the round before.
    pub fn learn(
        &mut self,
        p: &Parameters,
        reading: &Reading,
        error: f64,
        traffic: &Traffic,
    ) -> f64 {
        let step = reading.in_flight.ln() - self.last_level;
        let has_followed = step > -p.least_contrast
            || reading.log_latency - self.last < p.descent_elasticity * step;
        let is_near_calm = reading.log_latency < self.calm + p.descent_margin;
        if !has_followed || is_near_calm || traffic.growth() < 0.0 {
            self.end_descent();
        }
        (self.last, self.last_level) = (reading.log_latency - error, reading.in_flight.ln());
        self.floor = (self.floor + p.floor_rise).min(reading.log_latency + error);
        step
    }

    /// The share of a rise that is allowed. Latency well over its floor says that there is a queue.
    pub fn rise_share(&self, p: &Parameters) -> f64 {
        let excess = self.last - self.floor - p.queue_margin;
        (1.0 - excess / p.queue_range)
            .min(1.0)
            .max(p.least_rise_share)
    }

    /// The least limit in a surge, which does not take away the capacity that the calm had.
    pub fn least_in_surge(&self, p: &Parameters) -> f64 {
        p.surge_floor * self.usual
    }

    /// Whether requests waited although a full limit was as quick as the calm.
    pub fn has_room(
        &self,
        p: &Parameters,
        limit: f64,
        reading: &Reading,
        traffic: &Traffic,
    ) -> bool {
        traffic.lossy_steps == 0.0
            && !traffic.met_demand()
            && reading.log_latency < self.calm + p.calm_margin
            && reading.in_flight > TRIED * limit
    }

    /// The least limit after a round. Noisy latencies can lead it ever lower, so with those a cut is
    /// taken back if answers fell with it to far under the calm's rate.
    pub fn least_after(&mut self, p: &Parameters, reading: &Reading, traffic: &Traffic) -> f64 {
        let (answered, chance) = (traffic.answered, traffic.answered.sqrt());
        let [least, most] = [answered - chance, answered + chance].map(|it| traffic.per_second(it));
        if least > self.best_throughput || reading.in_flight >= self.best_in_flight {
            (self.best_throughput, self.best_in_flight) = (least, reading.in_flight);
        }
        let has_fallen = most < p.fallen_share * self.best_throughput.min(self.calm_rate);
        if !has_fallen || reading.deviation < p.noisy_deviation || traffic.met_demand() {
            return 0.0;
        }
        self.end_descent();
        self.best_in_flight.min(p.test_rise * reading.in_flight)
    }

    /// The highest limit after a round, if its requests were lost to a queue in the service.
    pub fn most_after_losses(
        &self,
        p: &Parameters,
        reading: &Reading,
        traffic: &Traffic,
    ) -> Option<f64> {
        let cut = (p.loss_cut * traffic.lost / traffic.ended).min(p.seek_step / 2.0);
        (traffic.lost > 0.0 && self.last > self.floor + p.queue_margin)
            .then(|| (reading.in_flight * (-cut).exp()).max(1.0))
    }
}
