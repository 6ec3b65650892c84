//! Scores the `auto` limit on the drills and on cases drawn at random.

use std::ops::Range;
use std::process::ExitCode;

use spillway_sim::cases::{self, Case, Score};

const USAGE: &str = "usage: sweep [drills | overloads | healthy] [FIRST_SEED COUNT]
With a COUNT of 1 it prints the case's timeline.";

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
            healthy(many);
        }
        (Some(&"drills"), Some((few, _))) => drills(few),
        (Some(&"overloads"), Some((_, many))) => overloads(many),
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
        let scores: Vec<Score> = seeds.clone().map(|seed| drill.run(seed)).collect();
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
    println!("\nOverloads, seeds {seeds:?}; those under 95% goodput:");
    let goodput = sweep(seeds, cases::overload, 0.95);
    let reaching = |bar| goodput.iter().filter(|&&value| value >= bar).count();
    println!(
        "Goodput: median {:.1}%, worst {:.1}%. Of {}, {} reach 95% and {} reach 85%.",
        100.0 * quantile(&goodput, 0.5),
        100.0 * goodput[0],
        goodput.len(),
        reaching(0.95),
        reaching(0.85),
    );
}

fn healthy(seeds: Range<u64>) {
    println!("\nHealthy cases, seeds {seeds:?}; those with under 99.9% served:");
    let served = sweep(seeds, cases::healthy, 0.999);
    let reaching = served.iter().filter(|&&value| value >= 0.999).count();
    let (worst, all) = (100.0 * served[0], served.len());
    println!("Served: worst {worst:.2}%. Of {all}, {reaching} reach 99.9%.");
}

/// Prints the cases whose goodput is under `bar`, and returns every goodput in rising order.
fn sweep(seeds: Range<u64>, draw: fn(u64) -> Case, bar: f64) -> Vec<f64> {
    let is_single = seeds.end - seeds.start == 1;
    sorted(seeds.map(draw).map(|case| {
        let outcome = case.run();
        if outcome.goodput < bar || is_single {
            println!("{:6.2}%  {case}", 100.0 * outcome.goodput);
        }
        for point in outcome.timeline.iter().filter(|_| is_single) {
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
        outcome.goodput
    }))
}

fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values
}

fn quantile(sorted: &[f64], share: f64) -> f64 {
    sorted[((sorted.len() - 1) as f64 * share).round() as usize]
}
