//! One proxy in front of a service that gets more than it can do.

use serde_json::json;
use spillway_sim::{Change, Contention, Load, Scenario, Service};

use super::{changing, goodputs, normal_from, over_seeds};
use crate::support::*;

#[test]
fn an_hour_of_overload_does_not_become_the_baseline() {
    let loads = [patient(100.0, load(&[(0.0, 5.0), (100.0, 30.0)]))];
    let hour = Scenario {
        threads: 1,
        interval: 60.0,
        ..scenario(3_700.0, service(50, 5_000.0), loads)
    };
    let outcome = run_unconfigured(&judged_from(300.0, hour));
    let (_, highest) = limits(&outcome, 300.0..3_600.0);
    assert!(highest < 100, "{highest}");
    let idle = outcome.timeline[0].tally.latency_ms(0.5);
    assert!(outcome.total.latency_ms(0.5) < 2.0 * idle);
    assert_goodput(&outcome, 0.97);
}

#[test]
fn a_queue_that_grows_slowly_does_not_become_the_baseline() {
    let creep: Vec<_> = (0..=30)
        .map(|step| (f64::from(step) * 4.0, 56.0 + f64::from(step)))
        .collect();
    let loads = [patient(5.0, load(&creep))];
    let creeping = judged_from(120.0, scenario(200.0, service(16, 200.0), loads));
    // At the end demand is only 7% over capacity, which a test can take for a service that keeps up.
    let goodputs = goodputs::<20>(&creeping);
    assert!(goodputs[10] >= 0.93 && goodputs[0] >= 0.88, "{goodputs:?}");
}

#[test]
fn a_surge_that_reaches_max_still_finds_the_knee() {
    let loads = [load(&[(0.0, 200.0), (4.0, 2_000.0)])];
    let bounded = policy(json!({"concurrency": {"max": 100}}));
    let outcome = run(&scenario(10.0, service(16, 40.0), loads), bounded);
    assert!(limits(&outcome, 8.0..10.0).1 < 40);
}

#[test]
fn long_polls_do_not_blur_an_overload() {
    let polls = Load {
        poll: Some(20.0),
        path: "/poll".into(),
        ..patient(30.0, load(&[(0.0, 20.0)]))
    };
    let loads = [load(&[(0.0, 100.0), (10.0, 600.0)]), polls];
    let outcome = run_unconfigured(&judged_from(10.0, scenario(25.0, service(8, 40.0), loads)));
    let served = outcome.loads[0].served;
    assert!(served as f64 > 0.93 * 200.0 * 15.0, "{served}");
}

#[test]
fn a_service_whose_throughput_falls_past_a_peak_is_held_near_it() {
    let thrashing = Contention::Share { exponent: 1.4 };
    for contention in [thrashing, Contention::Gradual { serial: 0.01 }] {
        let service = Service {
            contention,
            max_running: Some(200),
            ..service(40, 100.0)
        };
        let loads = [patient(4.0, load(&[(0.0, 80.0), (10.0, 900.0)]))];
        let [worst, median, _] = goodputs(&judged_from(10.0, scenario(50.0, service, loads)));
        assert!(median >= 0.95 && worst >= 0.94, "{worst} {median}");
    }
}

#[test]
fn a_full_service_whose_speed_wanders_stays_nearly_full() {
    let slowdowns = [1.0, 1.6, 1.2, 1.7, 1.5, 1.1].into_iter().cycle();
    let changes = (4..20).zip(slowdowns).map(|(second, slowdown)| Change {
        slowdown,
        ..normal_from(second.into())
    });
    let restless = changing(service(16, 40.0), changes.collect::<Vec<_>>());
    let loads = [load(&[(0.0, 150.0), (3.0, 900.0)])];
    let overload = judged_from(4.0, scenario(20.0, restless, loads));
    // The wandering passes in part for the load of other proxies.
    let [worst, _, _, median, ..] = goodputs::<7>(&overload);
    assert!(median >= 0.88 && worst >= 0.8, "{worst} {median}");
}

#[test]
fn a_cold_start_that_collapses_the_service_is_recovered_from() {
    let mut service = Service {
        contention: Contention::Share { exponent: 1.2 },
        max_running: Some(300),
        ..service(60, 400.0)
    };
    service.work.sigma = 1.2;
    let loads = [patient(6.0, load(&[(0.0, 600.0)]))];
    let outcome = run_unconfigured(&judged_from(30.0, scenario(70.0, service, loads)));
    assert_goodput(&outcome, 0.9);
}

#[test]
fn in_observe_mode_the_limit_is_an_estimate_of_the_knee() {
    let loads = [patient(30.0, load(&[(0.0, 80.0), (10.0, 320.0)]))];
    let spike = scenario(14.0, service(16, 100.0), loads);
    let outcome = run(&spike, policy(json!({"mode": "observe"})));
    assert_eq!(outcome.total.served, outcome.total.offered);
    let (lowest, highest) = limits(&outcome, 13.0..14.0);
    assert!(lowest >= 8 && highest <= 48, "{lowest} to {highest}");
}

#[test]
fn the_limit_follows_workers_that_come_and_go() {
    let with = |at, workers| Change {
        workers: Some(workers),
        ..normal_from(at)
    };
    let scaling = changing(service(10, 100.0), [with(15.0, 30), with(30.0, 8)]);
    let loads = [patient(2.0, load(&[(0.0, 50.0), (3.0, 400.0)]))];
    let outcome = run_unconfigured(&judged_from(3.0, scenario(45.0, scaling, loads)));
    assert!(limits(&outcome, 24.0..29.0).1 >= 30);
    assert!(limits(&outcome, 40.0..44.0).0 < 30);
    assert_goodput(&outcome, 0.85);
}

#[test]
fn a_brownout_that_makes_work_cheaper_serves_more_than_shedding_alone() {
    let cheaper = Service {
        degraded_cost: 0.5,
        ..service(8, 50.0)
    };
    let spike = judged_from(
        8.0,
        scenario(20.0, cheaper, [load(&[(0.0, 80.0), (4.0, 480.0)])]),
    );
    assert_goodput(&run_unconfigured(&spike), 1.8);
    assert!(run(&spike, policy(json!({"brownout": false}))).goodput < 1.05);
}

#[test]
fn one_slow_upstream_costs_the_others_nothing() {
    let slow = Service {
        name: "slow".into(),
        ..service(4, 500.0)
    };
    let loads = vec![
        load(&[(0.0, 200.0)]),
        Load {
            service: 1,
            ..patient(5.0, load(&[(0.0, 100.0)]))
        },
    ];
    let gateway = Scenario {
        seconds: 20.0,
        services: vec![service(16, 20.0), slow],
        loads,
        ..Scenario::default()
    };
    let outcome = run_unconfigured(&gateway);
    let (fast, slow) = (&outcome.loads[0], &outcome.loads[1]);
    assert_eq!((fast.served, fast.degraded), (fast.offered, 0));
    assert!(fast.latency_ms(0.99) < 70.0);
    assert!(slow.served_share() < 0.2);
}

#[test]
fn the_limit_stays_within_min_and_max() {
    let bounded = |min: u32, max: u32| {
        let overload = scenario(10.0, service(8, 50.0), [load(&[(0.0, 50.0), (2.0, 400.0)])]);
        limits(
            &run(
                &overload,
                policy(json!({"concurrency": {"min": min, "max": max}})),
            ),
            0.0..10.0,
        )
    };
    assert_eq!(bounded(30, 1_000).0, 30);
    assert_eq!(bounded(1, 5).1, 5);
}

#[test]
fn a_thrashing_service_that_loses_most_of_its_workers_is_relieved_at_once() {
    let thrashing = Service {
        contention: Contention::Share { exponent: 1.35 },
        ..service(120, 500.0)
    };
    let fewer = Change {
        workers: Some(40),
        ..normal_from(15.0)
    };
    let loads = [patient(10.0, load(&[(0.0, 168.0)]))];
    let loss = scenario(45.0, changing(thrashing, [fewer]), loads);
    let [_, median, _] = goodputs(&judged_from(15.0, loss));
    assert!(median >= 0.85, "{median}");
}

#[test]
fn a_small_fast_service_is_protected_from_its_first_surge() {
    let loads = [load(&[(0.0, 500.0), (3.0, 2_000.0)])];
    let surge = judged_from(3.0, scenario(8.0, service(2, 2.0), loads));
    let [worst, _, median, ..] = goodputs::<5>(&surge);
    assert!(median >= 0.95 && worst >= 0.9, "{worst} {median}");
}

#[test]
fn slow_requests_in_a_full_service_s_few_slots_do_not_pass_for_long_polls() {
    let small = Service {
        contention: Contention::Gradual { serial: 0.1 },
        max_running: Some(12),
        ..mixed_service(3)
    };
    let loads = [patient(8.0, load(&[(0.0, 6.0), (40.0, 40.0)]))];
    let [worst, _, median, ..] = goodputs::<5>(&judged_from(100.0, scenario(300.0, small, loads)));
    assert!(median >= 0.95 && worst >= 0.9, "{worst} {median}");
}

#[test]
fn clients_that_leave_a_flooded_service_are_not_replaced_while_it_works_for_them() {
    let mut thrashing = Service {
        contention: Contention::Share { exponent: 1.2 },
        max_running: Some(85),
        ..service(17, 200.0)
    };
    thrashing.work.sigma = 0.1;
    let flood = scenario(40.0, thrashing, [patient(2.0, load(&[(0.0, 330.0)]))]);
    let [worst, _, median, ..] = goodputs::<5>(&judged_from(20.0, flood));
    assert!(median >= 0.95 && worst >= 0.85, "{worst} {median}");
}

#[test]
fn waiters_at_their_deadline_do_not_take_the_slots_while_the_limit_is_sought() {
    let shrunk = Change {
        workers: Some(25),
        ..normal_from(10.0)
    };
    let loads = [patient(0.8, load(&[(0.0, 600.0)]))];
    let loss = scenario(20.0, changing(service(90, 100.0), [shrunk]), loads);
    let [worst, _, median, ..] = goodputs::<5>(&judged_from(10.0, loss));
    assert!(median >= 0.95 && worst >= 0.9, "{worst} {median}");
}

#[test]
fn a_limit_that_steadies_a_small_service_does_not_pass_for_a_queue_in_it() {
    let mut small = mixed_service(3);
    (small.work.mean_ms, small.work.slow_ms) = (0.5, 15.5);
    let loads = [patient(0.25, load(&[(0.0, 1_000.0), (8.0, 2_600.0)]))];
    let [worst, ..] = goodputs::<6>(&judged_from(10.0, scenario(20.0, small, loads)));
    assert!(worst >= 0.9, "{worst}");
}

#[test]
fn a_latency_that_an_overload_has_raised_to_a_minute_does_not_undo_the_cut() {
    let contended = Service {
        contention: Contention::Gradual { serial: 0.01 },
        max_running: Some(300),
        ..service(60, 4_000.0)
    };
    let fewer = Change {
        workers: Some(20),
        ..normal_from(500.0)
    };
    let loads = [patient(200.0, load(&[(0.0, 4.0)]))];
    let loss = Scenario {
        threads: 1,
        ..scenario(1_500.0, changing(contended, [fewer]), loads)
    };
    let [worst, ..] = goodputs::<8>(&judged_from(500.0, loss));
    assert!(worst >= 0.9, "{worst}");
}

#[test]
fn the_limit_follows_a_service_that_loses_nearly_all_its_workers() {
    let few = Change {
        workers: Some(10),
        ..normal_from(10.0)
    };
    let loads = [patient(20.0, load(&[(0.0, 700.0)]))];
    let shrunk = scenario(60.0, changing(service(200, 200.0), [few]), loads);
    let [_, median, _] = over_seeds(&shrunk, |outcome| limits(outcome, 50.0..60.0).0 as f64);
    assert!((8.0..=20.0).contains(&median), "{median}");
}

#[test]
fn the_default_brownout_begins_with_the_shedding_and_ends_soon_after_the_spike() {
    let loads = [load(&[(0.0, 200.0), (6.0, 1_200.0), (22.0, 200.0)])];
    let spike = Scenario {
        interval: 0.5,
        ..scenario(45.0, service(16, 40.0), loads)
    };
    for queue in [json!({}), json!({"timeout": "100ms"}), json!({"size": 0})] {
        let outcome = run(&spike, policy(json!({"queue": queue})));
        let points = || outcome.timeline.iter();
        let shed_from = points().find(|it| it.tally.shed > 0).unwrap().at;
        let mut marked = points().filter(|it| it.tally.degraded > 0).map(|it| it.at);
        let (first, last) = (marked.next().unwrap(), marked.next_back().unwrap());
        assert!(
            first - shed_from <= 4.0 && (21.0..32.0).contains(&last),
            "{queue}: {shed_from} {first} {last}"
        );
    }
}
