//! The `auto` limit, under an empty policy unless a test says otherwise.

mod failing;
mod healthy;
mod overload;
mod shared;

use spillway_sim::{Change, Outcome, Scenario, Service};

use crate::support::run_unconfigured;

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

/// Of so many seeds, from the worst up.
fn goodputs<const RUNS: usize>(scenario: &Scenario) -> [f64; RUNS] {
    over_seeds(scenario, |outcome| outcome.goodput)
}

/// A figure from each of so many seeds, from the lowest up.
fn over_seeds<const RUNS: usize>(
    scenario: &Scenario,
    figure: impl Fn(&Outcome) -> f64,
) -> [f64; RUNS] {
    let with_seed = |seed| Scenario {
        seed: seed as u64,
        ..scenario.clone()
    };
    let mut figures = std::array::from_fn(|seed| figure(&run_unconfigured(&with_seed(seed))));

    figures.sort_by(f64::total_cmp);
    figures
}
