use std::ops::Range;

use serde_json::{Value, json};
use spillway::policy::Policy;
use spillway_sim::{
    Load, Outcome, Point, Rate, Record, Scenario, Seconds, Service, Simulation, Work,
};

pub fn policy(policy: Value) -> Policy {
    Policy::from_plugin_config(policy.to_string().as_bytes()).unwrap()
}

/// A fixed limit, with classes taken from `x-class`.
pub fn fixed(limit: u32, queue: Value) -> Policy {
    policy(json!({
        "class": {"header": "x-class"},
        "concurrency": {"algorithm": "fixed", "limit": limit},
        "queue": queue,
    }))
}

pub fn service(workers: u32, mean_ms: f64) -> Service {
    let work = Work {
        mean_ms,
        ..Work::default()
    };
    Service {
        workers,
        work,
        ..Service::default()
    }
}

/// `rates` are instants, each with the rate from then on.
pub fn load(rates: &[(Seconds, f64)]) -> Load {
    let rates = rates.iter().map(|&(at, rate)| Rate::from(at, rate));
    Load {
        rates: rates.collect(),
        ..Load::default()
    }
}

pub fn burst(at: Seconds, burst: u32) -> Load {
    Load {
        rates: vec![Rate {
            at,
            burst,
            ..Rate::default()
        }],
        ..Load::default()
    }
}

pub fn in_class(class: &str, load: Load) -> Load {
    Load {
        headers: [("x-class".into(), class.into())].into(),
        ..load
    }
}

/// One request in ten takes 31 times as long as the others. The mean is 100 ms.
pub fn mixed_service(workers: u32) -> Service {
    let mut mixed = service(workers, 25.0);
    (mixed.work.slow_share, mixed.work.slow_ms) = (0.1, 775.0);
    mixed.work.sigma = 0.3;
    mixed
}

pub fn patient(deadline: Seconds, load: Load) -> Load {
    Load { deadline, ..load }
}

pub fn scenario(seconds: Seconds, service: Service, loads: impl Into<Vec<Load>>) -> Scenario {
    Scenario {
        seconds,
        services: vec![service],
        loads: loads.into(),
        ..Scenario::default()
    }
}

/// With four threads whose callbacks often overlap.
pub fn racing(seed: u64, scenario: Scenario) -> Scenario {
    Scenario {
        seed,
        threads: 4,
        race_window: 0.002,
        ..scenario
    }
}

pub fn judged_from(judged_from: Seconds, scenario: Scenario) -> Scenario {
    Scenario {
        judged_from,
        ..scenario
    }
}

pub fn run(scenario: &Scenario, policy: Policy) -> Outcome {
    Simulation::new(scenario, policy).finish()
}

pub fn run_unconfigured(scenario: &Scenario) -> Outcome {
    run(scenario, policy(json!({})))
}

/// Every attempt, in the order in which they ended.
pub fn records(scenario: &Scenario, policy: Policy) -> Vec<Record> {
    let mut records = Vec::new();
    Simulation::new(scenario, policy)
        .observed_by(|record| records.push(record.clone()))
        .finish();
    records
}

pub fn during(outcome: &Outcome, seconds: Range<Seconds>) -> impl Iterator<Item = &Point> {
    outcome
        .timeline
        .iter()
        .filter(move |point| seconds.contains(&point.at))
}

/// The lowest and the highest limit.
pub fn limits(outcome: &Outcome, seconds: Range<Seconds>) -> (u64, u64) {
    let limits = || during(outcome, seconds.clone()).map(|point| point.limit);
    (limits().min().unwrap(), limits().max().unwrap())
}

#[track_caller]
pub fn assert_left_alone(outcome: &Outcome) {
    let total = &outcome.total;
    assert!(total.offered > 0);
    let counts = (total.served, total.degraded);
    assert_eq!(
        counts,
        (total.offered, 0),
        "{} shed, {} late",
        total.shed,
        total.late
    );
}

#[track_caller]
pub fn assert_goodput(outcome: &Outcome, at_least: f64) {
    assert!(
        outcome.goodput >= at_least,
        "goodput is {}",
        outcome.goodput
    );
}
