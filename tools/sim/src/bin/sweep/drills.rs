//! Each drill, with several seeds.

use std::collections::BTreeSet;
use std::ops::Range;

use rayon::prelude::*;
use spillway_sim::drills::{Drill, Measure, Trial};
use spillway_sim::statistics::quantile;

use crate::timeline;

pub fn sweep(drills: &[Drill], seeds: Range<u64>) {
    println!("Drills, median (worst) over seeds {seeds:?}");
    for drill in drills {
        let trials: Vec<Trial> = seeds
            .clone()
            .into_par_iter()
            .map(|seed| drill.simulate(seed))
            .collect();
        let summary = |measure: Measure| {
            let figures = trials.iter().map(|trial| trial.figure(drill, measure));
            let (median, worst) = (quantile(figures.clone(), 0.5), measure.worst(figures));
            format!(
                "{} {} ({})",
                measure.label(),
                measure.show(median),
                measure.show(worst)
            )
        };
        let met = trials.iter().filter(|trial| trial.misses(drill).is_empty());
        println!(
            "{:14} {:2} of {} on target. {}",
            drill.name,
            met.count(),
            trials.len(),
            Vec::from_iter(drill.measures().into_iter().map(summary)).join(", "),
        );
        if let [only] = trials.as_slice() {
            timeline::print(&drill.scenario, &only.outcome);
        }
    }
}

/// Fairness drills drawn at random, by kind.
pub fn drawn(seeds: Range<u64>) {
    println!("Fairness drills drawn at random, seeds {seeds:?}");
    let play = |seed| {
        let drill = spillway_sim::drills::drawn(seed);
        let trial = drill.simulate(seed);
        if seeds.clone().count() == 1 {
            println!("{}: {:?}", drill.name, drill.scenario);
            timeline::print(&drill.scenario, &trial.outcome);
        }
        let figures = [Measure::Protected, Measure::UsefulWork].map(|it| trial.figure(&drill, it));
        (drill.name, figures, trial.misses(&drill).is_empty())
    };
    let results: Vec<_> = seeds.clone().into_par_iter().map(play).collect();
    println!(
        "| Kind | Cases | On target | Light served: median, worst tenth | Useful work: median, worst tenth |"
    );
    println!("|---|---|---|---|---|");
    for kind in BTreeSet::from_iter(results.iter().map(|(name, ..)| *name)) {
        let of_kind = || results.iter().filter(|(name, ..)| *name == kind);
        let [light, useful] = [0, 1].map(|index| {
            let [median, low] =
                [0.5, 0.1].map(|share| quantile(of_kind().map(|it| it.1[index]), share));
            format!("{median:.1}%, {low:.1}%")
        });
        let (cases, met) = (of_kind().count(), of_kind().filter(|it| it.2).count());
        println!("| {kind} | {cases} | {met} | {light} | {useful} |");
    }
}
