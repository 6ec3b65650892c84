use super::super::sample::{Distribution, Observation};
use super::*;

#[test]
fn a_request_with_no_answer_counts_as_slower_than_its_age() {
    let seen = [(1.0, true), (1.5, false), (2.0, true), (3.0, false)];
    let latencies = Distribution::of(seen.into_iter().map(|(seconds, is_answer)| Observation {
        start: 0.0,
        seconds,
        is_answer,
        endpoint: 0,
        caller: 0,
    }));
    assert_eq!((latencies.answers(), latencies.known()), (2.0, 0.625));
    assert_eq!(
        [0.2, 0.5, 0.9].map(|it| latencies.quantile(it)),
        [1.0, 2.0, 3.0]
    );
}

#[test]
fn the_baseline_learns_the_calm_and_not_the_overload() {
    let mut rig = Rig::after_calm(0, 1);
    for _ in 0..3_000 {
        rig.play(64.0, QUEUEING);
    }
    let samples = &rig.samples;
    assert!((7.0..9.0).contains(&samples.baseline.usual_in_flight()));
    assert!(samples.baseline.is_surging(&rig.p));
    let (_, endpoint) = samples.endpoints.iter().find(|it| it.1.hash == 1).unwrap();
    assert!((0.085..0.115).contains(&endpoint.calm_median()));
    assert!(endpoint.recent_latency() > 0.25);
}

#[test]
fn a_cohort_has_only_the_requests_that_started_under_its_limit() {
    let mut rig = Rig::after_calm(0, 1);
    for _ in 0..200 {
        rig.play(320.0, QUEUEING);
    }
    rig.with_tick(|samples, tick| samples.cohort.restart(tick, 0));
    for _ in 0..400 {
        rig.play(8.0, QUEUEING);
    }
    let cohort = &rig.samples.cohort;
    assert!(cohort.in_flight() < 9.0);
    assert!(cohort.latencies(EndpointSet::ALL, rig.now).quantile(1.0) < 0.2);
    assert!(cohort.traffic.answered > 320.0);
}

#[test]
fn only_the_endpoint_that_slowed_gathers_evidence() {
    let mut rig = Rig::after_calm(0, 3);
    for _ in 0..500 {
        rig.play(16.0, |endpoint, _| if endpoint == 2 { 0.5 } else { 0.1 });
    }
    let endpoints = rig.samples.endpoints.iter();
    let slow = endpoints.filter(|it| it.1.slowdown_evidence >= rig.p.join_evidence);
    assert_eq!(Vec::from_iter(slow.map(|it| it.1.hash)), [2]);
}
