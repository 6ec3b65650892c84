//! The `auto` limit, under an empty policy unless a test says otherwise.

use serde_json::json;
use spillway_sim::{Change, Contention, Load, Scenario, Service, cases};

use crate::support::*;

fn changing(service: Service, changes: impl Into<Vec<Change>>) -> Service {
    Service {
        changes: changes.into(),
        ..service
    }
}

fn normal_from(at: f64) -> Change {
    Change {
        at,
        ..Change::default()
    }
}

#[test]
fn a_healthy_service_with_forty_in_flight_is_left_alone_for_an_hour() {
    let loads = [patient(60.0, load(&[(0.0, 8.0)]))];
    assert_left_alone(&run_unconfigured(&scenario(
        3_600.0,
        service(64, 5_000.0),
        loads,
    )));
}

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
    let outcome = run_unconfigured(&judged_from(
        120.0,
        scenario(200.0, service(16, 200.0), loads),
    ));
    assert_goodput(&outcome, 0.95);
    let (_, highest) = limits(&outcome, 170.0..200.0);
    assert!(highest <= 64, "{highest}");
}

#[test]
fn ten_times_the_traffic_is_served_when_there_is_room() {
    let loads = [patient(5.0, load(&[(0.0, 50.0), (10.0, 500.0)]))];
    assert_left_alone(&run_unconfigured(&scenario(
        20.0,
        service(400, 500.0),
        loads,
    )));
}

#[test]
fn a_service_that_gets_ten_times_slower_without_being_full_is_served() {
    let slower = Change {
        slowdown: 10.0,
        ..normal_from(5.0)
    };
    let loads = [patient(4.0, load(&[(0.0, 300.0)]))];
    assert_left_alone(&run_unconfigured(&scenario(
        15.0,
        changing(service(200, 30.0), [slower]),
        loads,
    )));
}

#[test]
fn a_cold_start_with_thousands_in_flight_is_served() {
    let loads = [patient(20.0, load(&[(0.0, 1_000.0)]))];
    assert_left_alone(&run_unconfigured(&scenario(
        10.0,
        service(5_000, 2_500.0),
        loads,
    )));
}

#[test]
fn a_burst_after_a_trickle_is_served() {
    let loads = [load(&[(0.0, 5.0)]), burst(10.0, 1_000)].map(|load| patient(2.0, load));
    assert_left_alone(&run_unconfigured(&scenario(
        12.0,
        service(2_000, 200.0),
        loads,
    )));
}

#[test]
fn slow_requests_after_nothing_but_health_checks_are_served() {
    let checks = Load {
        poll: Some(0.002),
        ..load(&[(0.0, 0.2)])
    };
    let loads = [checks, load(&[(900.0, 10.0)])].map(|load| patient(60.0, load));
    assert_left_alone(&run_unconfigured(&scenario(
        1_000.0,
        service(200, 10_000.0),
        loads,
    )));
}

#[test]
fn clients_that_often_change_their_mind_cost_the_others_nothing() {
    for (rate, fickle_share) in [(2.0, 0.2), (50.0, 0.2), (50.0, 0.5)] {
        let loads = [(10.0, 1.0 - fickle_share), (0.4, fickle_share)]
            .map(|(deadline, share)| patient(deadline, load(&[(0.0, share * rate)])));
        let seconds = 3_000.0 / rate;
        let outcome = run_unconfigured(&scenario(seconds, service(200, 1_000.0), loads));
        assert_eq!(
            outcome.loads[0].served_share(),
            1.0,
            "{fickle_share} of {rate}"
        );
    }
}

#[test]
fn a_surge_that_reaches_max_still_finds_the_knee() {
    let loads = [load(&[(0.0, 200.0), (4.0, 2_000.0)])];
    let bounded = policy(json!({"concurrency": {"max": 100}}));
    let outcome = run(&scenario(10.0, service(16, 40.0), loads), bounded);
    assert!(limits(&outcome, 8.0..10.0).1 < 40);
}

#[test]
fn long_polls_do_not_crowd_out_other_requests() {
    let polls = Load {
        poll: Some(20.0),
        ..patient(30.0, load(&[(5.0, 50.0)]))
    };
    let outcome = run_unconfigured(&scenario(
        30.0,
        service(16, 20.0),
        [load(&[(0.0, 200.0)]), polls],
    ));
    assert_left_alone(&outcome);
}

#[test]
fn long_polls_do_not_crowd_out_a_service_with_a_few_workers() {
    let polls = Load {
        poll: Some(20.0),
        ..patient(40.0, load(&[(20.0, 1.5)]))
    };
    let loads = [patient(3.0, load(&[(0.0, 30.0)])), polls];
    assert_left_alone(&run_unconfigured(&scenario(
        200.0,
        service(6, 100.0),
        loads,
    )));
}

#[test]
fn long_polls_do_not_blur_an_overload() {
    let polls = Load {
        poll: Some(20.0),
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
        let outcome = run_unconfigured(&judged_from(10.0, scenario(50.0, service, loads)));
        assert_goodput(&outcome, 0.95);
    }
}

#[test]
fn a_full_service_whose_speed_wanders_mostly_stays_full() {
    let slowdowns = [1.0, 1.6, 1.2, 1.7, 1.5, 1.1].into_iter().cycle();
    let changes = (4..20).zip(slowdowns).map(|(second, slowdown)| Change {
        slowdown,
        ..normal_from(second.into())
    });
    let restless = changing(service(16, 40.0), changes.collect::<Vec<_>>());
    let loads = [load(&[(0.0, 150.0), (3.0, 900.0)])];
    let overload = judged_from(4.0, scenario(20.0, restless, loads));
    let with_seed = |seed| Scenario {
        seed,
        ..overload.clone()
    };
    let mut goodputs = [0, 1, 2, 3, 4, 5, 6].map(|seed| run_unconfigured(&with_seed(seed)).goodput);
    goodputs.sort_by(f64::total_cmp);
    // Now and then it takes the wandering for other proxies' load, and gives way for a while.
    let [worst, _, _, median, ..] = goodputs;
    assert!(median >= 0.95 && worst >= 0.8, "{goodputs:?}");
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
    assert_goodput(&outcome, 0.93);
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
fn thousands_of_idle_streams_hold_no_slots() {
    let streams = Load {
        stream: 60.0,
        ..load(&[(0.0, 200.0)])
    };
    let outcome = run_unconfigured(&scenario(
        20.0,
        service(16, 20.0),
        [streams, load(&[(0.0, 100.0)])],
    ));
    assert_left_alone(&outcome);
    assert!(outcome.peak_forwarded > 3_000);
    assert!(outcome.timeline.iter().all(|point| point.in_flight < 400));
}

#[test]
fn a_hung_service_drives_the_limit_down_and_it_recovers_with_the_service() {
    let changes = [
        Change {
            hung: true,
            ..normal_from(5.0)
        },
        normal_from(20.0),
    ];
    let hang = scenario(
        30.0,
        changing(service(32, 100.0), changes),
        [load(&[(0.0, 200.0)])],
    );
    let outcome = run_unconfigured(&judged_from(24.0, hang));
    let ((before, _), (_, hung)) = (limits(&outcome, 3.0..5.0), limits(&outcome, 15.0..19.0));
    assert!(hung * 5 < before, "from {before} to {hung}");
    assert_eq!(outcome.total.served, outcome.total.offered);
}

#[test]
fn a_hang_that_no_client_gives_up_on_drives_the_limit_down_too() {
    let hang = changing(
        service(32, 100.0),
        [Change {
            hung: true,
            ..normal_from(5.0)
        }],
    );
    let outcome = run_unconfigured(&scenario(
        20.0,
        hang,
        [patient(60.0, load(&[(0.0, 100.0)]))],
    ));
    let ((before, _), (_, hung)) = (limits(&outcome, 3.0..5.0), limits(&outcome, 18.0..20.0));
    assert!(hung * 3 < before, "from {before} to {hung}");
}

#[test]
fn quick_errors_do_not_pass_for_room() {
    let failing = Change {
        errors: 0.5,
        ..normal_from(0.0)
    };
    let loads = [load(&[(0.0, 100.0), (4.0, 900.0)])];
    let outcome = run_unconfigured(&judged_from(
        4.0,
        scenario(16.0, changing(service(8, 50.0), [failing]), loads),
    ));
    assert_goodput(&outcome, 0.95);
    assert!(limits(&outcome, 8.0..16.0).1 <= 24);
}

#[test]
fn a_service_that_fails_everything_at_once_and_heals_is_not_left_shedding() {
    for rate in [100.0, 1_000.0] {
        let changes = [
            Change {
                errors: 1.0,
                ..normal_from(2.0)
            },
            normal_from(8.0),
        ];
        let outage = scenario(
            11.0,
            changing(service(200, 100.0), changes),
            [load(&[(0.0, rate)])],
        );
        assert_left_alone(&run_unconfigured(&judged_from(8.0, outage)));
    }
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
    assert!(limits(&outcome, 40.0..44.0).1 <= 16);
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
fn ten_proxies_share_a_service_without_starving_one_another() {
    let loads = cases::classes(&[(0.0, 100.0), (10.0, 500.0)], 10.0);
    let shared = Scenario {
        proxies: 10,
        threads: 1,
        ..scenario(60.0, service(100, 500.0), loads)
    };
    let outcome = run(&judged_from(10.0, shared), cases::policy());
    assert_goodput(&outcome, 0.95);
    // A proxy that was starved would lose its whole tenth of them.
    let critical = outcome.loads[0].served_share();
    assert!(critical >= 0.99, "{critical}");
    let median = outcome.total.latency_ms(0.5);
    assert!(median < 3.0 * 500.0, "{median} ms");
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
