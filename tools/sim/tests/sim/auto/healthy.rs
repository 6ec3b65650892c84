//! A service that can do all that arrives is left alone.

use spillway_sim::{Change, Cost, Load, Pause, Scenario, SelfCalls, Work};

use super::{changing, goodputs, normal_from, over_seeds};
use crate::support::*;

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

/// With no filter it serves about 95%. The test that follows the slowdown costs a few seconds of that.
#[test]
fn a_dependency_that_takes_half_of_the_deadline_is_no_collapse() {
    let waits = Cost {
        at: 10.0,
        delay: Some(Work::of(1_000.0)),
        ..Cost::default()
    };
    let load = Load {
        costs: vec![waits],
        ..patient(2.0, load(&[(0.0, 100.0)]))
    };
    let slowed = judged_from(10.0, scenario(50.0, service(1_000, 30.0), [load]));
    // One run in six serves under 80%, so the worst of a few would be a draw of lots.
    let served = over_seeds::<15>(&slowed, |it| it.total.served_share());
    assert!(served[7] >= 0.85 && served[1] >= 0.7, "{served:?}");
}

#[test]
fn clients_that_leave_during_a_pause_do_not_get_patient_ones_refused() {
    let mut paused = service(32, 100.0);
    paused.pauses = vec![Pause {
        at: 10.0,
        seconds: 12.0,
        every: None,
    }];
    let loads = [
        patient(30.0, load(&[(0.0, 60.0)])),
        patient(3.0, load(&[(0.0, 20.0)])),
    ];
    let outcome = run_unconfigured(&scenario(30.0, paused, loads));
    assert_eq!(outcome.loads[0].served_share(), 1.0);
}

/// A queue that forms by chance can prove it full, which costs some runs several points.
#[test]
fn a_busy_service_with_mixed_work_is_not_held_far_under_its_workers() {
    let endpoint = |path: &str, rate, mean_ms| Load {
        path: path.into(),
        costs: vec![Cost::work(0.0, Work::of(mean_ms))],
        ..patient(10.0, load(&[(0.0, rate)]))
    };
    let loads = [
        endpoint("/browse", 200.0, 10.0),
        endpoint("/checkout", 32.0, 400.0),
    ];
    let busy = scenario(150.0, service(16, 20.0), loads);
    let served = over_seeds::<8>(&busy, |it| it.loads[1].served_share());
    assert!(served[1] >= 0.99, "{served:?}");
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
fn a_surge_of_much_slower_requests_is_served_when_there_is_room() {
    let slower = Change {
        slowdown: 6.0,
        ..normal_from(4.0)
    };
    let loads = [patient(1.5, load(&[(0.0, 300.0), (4.0, 900.0)]))];
    let surge = scenario(9.0, changing(service(400, 20.0), [slower]), loads);
    let [worst, .., median, _, _] = goodputs::<5>(&surge);
    assert!(median == 1.0 && worst >= 0.95, "{worst} {median}");
}

#[test]
fn the_cuts_that_test_a_slowed_service_come_to_an_end() {
    let slower = Change {
        slowdown: 5.0,
        ..normal_from(5.0)
    };
    let loads = [patient(4.0, load(&[(0.0, 200.0)]))];
    let slowed = Scenario {
        interval: 0.1,
        ..scenario(40.0, changing(service(200, 40.0), [slower]), loads)
    };
    let outcome = run_unconfigured(&slowed);
    assert_left_alone(&outcome);
    // 40 are in flight.
    let (lowest, _) = limits(&outcome, 25.0..40.0);
    assert!(lowest >= 80, "{lowest}");
}

#[test]
fn a_service_that_slows_from_seconds_to_a_minute_is_served() {
    let slower = Change {
        slowdown: 8.0,
        ..normal_from(600.0)
    };
    let loads = [patient(900.0, load(&[(0.0, 0.5)]))];
    let slowed = Scenario {
        threads: 1,
        ..scenario(3_000.0, changing(service(60, 6_000.0), [slower]), loads)
    };
    let [worst, ..] = goodputs::<5>(&slowed);
    assert!(worst >= 0.999, "{worst}");
}

#[test]
fn a_delay_that_adds_to_every_request_does_not_pass_for_a_queue() {
    let delayed = Load {
        poll: Some(0.3),
        ..load(&[(5.0, 300.0)])
    };
    let loads = [load(&[(0.0, 300.0), (5.0, 0.0)]), delayed].map(|load| patient(4.0, load));
    let [worst, ..] = goodputs::<5>(&scenario(20.0, service(200, 40.0), loads));
    assert_eq!(worst, 1.0);
}

#[test]
fn a_quiet_service_that_slows_does_not_pass_for_one_that_others_have_filled() {
    let slower = Change {
        slowdown: 8.0,
        ..normal_from(40.0)
    };
    let loads = [patient(14.0, load(&[(0.0, 9.0)]))];
    let slowed = scenario(120.0, changing(service(17, 80.0), [slower]), loads);
    // It has so few requests that chance proves it full in about one run of twenty.
    let [worst, next, ..] = goodputs::<20>(&slowed);
    assert!(next >= 0.999 && worst >= 0.85, "{worst} {next}");
}

#[test]
fn slow_requests_that_outlast_a_cut_cost_the_others_no_answer() {
    let mut mixed = mixed_service(200);
    (mixed.work.mean_ms, mixed.work.slow_ms) = (1_200.0, 37_200.0);
    let slower = Change {
        slowdown: 9.0,
        ..normal_from(500.0)
    };
    // A quick request then takes 11 s, and a slow one over five minutes.
    let loads = [patient(1_800.0, load(&[(0.0, 1.0)]))];
    let [worst, ..] = goodputs::<7>(&scenario(900.0, changing(mixed, [slower]), loads));
    assert_eq!(worst, 1.0);
}

#[test]
fn a_traced_call_does_not_wait_behind_the_request_that_made_it() {
    let self_calls = SelfCalls {
        depth: 2,
        traced: true,
        path: Some("/inner".into()),
    };
    let costs = vec![Cost {
        work: Some(service(1, 150.0).work),
        ..Cost::default()
    }];
    let nested = Load {
        self_calls,
        costs,
        traced: true,
        ..patient(3.0, load(&[(0.0, 100.0)]))
    };
    let [_, median, _] = goodputs(&scenario(30.0, service(64, 20.0), [nested]));
    assert!(median >= 0.999, "{median}");
}

#[test]
fn a_proof_does_not_outlive_the_overload_when_a_dependency_then_slows() {
    let slowdown = [
        Change {
            slowdown: 4.0,
            ..normal_from(15.0)
        },
        normal_from(30.0),
    ];
    let delay = Cost {
        at: 35.0,
        delay: Some(service(1, 600.0).work),
        ..Cost::default()
    };
    let loads = [Load {
        costs: vec![delay],
        ..patient(2.0, load(&[(0.0, 150.0)]))
    }];
    let incidents = scenario(140.0, changing(service(16, 50.0), slowdown), loads);
    let [_, median, _] = goodputs(&judged_from(110.0, incidents));
    assert!(median >= 0.99, "{median}");
}
