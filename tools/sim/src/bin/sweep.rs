//! Scores the `auto` limit on the drills and on cases drawn at random.

use std::ops::Range;
use std::process::ExitCode;

use rayon::prelude::*;
use spillway_sim::Point;
use spillway_sim::cases::{self, Case, Score};

const USAGE: &str = "usage: sweep [drills | overloads | long | healthy] [FIRST_SEED COUNT]
With a COUNT of 1 it prints the case's timeline.";

/// Long overloads that cost more than this to simulate are left out.
const MOST_COST: f64 = 500_000.0;

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let seeds = |count| match arguments.get(1..).unwrap_or_default() {
        [] => Some(0..count),
        [first, count] => {
            let (first, count): (u64, u64) = (first.parse().ok()?, count.parse().ok()?);
            Some(first..first.checked_add(count)?).filter(|seeds| !seeds.is_empty())
        }
        _ => None,
    };
    match (arguments.first(), seeds(20).zip(seeds(200))) {
        (None, Some((few, many))) => {
            drills(few);
            overloads(many.clone());
            long(many.clone());
            healthy(many);
        }
        (Some(&"drills"), Some((few, _))) => drills(few),
        (Some(&"overloads"), Some((_, many))) => overloads(many),
        (Some(&"long"), Some((_, many))) => long(many),
        (Some(&"healthy"), Some((_, many))) => healthy(many),
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}

fn drills(seeds: Range<u64>) {
    println!("Drills, median (worst) over seeds {seeds:?}");
    println!(
        "{:9} {:>15} {:>16} {:>12}  on target",
        "", "goodput %", "protected %", "p99 ms"
    );
    for drill in cases::drills() {
        let scores: Vec<Score> = seeds
            .clone()
            .par_bridge()
            .map(|seed| drill.run(seed))
            .collect();
        let goodput = sorted(scores.iter().map(|score| 100.0 * score.goodput));
        let served = sorted(scores.iter().map(|score| 100.0 * score.protected_served));
        let p99 = sorted(scores.iter().map(|score| score.protected_p99_ms));
        let met = scores
            .iter()
            .filter(|score| score.meets(&drill.target))
            .count();
        println!(
            "{:9} {:7.1} ({:5.1}) {:8.1} ({:5.1}) {:5.0} ({:4.0})  {met} of {}",
            drill.name,
            quantile(&goodput, 0.5),
            goodput[0],
            quantile(&served, 0.5),
            served[0],
            quantile(&p99, 0.5),
            quantile(&p99, 1.0),
            scores.len(),
        );
    }
}

fn overloads(seeds: Range<u64>) {
    println!("\nOverloads, seeds {seeds:?}; those under 85% goodput:");
    print_goodputs(&sweep(seeds.map(cases::overload).collect(), 0.85));
}

fn long(seeds: Range<u64>) {
    println!("\nLong overloads, the small ones of seeds {seeds:?}; those under 85% goodput:");
    let small = seeds
        .map(cases::long_overload)
        .filter(|case| case.cost() < MOST_COST);
    print_goodputs(&sweep(small.collect(), 0.85));
}

fn print_goodputs(results: &[(Case, f64)]) {
    println!(
        "\n| Service | Cases | Reach 95% | Reach 85% | Median % | Worst % |\n|---|---|---|---|---|---|"
    );
    let row = |name: &str, includes: &dyn Fn(&Case) -> bool| {
        let included = results.iter().filter(|(case, _)| includes(case));
        let goodput = sorted(included.map(|(_, goodput)| 100.0 * goodput));
        let reaching = |bar| goodput.iter().filter(|&&value| value >= bar).count();
        if let Some(worst) = goodput.first() {
            let (all, median) = (goodput.len(), quantile(&goodput, 0.5));
            let (most, nearly) = (reaching(95.0), reaching(85.0));
            println!("| {name} | {all} | {most} | {nearly} | {median:.1} | {worst:.1} |");
        }
    };
    row("Queues", &Case::queues);
    row("Slows down, one proxy", &|case| {
        !case.queues() && case.scenario.proxies == 1
    });
    row("Slows down, several proxies", &|case| {
        !case.queues() && case.scenario.proxies > 1
    });
    row("All", &|_| true);
}

fn healthy(seeds: Range<u64>) {
    println!("\nHealthy cases, seeds {seeds:?}; those with under 99.9% served:");
    let served = sorted(
        sweep(seeds.map(cases::healthy).collect(), 0.999)
            .into_iter()
            .map(|(_, served)| served),
    );
    let reaching = served.iter().filter(|&&value| value >= 0.999).count();
    let (worst, all) = (100.0 * served[0], served.len());
    println!("Served: worst {worst:.2}%. Of {all}, {reaching} reach 99.9%.");
}

/// Prints the cases whose goodput is under `bar`, and returns each with its goodput.
fn sweep(cases: Vec<Case>, bar: f64) -> Vec<(Case, f64)> {
    let is_single = cases.len() == 1;
    let run = |case: Case| {
        let outcome = case.run();
        if outcome.goodput < bar || is_single {
            println!("{:6.2}%  {case}", 100.0 * outcome.goodput);
        }
        if is_single {
            outcome.timeline.iter().for_each(print_point);
        }
        (case, outcome.goodput)
    };
    cases.into_iter().par_bridge().map(run).collect()
}

fn print_point(point: &Point) {
    let tally = &point.tally;
    println!(
        "{:7.1} s  served {:5} of {:5.0}  shed {:5}  late {:5}  limit {:7}  queue {:5}  p50 {:.0} ms",
        point.at,
        tally.served,
        point.capacity,
        tally.shed,
        tally.late,
        point.limit,
        point.queue_depth,
        tally.latency_ms(0.5),
    );
}

fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values
}

fn quantile(sorted: &[f64], share: f64) -> f64 {
    sorted[((sorted.len() - 1) as f64 * share).round() as usize]
}
