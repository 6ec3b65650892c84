//! Goodput in overloads drawn at random.

use std::collections::BTreeSet;
use std::ops::Range;

use rayon::prelude::*;
use spillway_sim::cases::{self, Case};
use spillway_sim::statistics::{mean, quantile};

use crate::timeline;

/// Long overloads that cost more than this to simulate are left out.
const MOST_COST: f64 = 500_000.0;
const SMALL_COST: f64 = 80_000.0;

/// In percent.
struct Scored {
    case: Case,
    goodput: f64,
    critical: f64,
}

pub fn short(seeds: Range<u64>, only_small: bool) {
    println!("Overloads, seeds {seeds:?}; those under 85% goodput:");
    let cases = seeds.map(cases::overload);
    sweep(
        cases
            .filter(|case| !only_small || case.cost() < SMALL_COST)
            .collect(),
    );
}

pub fn long(seeds: Range<u64>) {
    println!("Long overloads, the small ones of seeds {seeds:?}; those under 85% goodput:");
    let cases = seeds.map(cases::long_overload);
    sweep(cases.filter(|case| case.cost() < MOST_COST).collect());
}

fn sweep(cases: Vec<Case>) {
    let is_single = cases.len() == 1;
    let score = |case: Case| {
        let outcome = case.run();
        let goodput = 100.0 * outcome.goodput;
        if goodput < 85.0 || is_single {
            println!("{goodput:6.2}%  {case}");
        }
        if is_single {
            timeline::print(&case.scenario, &outcome);
        }
        Scored {
            case,
            goodput,
            critical: 100.0 * outcome.loads[0].served_share(),
        }
    };
    let results: Vec<Scored> = cases.into_iter().par_bridge().map(score).collect();
    println!(
        "\n| Kind | Cases | Mean % | Reach 95% | Reach 85% | Median % | Worst % | Mean critical % |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    row("Queues", &results, Case::queues);
    row("Slows down, one proxy", &results, |case| {
        !case.queues() && case.scenario.proxies == 1
    });
    row("Slows down, several proxies", &results, |case| {
        !case.queues() && case.scenario.proxies > 1
    });
    for kind in BTreeSet::from_iter(results.iter().flat_map(|it| &it.case.kinds)) {
        row(&format!("Overload: {kind}"), &results, |case| {
            case.kinds.contains(kind)
        });
    }
    row("All", &results, |_| true);
}

/// In the mean, no case counts for more than 100%.
fn row(name: &str, results: &[Scored], includes: impl Fn(&Case) -> bool) {
    let included = Vec::from_iter(results.iter().filter(|it| includes(&it.case)));
    let goodputs = || included.iter().map(|it| it.goodput);
    let reaching = |bar| goodputs().filter(|&goodput| goodput >= bar).count();
    if !included.is_empty() {
        println!(
            "| {name} | {} | {:.2} | {} | {} | {:.1} | {:.1} | {:.2} |",
            included.len(),
            mean(goodputs().map(|goodput| goodput.min(100.0))),
            reaching(95.0),
            reaching(85.0),
            quantile(goodputs(), 0.5),
            quantile(goodputs(), 0.0),
            mean(included.iter().map(|it| it.critical)),
        );
    }
}
