//! The drills that `tools/drill` runs on real Envoy, with the same targets.

use super::{classes, policy};
use crate::scenario::{Change, Load, Rate, Scenario, Service, Work};
use crate::simulation::Simulation;

/// Of the default service, and of the others here.
const CAPACITY: f64 = 400.0;

/// The protected requests are those of a drill's first load.
#[derive(Clone, Copy, Debug)]
pub struct Score {
    pub goodput: f64,
    pub protected_served: f64,
    pub protected_p99_ms: f64,
}

impl Score {
    pub fn meets(&self, target: &Self) -> bool {
        self.goodput >= target.goodput
            && self.protected_served >= target.protected_served
            && self.protected_p99_ms <= target.protected_p99_ms
    }
}

pub struct Drill {
    pub name: &'static str,
    pub scenario: Scenario,
    pub target: Score,
}

impl Drill {
    pub fn run(&self, seed: u64) -> Score {
        let scenario = Scenario {
            seed,
            ..self.scenario.clone()
        };
        let outcome = Simulation::new(&scenario, policy()).finish();
        Score {
            goodput: outcome.goodput,
            protected_served: outcome.loads[0].served_share(),
            protected_p99_ms: outcome.loads[0].latency_ms(0.99),
        }
    }
}

pub fn drills() -> [Drill; 7] {
    let drill = |name, scenario, goodput, protected_served, protected_p99_ms| Drill {
        name,
        scenario,
        target: Score {
            goodput,
            protected_served,
            protected_p99_ms,
        },
    };
    [
        drill("spike", spike(), 0.95, 0.99, 220.0),
        drill("slowdown", slowdown(), 0.95, 0.99, 800.0),
        drill("cold", cold(), 0.95, 0.99, 220.0),
        drill("hog", hog(), 0.95, 0.99, 300.0),
        drill("storm", storm(), 0.99, 0.99, 220.0),
        drill("healthy", healthy(), 0.999, 0.999, f64::INFINITY),
        drill("shared", shared(), 0.93, 0.99, 500.0),
    ]
}

fn steady(load: f64) -> Vec<Load> {
    classes(&[(0.0, load * CAPACITY)], 1.0)
}

fn changing(changes: &[(f64, f64)]) -> Vec<Service> {
    let change = |&(at, slowdown)| Change {
        at,
        slowdown,
        ..Change::default()
    };
    vec![Service {
        changes: changes.iter().map(change).collect(),
        ..Service::default()
    }]
}

fn spike() -> Scenario {
    Scenario {
        seconds: 26.0,
        judged_from: 6.0,
        loads: classes(&[(0.0, 0.5 * CAPACITY), (6.0, 3.0 * CAPACITY)], 1.0),
        ..Scenario::default()
    }
}

fn slowdown() -> Scenario {
    Scenario {
        services: changing(&[(6.0, 4.0)]),
        loads: steady(0.7),
        ..spike()
    }
}

fn cold() -> Scenario {
    Scenario {
        seconds: 24.0,
        judged_from: 8.0,
        loads: steady(3.0),
        ..Scenario::default()
    }
}

fn hog() -> Scenario {
    let load = |name: &str, callers, at, load| Load {
        name: name.into(),
        rates: vec![Rate::from(at, load * CAPACITY)],
        callers,
        caller_header: Some("x-caller".into()),
        ..Load::default()
    };
    Scenario {
        loads: vec![load("others", 10, 0.0, 0.5), load("hog", 1, 6.0, 2.5)],
        ..spike()
    }
}

fn storm() -> Scenario {
    let retrying = |load| Load { retries: 3, ..load };
    Scenario {
        judged_from: 12.0,
        services: changing(&[(6.0, 10.0), (10.0, 1.0)]),
        loads: steady(0.8).into_iter().map(retrying).collect(),
        ..spike()
    }
}

fn healthy() -> Scenario {
    let work = Work {
        mean_ms: 10.0,
        sigma: 0.0,
        slow_share: 0.1,
        slow_ms: 310.0,
    };
    Scenario {
        seconds: 25.0,
        services: vec![Service {
            workers: 32,
            work,
            ..Service::default()
        }],
        loads: steady(0.7 * 2.0),
        ..Scenario::default()
    }
}

fn shared() -> Scenario {
    let work = Work {
        mean_ms: 60.0,
        ..Work::default()
    };
    Scenario {
        proxies: 3,
        services: vec![Service {
            workers: 24,
            work,
            ..Service::default()
        }],
        ..spike()
    }
}
