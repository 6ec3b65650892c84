//! What an operator or an autoscaler is told: `observe` mode, and the load.

use serde_json::json;
use spillway_sim::drills::{self, Drill, Group, Variation, policy_with};
use spillway_sim::statistics::mean;
use spillway_sim::{Scenario, Simulation};

use crate::support::policy;

/// By class, in percent: what `observe` mode says of the requests from `from` on.
fn reported(scenario: &Scenario, from: f64, outcome: &str) -> [f64; 3] {
    let mut run = Simulation::new(scenario, policy(policy_with("mode", json!("observe"))));
    let mut counts_at = |at| {
        run.run_until(at);
        ["critical", "normal", "background"].map(|class| {
            [outcome, "served", "browned_out"].map(|outcome| {
                let labels = [("class", class), ("outcome", outcome)];
                let of_proxy = |proxy| run.stat(proxy, "spillway_requests_total", &labels);
                (0..scenario.proxies).map(of_proxy).sum::<u64>() as f64
            })
        })
    };
    let (before, after) = (counts_at(from), counts_at(scenario.judged().end));
    std::array::from_fn(|class| {
        let since = |outcome: usize| after[class][outcome] - before[class][outcome];
        100.0 * since(0) / (since(1) + since(2)).max(1.0)
    })
}

#[test]
fn observing_gives_each_class_s_shed_share_within_ten_points() {
    for name in ["spike", "slowdown", "cold", "shared"] {
        for seed in 0..3 {
            let drill = drills::named(name);
            let scenario = drill.scenario.with_seed(seed);
            let said = reported(&scenario, scenario.judged_from, "would_shed");
            let loads = drill.simulate(seed).outcome.loads;
            for (said, load) in said.into_iter().zip(loads) {
                let shed = 100.0 * (1.0 - load.served_share());
                assert!(
                    (said - shed).abs() <= 10.0,
                    "{name}, seed {seed}: {said} and {shed}"
                );
            }
        }
    }
}

#[test]
fn observing_reports_a_service_that_collapses_before_it_can_be_measured() {
    for name in ["cold-thrash", "six-proxies"] {
        let scenario = drills::named(name).scenario;
        let [_, normal, background] = reported(&scenario, scenario.judged_from, "would_shed");
        assert!(
            normal > 50.0 && background > 75.0,
            "{name}: {normal} and {background}"
        );
    }
}

#[test]
fn observing_a_service_with_room_reports_nothing() {
    let has_room = |it: &Drill| it.group == Group::Harm || ["healthy", "jump"].contains(&it.name);
    for drill in drills::all(&Variation::default())
        .into_iter()
        .filter(has_room)
    {
        for outcome in ["would_shed", "would_queue", "would_brown_out"] {
            let said = reported(&drill.scenario, 0.0, outcome);
            assert_eq!(said, [0.0; 3], "{outcome} in {}", drill.name);
        }
    }
}

/// The mean over the last ten judged seconds, and over the proxies.
fn load_percent(scenario: &Scenario, policy: spillway::policy::Policy) -> f64 {
    let mut run = Simulation::new(scenario, policy);
    mean((0..10).rev().flat_map(|before| {
        run.run_until(scenario.judged().end - f64::from(before));
        let of_proxy = |proxy| run.stat(proxy, "spillway_load_percent", &[]) as f64;
        Vec::from_iter((0..scenario.proxies).map(of_proxy))
    }))
}

#[test]
fn the_load_is_within_fifteen_percent_of_the_truth() {
    let truths = [
        ("spike", 300.0),
        ("slowdown", 280.0),
        ("cold", 300.0),
        ("hog", 300.0),
        ("shared", 300.0),
        ("dear-endpoint", 285.0),
        ("streams", 300.0),
    ];
    for (name, truth) in truths {
        let drill = drills::named(name);
        let load = load_percent(&drill.scenario, policy(drill.policy));
        assert!((load / truth - 1.0).abs() <= 0.15, "{load} in {name}");
    }
}

#[test]
fn the_load_is_known_below_capacity_from_a_fixed_limit_or_an_earlier_overload() {
    let mut scenario = drills::named("spike").scenario;
    for load in &mut scenario.loads {
        load.rates.push(spillway_sim::Rate {
            at: 20.0,
            ..load.rates[0]
        });
    }
    (scenario.seconds, scenario.judged_until) = (50.0, None);
    let fixed = json!({"concurrency": {"algorithm": "fixed", "limit": 16}});
    for (given, error) in [(fixed, 0.15), (json!({}), 0.3)] {
        let load = load_percent(&scenario, policy(given));
        assert!((load / 50.0 - 1.0).abs() <= error, "{load}");
    }
    assert_eq!(
        load_percent(&drills::named("healthy").scenario, policy(json!({}))),
        0.0
    );
}

#[test]
fn observing_gives_the_load_too() {
    let observing = policy(policy_with("mode", json!("observe")));
    let load = load_percent(&drills::named("spike").scenario, observing);
    assert!((load / 300.0 - 1.0).abs() <= 0.15, "{load}");
}
