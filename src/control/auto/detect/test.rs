//! The experiment: like requests must get slower with more in flight, and quicker again with fewer.
//!
//! The limit rises while nothing is slower, is cut when something is, and rises further if the cut
//! did not help. The excess waits meanwhile, and goes on to the service when its time is up.

use bytemuck::{Pod, Zeroable};

use super::super::sample::{Cohort, Endpoint, EndpointSet, Reading, Samples};
use super::Scope;
use super::rank::Comparison;
use crate::control::{Measurement, Parameters, Report, Tick};
use crate::time::{Micros, SECOND};

/// With one slot a service idles between requests, which says little about it.
const FEWEST_SLOTS: f64 = 2.0;
/// A larger skew comes from long polls or cache misses, which no cut needs to outlast.
const MOST_SKEW: f64 = 4.0;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Test {
    limit: f64,
    /// The evidence of the finished steps that the service is full.
    evidence: f64,
    cuts: u32,
    /// 1 while the present step is a cut.
    is_cut: u32,
    /// The requests of the step before.
    previous: Cohort,
}

pub enum Outcome {
    Pending,
    /// Demand is met, and latency does not follow the number in flight.
    Healthy,
    Full {
        more: Measurement,
        fewer: Measurement,
        /// Of the cohort with more in flight.
        reading: Reading,
    },
}

impl Test {
    /// The cohort in progress becomes the first step.
    pub fn start(&mut self, limit: f64) {
        *self = Self {
            limit,
            ..Self::zeroed()
        };
    }

    pub fn limit(&self) -> f64 {
        self.limit
    }

    pub fn is_cut(&self) -> bool {
        self.is_cut != 0
    }

    pub fn has_cut(&self) -> bool {
        self.cuts > 0
    }

    pub fn absorb(&mut self, report: &Report) {
        report
            .samples
            .iter()
            .for_each(|sample| self.previous.end(sample));
    }

    /// For how long a request may be held. It follows the endpoint's quick requests, since its
    /// clients must allow several times their latency, and a step takes about that long.
    pub fn wait(&self, p: &Parameters, endpoint: &Endpoint) -> Micros {
        let skew = endpoint.skew().min(MOST_SKEW).powf(p.wait_skew_power);
        let seconds = (p.wait_latencies * skew * endpoint.recent_latency()).max(p.least_wait);
        (seconds * (1.0 + p.wait_per_evidence * self.evidence) * SECOND as f64) as Micros
    }

    pub fn step(&mut self, samples: &mut Samples, scope: &mut Scope, tick: &Tick) -> Outcome {
        if self.is_cut() {
            self.judge_cut(samples, scope, tick)
        } else {
            self.judge_rise(samples, scope, tick)
        }
    }

    fn judge_rise(&mut self, samples: &mut Samples, scope: &mut Scope, tick: &Tick) -> Outcome {
        let (p, cohort) = (tick.parameters, &samples.cohort);
        let suspects = suspects(p, samples);
        scope.exempt = scope.exempt.without(suspects);
        let judged = if suspects.is_empty() {
            scope.counted()
        } else {
            suspects
        };
        let latencies = cohort.latencies(judged, tick.now);
        let is_measured =
            latencies.answers() >= p.least_answers && latencies.known() >= p.quick_share;
        let is_slower = is_measured && is_slower_than_calm(samples, suspects, tick);
        let evidence = match is_slower {
            true => compare(cohort, &self.previous, suspects, tick),
            false => 0.0,
        };
        if is_slower && (!self.has_cut() || evidence >= p.step_evidence) {
            self.evidence += evidence.clamp(0.0, p.rise_evidence);
            scope.affected = suspects;
            scope.narrow(p, &samples.endpoints, cohort, tick.now);
            self.cuts = self.cuts.saturating_add(1);
            let limit = (p.test_cut * cohort.in_flight()).max(FEWEST_SLOTS);
            return self.next(samples, limit, true, tick);
        }
        let is_overdue = is_overdue(samples, judged, tick);
        let has_room = is_measured && (!is_slower || evidence <= -p.step_evidence);
        if tick.is_binding && (has_room || is_overdue) {
            self.evidence = (self.evidence + evidence.min(0.0)).max(0.0);
            let reached = self
                .limit
                .min(tick.in_flight.into())
                .max(cohort.in_flight());
            let limit = (p.test_rise * reached).max(samples.baseline.headroom(p));
            return self.next(samples, limit, false, tick);
        }
        match is_overdue {
            true => Outcome::Healthy,
            false => Outcome::Pending,
        }
    }

    fn judge_cut(&mut self, samples: &mut Samples, scope: &mut Scope, tick: &Tick) -> Outcome {
        let (p, affected) = (tick.parameters, scope.affected);
        let found = compare(&self.previous, &samples.cohort, affected, tick);
        // A pool that only observes cannot cut, so the rise is all that it has to go by.
        let is_proven = self.evidence + found >= p.proof_evidence || tick.is_observing;
        let latencies = self.previous.latencies(affected, tick.now);
        if is_proven && let Some(reading) = Reading::of(&latencies, self.previous.in_flight()) {
            return Outcome::Full {
                more: measure(&self.previous, affected, tick),
                fewer: measure(&samples.cohort, affected, tick),
                reading,
            };
        }
        if found > -p.step_evidence && !is_overdue(samples, affected, tick) {
            return Outcome::Pending;
        }
        self.evidence = (self.evidence + found).max(0.0);
        let before = self.previous.in_flight();
        self.next(samples, p.test_rise * before, false, tick)
    }

    fn next(&mut self, samples: &mut Samples, limit: f64, is_cut: bool, tick: &Tick) -> Outcome {
        (self.limit, self.is_cut, self.previous) = (limit, is_cut.into(), samples.cohort);
        samples.cohort.restart(tick, 0);
        Outcome::Pending
    }
}

/// The endpoints that are slower than in the calm, if that is clear enough to be worth a cut.
fn suspects(p: &Parameters, samples: &Samples) -> EndpointSet {
    let endpoints = &samples.endpoints;
    let suspects = endpoints.those(|_, it| it.slowdown_evidence >= p.suspect_evidence);
    let evidence = endpoints
        .among(suspects)
        .map(|(_, it)| it.slowdown_evidence);
    match evidence.sum::<f64>() >= p.cut_evidence {
        true => suspects,
        false => EndpointSet::default(),
    }
}

/// Whether even their quick requests are, by more than a busy Envoy adds to them.
fn is_slower_than_calm(samples: &Samples, suspects: EndpointSet, tick: &Tick) -> bool {
    let (p, traffic) = (tick.parameters, &samples.cohort.traffic);
    let own_delay = p.proxy_delay_factor * traffic.per_second(traffic.proxy_delay_seconds);
    samples.endpoints.among(suspects).any(|(index, endpoint)| {
        let latencies = samples.cohort.latencies(EndpointSet::only(index), tick.now);
        latencies.quantile(p.quick_share) > endpoint.slow_from(p) + own_delay
    })
}

/// Whether the step has had time enough. Silence says nothing, so a step outlasts it.
fn is_overdue(samples: &Samples, endpoints: EndpointSet, tick: &Tick) -> bool {
    let (p, cohort) = (tick.parameters, &samples.cohort);
    let latencies = cohort.latencies(endpoints, tick.now);
    let latency = latencies.quantile(latencies.known() / 2.0);
    let latency = latency.max(samples.baseline.recent_latency());
    cohort.traffic.answered > 0.0
        && cohort.age(tick.now) > (p.step_latencies * latency).max(p.least_wait)
}

/// The evidence that the latency of these endpoints follows the number in flight.
fn compare(more: &Cohort, fewer: &Cohort, endpoints: EndpointSet, tick: &Tick) -> f64 {
    let (p, ratio) = (tick.parameters, more.in_flight() / fewer.in_flight());
    if ratio.ln() < p.least_contrast {
        return 0.0;
    }
    let mut comparison = Comparison::default();
    for index in endpoints.iter() {
        let [more, fewer] = [more, fewer].map(|cohort| {
            let observations = cohort.observations(tick.now);
            Vec::from_iter(observations.filter(|it| it.endpoint == index))
        });
        comparison.add(&more, &fewer, ratio.powf(p.full_elasticity));
    }
    comparison.evidence()
}

fn measure(cohort: &Cohort, endpoints: EndpointSet, tick: &Tick) -> Measurement {
    let latencies = cohort.latencies(endpoints, tick.now);
    Measurement {
        in_flight: cohort.in_flight() as f32,
        value: latencies.quantile(tick.parameters.quick_share) as f32,
    }
}
