//! A pool's counts hold across threads whose callbacks overlap.

use serde_json::{Value, json};
use spillway_sim::{Load, Scenario, Simulation};

use crate::support::*;

/// Traffic that swings across the limit of 20, with clients that leave at every stage.
fn turmoil(seed: u64) -> Scenario {
    let swings: Vec<_> = (0..8)
        .map(|step| (f64::from(step) / 4.0, [100.0, 900.0][step as usize % 2]))
        .collect();
    let loads = [
        load(&swings),
        in_class(
            "critical",
            Load {
                thread_weights: vec![9.0, 1.0],
                ..load(&[(0.0, 100.0)])
            },
        ),
        in_class("background", patient(0.03, load(&[(0.0, 200.0)]))),
        burst(1.1, 300),
    ];
    racing(seed, scenario(2.0, service(100, 40.0), loads))
}

fn queues() -> [Value; 3] {
    [
        json!({"size": 0}),
        json!({"size": 10, "timeout": "50ms"}),
        json!({}),
    ]
}

#[test]
fn the_limit_is_reached_and_never_passed() {
    for (seed, queue) in (0..9).zip(queues().into_iter().cycle()) {
        let outcome = run(&turmoil(seed), fixed(20, queue));
        assert_eq!(outcome.peak_forwarded, 20, "seed {seed}");
        assert!(
            outcome.lost_races > 50,
            "seed {seed} had too few races to show anything"
        );
    }
}

#[test]
fn every_slot_comes_back_exactly_once() {
    for (seed, queue) in (10..16).zip(queues().into_iter().cycle()) {
        let mut scenario = Scenario {
            seconds: 6.0,
            judged_from: 5.0,
            ..turmoil(seed)
        };
        for load in &mut scenario.loads {
            load.rates.push(spillway_sim::Rate::from(2.0, 0.0));
        }
        // These hold their slots until after the last has had its answer.
        scenario.loads.push(Load {
            poll: Some(10.0),
            ..patient(20.0, load(&[(5.0, 200.0)]))
        });
        let mut simulation = Simulation::new(&scenario, fixed(20, queue));
        simulation.run_until(4.9);
        for gauge in ["spillway_in_flight", "spillway_queue_depth"] {
            assert_eq!(simulation.stat(0, gauge, &[]), 0, "{gauge}, seed {seed}");
        }
        assert_eq!(simulation.finish().total.served, 20, "seed {seed}");
    }
}

#[test]
fn every_request_is_counted_once() {
    let scenario = turmoil(20);
    let mut attempts = 0;
    let mut simulation =
        Simulation::new(&scenario, fixed(20, json!({"size": 10}))).observed_by(|_| attempts += 1);
    simulation.run_until(5.0);
    let counted = simulation.stat(0, "spillway_requests_total", &[]);
    drop(simulation);
    assert_eq!(counted, attempts);
}

#[test]
fn no_slot_is_idle_while_a_request_waits_on_another_thread() {
    let lopsided = Load {
        thread_weights: vec![20.0, 1.0, 1.0, 0.0],
        ..load(&[(0.0, 300.0)])
    };
    let scenario = Scenario {
        threads: 4,
        ..scenario(10.0, service(4, 40.0), [lopsided])
    };
    assert_goodput(&run(&scenario, fixed(4, json!({}))), 0.98);
}

#[test]
fn the_reserve_is_kept_for_critical_requests() {
    let held = |load| Load {
        poll: Some(0.9),
        ..load
    };
    let loads = [
        held(load(&[(0.0, 400.0), (0.4, 0.0)])),
        held(in_class("critical", load(&[(0.4, 400.0)]))),
    ];
    let policy = policy(json!({
        "class": {"header": "x-class"},
        "concurrency": {"algorithm": "fixed", "limit": 50, "critical_reserve": "20%"},
        "queue": {"size": 0},
    }));
    let outcome = run(&racing(0, scenario(0.8, service(1, 1.0), loads)), policy);
    assert_eq!((outcome.loads[0].served, outcome.loads[1].served), (40, 10));
}

#[test]
fn one_caller_holds_no_more_than_per_caller_on_all_threads_together() {
    let concurrency = json!({"algorithm": "fixed", "limit": 100, "per_caller": 5});
    for seed in 0..3 {
        let greedy = Load {
            callers: 1,
            ..load(&[(0.0, 1_000.0)])
        };
        let scenario = racing(seed, scenario(1.0, service(100, 40.0), [greedy]));
        let outcome = run(&scenario, policy(json!({"concurrency": concurrency})));
        assert_eq!(outcome.peak_forwarded, 5, "seed {seed}");
        assert!(outcome.total.served > 80, "seed {seed}");
    }
}
