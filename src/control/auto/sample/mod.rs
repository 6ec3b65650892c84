//! What did like requests experience? Nothing here judges whether the service is full.

mod baseline;
mod cohort;
mod distribution;
mod endpoints;
mod reading;
mod stall;

use bytemuck::{Pod, Zeroable};

pub use baseline::Baseline;
pub use cohort::{Cohort, Observation, Traffic};
pub use distribution::Distribution;
pub use endpoints::{ENDPOINTS, Endpoint, EndpointSet, Endpoints};
pub use reading::Reading;
use stall::Stall;

use crate::control::{Ending, Parameters, Report, Tick};
use crate::time::as_seconds;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Samples {
    pub baseline: Baseline,
    pub endpoints: Endpoints,
    /// 1 while the pool is not calm, so that the baseline learns nothing.
    is_strained: u32,
    /// 1 while no limit binds. Bursts are then part of the usual number in flight, strain or not.
    is_open: u32,
    pub stall: Stall,
    /// The requests under the present limit. It is empty in the calm.
    pub cohort: Cohort,
}

impl Samples {
    /// A new endpoint gets one of the `free` places in the table, if that is idle. The requests of
    /// `skipped` ones stay out of the cohort.
    pub fn absorb(
        &mut self,
        p: &Parameters,
        report: &Report,
        free: EndpointSet,
        skipped: EndpointSet,
    ) {
        for start in &report.starts {
            let endpoint = self.endpoints.visit(start.label.endpoint, start.at, free);
            if let Some(endpoint) = self.endpoints.get_mut(endpoint) {
                endpoint.start(start.at);
            }
            self.stall.start(p, start.at);
            if self.is_strained != 0 && !skipped.contains(endpoint) {
                self.cohort.start(start, endpoint);
            }
        }
        for stream in &report.streams {
            let index = self
                .endpoints
                .visit(stream.start.label.endpoint, report.at, free);
            if let Some(endpoint) = self.endpoints.get_mut(index).filter(|_| index > 0) {
                endpoint.learn(stream, self.is_strained == 0);
            }
        }
        for sample in &report.samples {
            self.cohort.end(sample);
            let index = self.endpoints.find(sample.start.label.endpoint);
            let Some(endpoint) = self.endpoints.get_mut(index) else {
                continue;
            };
            let long_poll = p.long_poll_latencies * self.baseline.recent_latency();
            let is_work = !(sample.is_long_running && as_seconds(sample.held) > long_poll);
            endpoint.end(p, sample);
            if sample.ending != Ending::Served {
                if self.is_strained == 0 && sample.ending.is_lost() && !sample.is_long_running {
                    self.baseline.learn_slot_time(p, sample);
                }
                continue;
            }
            self.stall.answer(p, endpoint, sample);
            // A surge has room lent to it, and must not teach the baseline the queue that it makes.
            let is_usual = endpoint.slowdown_evidence < p.cautious_evidence;
            let is_calm = self.is_strained == 0 && is_usual;
            let mut is_kept = false;
            if is_work {
                self.baseline.note(p, sample);
                is_kept = is_calm && self.baseline.learn(p, sample, index);
                if !is_calm && self.is_open != 0 {
                    match is_usual {
                        true => self.baseline.learn_slot_time(p, sample),
                        false => self.baseline.count_slow(),
                    }
                }
            }
            if is_calm || endpoint.is_young(p) {
                endpoint.learn(sample, is_kept);
            }
        }
    }

    /// `is_calm` says whether what happens until the next step is to become the baseline. Without
    /// `is_open`, only the lulls of bursty traffic would, and the usual number in flight would dwindle.
    pub fn step(&mut self, tick: &Tick, is_open: bool, is_calm: bool) {
        self.baseline.step(tick, self.is_open != 0);
        self.is_open = (is_calm || is_open).into();
        for endpoint in self.endpoints.among_mut(EndpointSet::ALL) {
            endpoint.step(as_seconds(tick.elapsed), self.is_strained == 0);
        }
        if self.is_strained == 0 || is_calm {
            self.cohort.restart(tick, 0);
        } else {
            self.cohort.step(tick);
        }
        self.is_strained = (!is_calm).into();
    }

    /// The seconds for which a few of these endpoints' dearest requests can hold all workers of a small service.
    pub fn blocked_for(&self, p: &Parameters, endpoints: EndpointSet) -> f64 {
        let medians = self
            .endpoints
            .among(endpoints)
            .map(|(_, it)| it.calm_median());
        p.blocking_requests * medians.fold(0.0, f64::max) / self.baseline.usual_in_flight().max(1.0)
    }

    pub fn is_strained(&self) -> bool {
        self.is_strained != 0
    }

    /// A test has found the service healthy as it is now. If that took a cut, the endpoints that
    /// were slower are so for another reason than load.
    pub fn accept(&mut self, tick: &Tick, has_cut: bool) {
        let (p, traffic) = (tick.parameters, &self.cohort.traffic);
        self.baseline
            .accept(p, tick.demand().into(), traffic.per_second(traffic.arrived));
        let slower = self
            .endpoints
            .those(|_, it| has_cut && it.slowdown_evidence >= p.suspect_evidence);
        self.endpoints
            .among_mut(slower)
            .for_each(Endpoint::forget_calm);
    }
}
