//! What the cohorts of a test show.

use super::super::sample::{Cohort, EndpointSet, Samples};
use super::rank::Comparison;
use crate::control::{Measurement, Tick};

/// The endpoints whose latest answers were slow, unless their requests in the cohort are not.
///
/// A dear endpoint gives too few answers to show that in time, and may fill the service by itself.
/// So one that is surging is taken in with them, unless it is `exempt`.
pub fn suspects(samples: &Samples, exempt: EndpointSet, tick: &Tick) -> EndpointSet {
    let (p, endpoints) = (tick.parameters, &samples.endpoints);
    let slow = endpoints.those(|index, it| {
        it.slowdown_evidence >= p.suspect_evidence && {
            let (quick, slow) = samples.cohort.split(index, it.slow_from(p), tick.now);
            quick <= p.quick_share * (quick + slow)
        }
    });
    let medians = endpoints.among(slow).map(|(_, it)| it.calm_median());
    let dear_from = p.dear_factor * medians.fold(f64::INFINITY, f64::min);
    let is_firm = samples.baseline.is_firm(p);
    let dear = endpoints.those(|_, it| is_firm && it.is_surging(p) && it.calm_median() > dear_from);
    slow.with(dear.without(exempt))
}

/// Whether even their quick requests are, by more than a busy Envoy adds to them.
pub fn are_slower_than_calm(samples: &Samples, suspects: EndpointSet, tick: &Tick) -> bool {
    let (p, cohort) = (tick.parameters, &samples.cohort);
    let traffic = &cohort.traffic;
    let own_delay = p.proxy_delay_factor * traffic.per_second(traffic.proxy_delay_seconds);
    let (mut quick, mut slow) = (0.0, 0.0);
    for (index, endpoint) in samples.endpoints.among(suspects) {
        let counts = cohort.split(index, endpoint.slow_from(p) + own_delay, tick.now);
        (quick, slow) = (quick + counts.0, slow + counts.1);
    }
    slow >= p.least_slow && quick < p.quick_share * (quick + slow)
}

/// Whether the step has had its time, scaled by `factor`. Silence says nothing, so a step outlasts it.
pub fn is_overdue(samples: &Samples, endpoints: EndpointSet, factor: f64, tick: &Tick) -> bool {
    let (p, cohort) = (tick.parameters, &samples.cohort);
    let latencies = cohort.latencies(endpoints, tick.now);
    let members = samples.endpoints.among(endpoints);
    let slowest = members.map(|(_, it)| it.recent_latency() * it.bounded_skew());
    let recent = slowest
        .fold(0.0, f64::max)
        .min(samples.baseline.recent_latency());
    let latency = latencies.quantile(latencies.known() / 2.0).max(recent);
    cohort.traffic.answered > 0.0
        && cohort.age(tick.now) > factor * (p.step_latencies * latency).max(p.least_wait)
}

/// Whether one had so many more in flight that their latencies are worth comparing.
pub fn have_contrast(more: &Cohort, fewer: &Cohort, tick: &Tick) -> bool {
    (more.in_flight() / fewer.in_flight()).ln() >= tick.parameters.least_contrast
}

/// The evidence that the latency of these endpoints follows the number in flight.
pub fn evidence(more: &Cohort, fewer: &Cohort, endpoints: EndpointSet, tick: &Tick) -> f64 {
    if !have_contrast(more, fewer, tick) {
        return 0.0;
    }
    let p = tick.parameters;
    let factor = (more.in_flight() / fewer.in_flight()).powf(p.full_elasticity);
    let mut comparison = Comparison::new(p.compared_share);
    for index in endpoints.iter() {
        let [more, fewer] = [more, fewer].map(|cohort| {
            let observations = cohort.observations(tick.now);
            Vec::from_iter(observations.filter(|it| it.endpoint == index))
        });
        comparison.add(&more, &fewer, factor);
    }
    comparison.evidence()
}

/// The latency of their quick requests.
pub fn measure(cohort: &Cohort, endpoints: EndpointSet, tick: &Tick) -> Measurement {
    let latencies = cohort.latencies(endpoints, tick.now);
    Measurement::new(
        cohort.in_flight(),
        latencies.quantile(tick.parameters.quick_share),
    )
}
