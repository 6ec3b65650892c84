//! A VM that traps, a thread that stalls, a wall clock that steps.

use serde_json::json;
use spillway_sim::{Fault, FaultKind, Load, Scenario, cases};

use crate::support::*;

fn with_faults(faults: &[(f64, FaultKind)], scenario: Scenario) -> Scenario {
    let faults = faults
        .iter()
        .map(|&(at, kind)| Fault { at, proxy: 0, kind });
    Scenario {
        faults: faults.collect(),
        ..scenario
    }
}

fn spike() -> Scenario {
    let loads = cases::classes(&[(0.0, 80.0), (3.0, 480.0)], 1.0);
    judged_from(3.0, scenario(20.0, service(8, 50.0), loads))
}

#[test]
fn the_slots_of_a_dead_vm_are_back_within_ten_seconds() {
    let doomed = Load {
        poll: Some(30.0),
        thread_weights: vec![1.0],
        ..patient(2.0, burst(0.5, 10))
    };
    let later = Load {
        thread_weights: vec![0.0, 1.0],
        ..load(&[(1.0, 150.0)])
    };
    let trap = [(1.0, FaultKind::Trap { thread: 0 })];
    let scenario = with_faults(&trap, scenario(14.0, service(10, 100.0), [doomed, later]));
    let outcome = run(
        &judged_from(11.0, scenario),
        fixed(10, json!({"timeout": "200ms"})),
    );
    assert_eq!(outcome.timeline[1].tally.served, 0);
    assert_goodput(&outcome, 0.93);
    assert_eq!(outcome.peak_forwarded, 10);
}

#[test]
fn the_auto_limit_outlives_a_vm() {
    let scenario = with_faults(&[(6.0, FaultKind::Trap { thread: 1 })], spike());
    let outcome = run(&judged_from(16.0, scenario), cases::policy());
    assert_goodput(&outcome, 0.9);
    assert!(outcome.loads[0].served_share() >= 0.99);
}

#[test]
fn a_stalled_thread_passes_no_limit_and_loses_no_slot() {
    for seconds in [0.05, 0.5, 2.0] {
        let stall = [(1.0, FaultKind::Stall { thread: 0, seconds })];
        let overload = scenario(
            6.0,
            service(10, 50.0),
            [patient(5.0, load(&[(0.0, 400.0)]))],
        );
        let scenario = judged_from(3.5, with_faults(&stall, racing(0, overload)));
        let outcome = run(&scenario, fixed(10, json!({"timeout": "200ms"})));
        assert_eq!(outcome.peak_forwarded, 10, "{seconds} s");
        assert_goodput(&outcome, 0.9);
    }
}

#[test]
fn a_thread_that_was_given_up_for_dead_rejoins() {
    let stall = [(
        1.0,
        FaultKind::Stall {
            thread: 0,
            seconds: 12.0,
        },
    )];
    let on_stalled = Load {
        thread_weights: vec![1.0],
        ..load(&[(0.0, 200.0), (1.1, 0.0), (15.0, 200.0)])
    };
    let elsewhere = Load {
        thread_weights: vec![0.0, 1.0],
        ..load(&[(0.0, 200.0)])
    };
    let scenario = with_faults(
        &stall,
        scenario(19.0, service(10, 50.0), [on_stalled, elsewhere]),
    );
    let outcome = run(
        &judged_from(15.0, scenario),
        fixed(10, json!({"timeout": "200ms"})),
    );
    assert_goodput(&outcome, 0.93);
    assert!(outcome.loads[0].served_share() > 0.3);
}

/// As on a machine that is short of CPU.
fn stuttering(scenario: Scenario) -> Scenario {
    let stall = |count: u32| {
        let seconds = 0.02 + 0.01 * f64::from(count % 7);
        (
            0.23 * f64::from(count),
            FaultKind::Stall {
                thread: count as usize % 2,
                seconds,
            },
        )
    };
    with_faults(&(0..90).map(stall).collect::<Vec<_>>(), scenario)
}

#[test]
fn a_proxy_that_stutters_still_finds_the_limit() {
    let outcome = run(&stuttering(spike()), cases::policy());
    assert_goodput(&outcome, 0.9);
    assert!(outcome.loads[0].served_share() >= 0.99);
}

#[test]
fn a_proxy_that_stutters_sheds_nothing_from_a_healthy_service() {
    let healthy = scenario(20.0, service(32, 5.0), [load(&[(0.0, 500.0)])]);
    assert_left_alone(&run_unconfigured(&stuttering(healthy)));
}

#[test]
fn steps_of_the_wall_clock_change_nothing_that_callers_see() {
    let steps = [(6.0, 86_400.5), (9.0, -172_800.0), (12.0, 3.3)];
    let steps = steps.map(|(at, seconds)| (at, FaultKind::ClockStep { seconds }));
    let outcome = run(&with_faults(&steps, spike()), cases::policy());
    assert_goodput(&outcome, 0.95);
    assert!(outcome.loads[0].served_share() >= 0.99);
}

#[test]
fn clusters_that_come_after_a_full_table_of_dead_ones_are_protected() {
    let cluster = |index| spillway_sim::Service {
        name: format!("c{index}"),
        ..service(100, 10.0)
    };
    let once = |service| spillway_sim::Load {
        service,
        ..burst(0.1, 1)
    };
    let late = spillway_sim::Load {
        service: 1_024,
        ..burst(90.0, 20)
    };
    let scenario = spillway_sim::Scenario {
        services: (0..=1_024).map(cluster).collect(),
        loads: (0..1_024).map(once).chain([late]).collect(),
        seconds: 91.0,
        interval: 91.0,
        ..Default::default()
    };
    let outcome = run(&scenario, fixed(2, json!({"size": 0})));
    assert_eq!(outcome.loads[1_024].shed, 18);
}
