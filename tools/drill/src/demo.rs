//! The spike, without and with the filter, told as it happens.

use crate::drill::{self, Drill, Variation};
use crate::load::Record;
use crate::run::{self, Contender, Setup};
use crate::score::{Contest, Measure, series};
use crate::table::Table;
use crate::time::Seconds;

const LINE_EVERY: Seconds = 2.0;
/// The length of the bar when the service works at its capacity.
const FULL_BAR: usize = 20;

pub async fn play(setup: &Setup) -> anyhow::Result<Contest> {
    let drill = drill::spike(&Variation::default());
    println!(
        "A service that can do {:.0} requests/s, behind a real Envoy.\n{}\n\
         One request in ten is critical. Clients give up after {} s.\n\
         Spillway's whole policy, with no limit in it: {}",
        drill.services[0].capacity(),
        drill.story,
        drill.load.deadline,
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
    let mut recent: Vec<Record> = Vec::new();
    let mut next_line = LINE_EVERY;
    move |record| {
        if record.last().ended >= next_line && next_line < drill.load.duration {
            println!("{}", progress_line(drill, next_line, &recent));
            recent.clear();
            next_line += LINE_EVERY;
        }
        recent.push(record.clone());
    }
}

fn progress_line(drill: &Drill, now: Seconds, recent: &[Record]) -> String {
    let span = now - LINE_EVERY..now;
    let offered: f64 = (drill.load.traffic.iter())
        .map(|traffic| traffic.rate.total(&span) / LINE_EVERY)
        .sum();
    let served = recent.iter().filter_map(Record::served).count() as f64 / LINE_EVERY;
    let length = (FULL_BAR as f64 * served / drill.services[0].capacity()).round() as usize;
    let bar = "█".repeat(length.min(FULL_BAR));
    let critical = series::served_percent(recent.iter().filter(|it| drill.protects(it)));
    let critical = Measure::Protected.show(critical);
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
