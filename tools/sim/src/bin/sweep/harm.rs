//! What the filter costs flows that are served without it.

use std::collections::BTreeSet;
use std::ops::Range;

use rayon::prelude::*;
use spillway_sim::cases::{self, Case};
use spillway_sim::statistics::{percent, quantile};

use crate::timeline;

/// Losses in points: the most that counts as none, and the least that counts as grave.
const TOLERATED: f64 = 0.5;
const GRAVE: f64 = 5.0;

/// Goes on past the end of `seeds` until as many cases have counted as there are seeds in it.
pub fn sweep(seeds: Range<u64>) {
    let wanted = seeds.clone().count();
    println!(
        "Harm, from seed {}; cases more than {TOLERATED} points under no filter:",
        seeds.start
    );
    let (mut results, mut next) = (Vec::new(), seeds.start);
    while results.len() < wanted {
        let batch = next..next + (wanted - results.len()) as u64;
        next = batch.end;
        results.par_extend(
            batch
                .par_bridge()
                .filter_map(|seed| score(seed, wanted == 1)),
        );
    }
    let losses = || results.iter().map(|(_, points)| *points);
    let within = losses().filter(|&points| points <= TOLERATED).count();
    println!(
        "\nOf {wanted} cases that count in seeds {:?}, {within} ({:.1}%) are within {TOLERATED} points. \
         The worst is {:.2} under.",
        seeds.start..next,
        percent(within as u64, wanted as u64),
        quantile(losses(), 1.0),
    );
    println!(
        "\n| Event | Cases | Over {TOLERATED} | Over {GRAVE} | Worst | Cases alone | Over {TOLERATED} alone |"
    );
    println!("|---|---|---|---|---|---|---|");
    for kind in BTreeSet::from_iter(results.iter().flat_map(|(case, _)| &case.kinds)) {
        row(
            kind,
            results.iter().filter(|(case, _)| case.kinds.contains(kind)),
        );
    }
    row("All", results.iter());
}

/// A case with its harm in points, if it counts.
fn score(seed: u64, is_single: bool) -> Option<(Case, f64)> {
    let case = cases::harm(seed);
    let harm = case.harm()?;
    if harm.points > TOLERATED || is_single {
        let flow = &case.scenario.loads[harm.load].name;
        println!(
            "{:6.2} of {flow}  {case}, policy {}",
            harm.points, case.policy
        );
    }
    if is_single {
        timeline::print(&case.scenario, &harm.outcome);
    }
    Some((case, harm.points))
}

fn row<'a>(name: &str, results: impl Iterator<Item = &'a (Case, f64)> + Clone) {
    let losses = results.clone().map(|(_, points)| *points);
    let alone = results.filter(|(case, _)| case.kinds.len() == 1);
    let over = |bar| losses.clone().filter(|&points| points > bar).count();
    println!(
        "| {name} | {} | {} | {} | {:.2} | {} | {} |",
        losses.clone().count(),
        over(TOLERATED),
        over(GRAVE),
        quantile(losses.clone(), 1.0),
        alone.clone().count(),
        alone.filter(|(_, points)| *points > TOLERATED).count(),
    );
}
