//! Each drill, with several seeds.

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
