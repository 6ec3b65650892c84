//! The spike, without and with the filter, told as it happens.

use spillway_sim::drills::{self, Drill, Measure, Variation};
use spillway_sim::statistics::percent;
use spillway_sim::{Record, Seconds, Tally, micros};

use crate::contest::Contest;
use crate::run::{self, Contender, Setup};
use crate::table::Table;

const LINE_EVERY: Seconds = 2.0;
/// The length of the bar when the service works at its capacity.
const FULL_BAR: usize = 20;

pub async fn play(setup: &Setup) -> anyhow::Result<Contest> {
    let drill = drills::spike(&Variation::default());
    println!(
        "A service that can do {:.0} requests/s, behind a real Envoy.\n{}\n\
         One request in ten is critical. Clients give up after {} s.\n\
         Spillway's whole policy, with no limit in it: {}",
        drill.scenario.services[0].capacity(),
        drill.story,
        drill.scenario.loads[0].deadline,
        drill.policy,
    );
    let mut runs = Vec::new();
    for contender in [Contender::None, Contender::Spillway] {
        println!("\n{}", contender.label(&drill));
        println!(
            "  time  offered/s  served/s {:FULL_BAR$}  critical served",
            ""
        );
        runs.push(run::play(&drill, contender, setup, progress(&drill)).await?);
    }
    let contest = Contest { drill, runs };
    println!("\nDuring the overload\n\n{}", summary(&contest));
    for caveat in contest.caveats() {
        println!("The machine was busy. {caveat}");
    }
    Ok(contest)
}

/// Prints a line about the requests that ended since the last one.
fn progress(drill: &Drill) -> impl FnMut(&Record) {
    let none = || vec![Tally::default(); drill.scenario.loads.len()];
    let (mut recent, mut next_line) = (none(), LINE_EVERY);
    move |record| {
        if record.ended >= micros(next_line) && next_line < drill.scenario.seconds {
            println!("{}", progress_line(drill, next_line, &recent));
            recent = none();
            next_line += LINE_EVERY;
        }
        recent[record.load].count(record);
    }
}

/// `recent` has a tally for each load.
fn progress_line(drill: &Drill, now: Seconds, recent: &[Tally]) -> String {
    let span = now - LINE_EVERY..now;
    let loads = drill.scenario.loads.iter();
    let offered: f64 = loads.map(|load| load.expected(&span) / LINE_EVERY).sum();
    let served = Tally::sum(recent).served as f64 / LINE_EVERY;
    let length =
        (FULL_BAR as f64 * served / drill.scenario.services[0].capacity()).round() as usize;
    let bar = "█".repeat(length.min(FULL_BAR));
    let critical = drill.protected(recent);
    let critical = Measure::Protected.show(percent(critical.served, critical.offered));
    format!("{now:4} s {offered:10.0} {served:9.0} {bar:·<FULL_BAR$} {critical:>16}")
}

fn summary(contest: &Contest) -> Table {
    let labels = (contest.runs.iter()).map(|run| run.contender.label(&contest.drill));
    let mut table = Table::new([""].into_iter().chain(labels));
    for (label, measure) in [
        ("Goodput, of the service's capacity", Measure::Goodput),
        ("Critical requests served", Measure::Protected),
        ("p99 of those served", Measure::ProtectedP99),
    ] {
        let figures = contest.runs.iter().map(|run| contest.show(measure, run));
        table.push([label.to_owned()].into_iter().chain(figures));
    }
    table
}
