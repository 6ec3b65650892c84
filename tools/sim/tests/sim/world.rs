//! The model of clients and services, mostly with no filter between them.

use serde_json::json;
use spillway_sim::drills::{self, Group, Measure, Trial, Variation};
use spillway_sim::world::{Command, World};
use spillway_sim::{
    Backend, Change, Contention, Cost, Load, Outcome, Rate, Scenario, Service, Simulation, Tally,
    Work, cases,
};

use crate::support::*;

fn unfiltered(scenario: &Scenario) -> Outcome {
    Simulation::without_filter(scenario).finish()
}

#[track_caller]
fn assert_near(found: f64, expected: f64, tolerance: f64) {
    assert!(
        (found / expected - 1.0).abs() <= tolerance,
        "{found} is not near {expected}"
    );
}

#[test]
fn no_filter_serves_every_harm_drill_but_for_the_hung_replica() {
    let all = drills::all(&Variation::default());
    for drill in all.iter().filter(|drill| drill.group == Group::Harm) {
        let protected = drill.protected(&unfiltered(&drill.scenario).loads);
        let expected = if drill.name == "replica" {
            2.0 / 3.0
        } else {
            1.0
        };
        assert_near(protected.served_share(), expected, 0.001);
        assert_eq!(
            protected.offered,
            protected.served + protected.lost_to_faults
        );
    }
}

#[test]
fn a_filter_that_does_nothing_does_no_harm() {
    let mut counted = 0;
    for mut case in (0..12).map(cases::harm) {
        case.policy = json!({"concurrency": {"algorithm": "none"}, "brownout": false});
        if let Some(harm) = case.harm() {
            assert!(harm.points.abs() < 0.05, "{} in {case}", harm.points);
            counted += 1;
        }
    }
    assert!(counted >= 10, "{counted}");
}

#[test]
fn a_request_has_the_same_work_whatever_was_shed_before_it() {
    let roomy = scenario(3.0, service(1_000, 50.0), [load(&[(0.0, 200.0)])]);
    let work = |limit| {
        let records = records(&roomy, fixed(limit, json!({"size": 0})));
        let served = records.into_iter().filter(|record| record.fate.is_good());
        Vec::from_iter(served.map(|it| (it.due, it.ended - it.forwarded.unwrap())))
    };
    let (all, some) = (work(1_000), work(5));
    assert!((100..all.len() * 2 / 3).contains(&some.len()));
    let is_in_all =
        |&(due, work): &(u64, u64)| all.iter().any(|it| it.0 == due && it.1.abs_diff(work) <= 1);
    assert!(some.iter().all(is_in_all));
}

#[test]
fn ramps_and_repeated_bursts_bring_what_they_say() {
    let rates = vec![
        Rate {
            burst: 100,
            every: Some(3.0),
            ..Rate::default()
        },
        Rate {
            ramp: true,
            ..Rate::from(10.0, 1_000.0)
        },
    ];
    let rising = scenario(
        12.0,
        service(1_000, 1.0),
        [Load {
            rates,
            ..Load::default()
        }],
    );
    assert_near(rising.loads[0].expected(&rising.judged()), 7_400.0, 1e-9);
    assert_near(unfiltered(&rising).total.offered as f64, 7_400.0, 0.03);
}

#[test]
fn closed_loop_clients_follow_littles_law() {
    let rates = vec![Rate::closed_loop(0.0, 20), Rate::closed_loop(10.0, 0)];
    let clients = Load {
        rates,
        think: 0.06,
        ..Load::default()
    };
    let outcome = unfiltered(&scenario(15.0, service(100, 40.0), [clients]));
    assert_near(outcome.total.served as f64, 20.0 / 0.1 * 10.0, 0.05);
}

#[test]
fn thrashing_divides_throughput_by_its_law() {
    let thrashing = Service {
        contention: Contention::Thrash { penalty: 0.3 },
        ..service(16, 40.0)
    };
    let clients = Load {
        rates: vec![Rate::closed_loop(0.0, 80)],
        ..patient(10.0, Load::default())
    };
    let outcome = unfiltered(&scenario(30.0, thrashing, [clients]));
    let per_second = outcome.total.served as f64 / 30.0;
    assert_near(per_second, 400.0 / (1.0 + 0.3 * 4.0), 0.04);
}

#[test]
fn a_full_backend_and_a_delay_take_no_workers_from_the_others() {
    let shop = Service {
        backends: vec![Backend { workers: 1 }],
        ..service(16, 40.0)
    };
    let delay = Cost {
        delay: Some(Work::of(2_000.0)),
        ..Cost::default()
    };
    let loads = [
        load(&[(0.0, 100.0)]),
        Load {
            costs: vec![delay],
            ..patient(20.0, load(&[(0.0, 100.0)]))
        },
        Load {
            backend: Some(0),
            ..load(&[(0.0, 400.0)])
        },
    ];
    let outcome = unfiltered(&scenario(10.0, shop, loads));
    let served = Vec::from_iter(outcome.loads.iter().map(Tally::served_share));
    assert!(served[..2] == [1.0, 1.0] && served[2] < 0.02, "{served:?}");
}

#[test]
fn a_task_fails_with_any_of_its_calls() {
    let flaky = Service {
        changes: vec![Change {
            errors: 0.2,
            ..Change::default()
        }],
        ..service(100, 10.0)
    };
    let tasks = Load {
        calls: 3,
        ..load(&[(0.0, 300.0)])
    };
    let outcome = unfiltered(&scenario(10.0, flaky, [tasks]));
    assert_near(outcome.total.served_share(), 0.8_f64.powi(3), 0.05);
}

#[test]
fn calls_and_self_calls_share_the_trace_of_their_task() {
    let mut task = Load {
        calls: 2,
        path: "/items/{id}".into(),
        ..burst(0.0, 1)
    };
    (task.self_calls.depth, task.self_calls.traced) = (1, true);
    let mut world = World::new(&scenario(1.0, service(1, 1.0), [task]));
    let mut heads = Vec::new();
    while !world.is_over() {
        world.advance(world.next_due().unwrap());
        while let Some(command) = world.next_command() {
            match command {
                Command::Send(call) => {
                    heads.push(world.head(&call));
                    world.received(call.id, 0, Default::default());
                }
                Command::Respond { id, .. } => world.closed(id, true),
                _ => {}
            }
        }
    }
    let values = |name| {
        let headers = heads.iter().flat_map(|head| head.headers());
        Vec::from_iter(
            headers
                .filter(|header| header.0 == name)
                .map(|header| header.1),
        )
    };
    let traces = Vec::from_iter(values("traceparent").into_iter().map(|value| &value[..35]));
    assert_eq!(traces, [traces[0]; 4]);
    assert!(
        values(":path")
            .iter()
            .all(|path| path["/items/".len()..].parse::<u32>().is_ok())
    );
}

#[test]
fn a_run_that_passes_its_budget_is_stopped() {
    let clients = Load {
        rates: vec![Rate::closed_loop(0.0, 10)],
        ..Load::default()
    };
    let busy = scenario(1.0, service(10, 10.0), [clients]);
    let within = |requests| Simulation::without_filter(&busy).finish_within(requests);
    assert_eq!(within(500), None);
    assert_eq!(within(2_000), Some(unfiltered(&busy)));
}

#[test]
fn a_relative_target_needs_its_baseline() {
    let drill = drills::named("brownout");
    let target = drill.target(Measure::Goodput).unwrap();
    let with = |goodput| Outcome {
        goodput,
        ..Outcome::default()
    };
    let meets = |baseline: Option<f64>| {
        Trial {
            outcome: with(0.8),
            reference: baseline.map(with),
        }
        .meets(&drill, target)
    };
    assert_eq!(
        [None, Some(0.5), Some(0.6)].map(meets),
        [None, Some(true), Some(false)]
    );
}

#[test]
fn serving_nothing_misses_the_latency_target_too() {
    let trial = Trial {
        outcome: Outcome::default(),
        reference: None,
    };
    assert_eq!(trial.misses(&drills::named("spike")).len(), 3);
}

#[test]
fn a_mark_that_returns_is_a_relapse_and_a_noisy_ramp_is_not() {
    let relapses = |marked_of_ten: &[u64]| {
        let mut outcome = Outcome::default();
        for &marked in marked_of_ten {
            let tally = &mut outcome.timeline.push_mut(Default::default()).tally;
            (tally.served, tally.browned_out) = (10, marked);
        }
        Measure::Relapses.of(&drills::named("brownout"), &outcome, None)
    };
    assert_eq!(relapses(&[0, 6, 10, 10, 7, 4, 5, 1, 0]), 0.0);
    assert_eq!(relapses(&[0, 10, 7, 4, 10, 0, 10, 0]), 2.0);
}
