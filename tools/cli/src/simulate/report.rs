//! A run without and with the policy, as tables and plots.

use std::io::{self, Write};

use spillway_sim::plot::{BLUE, GREEN, GREY, Line, ORANGE, PURPLE, Plot, RED};
use spillway_sim::{Load, Outcome, Point, Scenario, Tally};

use crate::table;

const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const MAX_BARS: usize = 60;

pub struct Comparison {
    pub scenario: Scenario,
    pub without: Outcome,
    pub with: Outcome,
}

impl Comparison {
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        for service in &self.scenario.services {
            let workers = u64::from(service.workers) * service.replicas as u64;
            let (name, work, capacity) = (&service.name, service.work.mean(), service.capacity());
            writeln!(
                out,
                "{name}: {workers} workers of {:.1} ms, so {capacity:.1} requests/s",
                work * 1e3
            )?;
        }
        writeln!(out)?;
        table::write(out, &self.tallies())?;
        let [without, with] =
            [&self.without, &self.with].map(|outcome| percent(self.goodput(outcome)));
        writeln!(
            out,
            "\nServed, of what capacity allowed: {without} without the policy, {with} with it.\n"
        )?;
        writeln!(
            out,
            "Over {:.0} s, each row up to its peak:",
            self.scenario.seconds
        )?;
        let lines = self.plots().into_iter().flat_map(|plot| plot.lines);
        table::write(
            out,
            &Vec::from_iter(lines.filter_map(|line| sparkline(&line))),
        )
    }

    pub fn svg(&self) -> String {
        spillway_sim::plot::svg(&self.plots(), 2)
    }

    /// Interval by interval, since spare capacity in a calm phase is of no use in the spike. An
    /// interval's capacity is for the service's own work, so that takes loads of only such requests.
    fn goodput(&self, outcome: &Outcome) -> f64 {
        let is_plain = |load: &Load| {
            load.costs.is_empty() && load.backend.is_none() && load.calls_in_all() == 1.0
        };
        if !self.scenario.loads.iter().all(is_plain) {
            return outcome.goodput;
        }
        let judged = outcome
            .timeline
            .iter()
            .filter(|point| self.scenario.judged().contains(&point.at));
        let possible: f64 = judged
            .clone()
            .map(|point| point.capacity.min(point.tally.offered as f64))
            .sum();
        judged.map(|point| point.tally.served).sum::<u64>() as f64 / possible.max(1.0)
    }

    fn tallies(&self) -> Vec<Vec<String>> {
        let heading = "|offered|served|degraded|throttled|shed|killed|failed|late|p50 ms|p99 ms";
        let mut rows = vec![heading.split('|').map(str::to_owned).collect()];
        for (title, outcome) in [
            ("without the policy", &self.without),
            ("with the policy", &self.with),
        ] {
            rows.push(tally_row(title.to_owned(), &outcome.total));
            if outcome.loads.len() > 1 {
                let loads = self.scenario.loads.iter().zip(&outcome.loads);
                rows.extend(
                    loads.map(|(load, tally)| tally_row(format!("  {}", load.name), tally)),
                );
            }
        }
        rows
    }

    fn plots(&self) -> [Plot; 4] {
        let Self {
            scenario,
            without,
            with,
        } = self;
        let line = |label, colour, outcome: &Outcome, value: &dyn Fn(&Point) -> f64| {
            Line::new(
                label,
                colour,
                outcome
                    .timeline
                    .iter()
                    .map(|point| (point.at, value(point))),
            )
        };
        let rate = |label, colour, outcome, count: fn(&Tally) -> u64| {
            line(label, colour, outcome, &|point| {
                count(&point.tally) as f64 / scenario.interval
            })
        };
        let p99 = |point: &Point| {
            if point.tally.served == 0 {
                f64::NAN
            } else {
                point.tally.latency_ms(0.99)
            }
        };
        let served = [
            rate("offered", GREY, with, |tally| tally.offered),
            rate("served without", RED, without, |tally| tally.served),
            rate("served with", BLUE, with, |tally| tally.served),
        ];
        let held_back = [
            rate("throttled", ORANGE, with, |tally| tally.throttled),
            rate("shed", RED, with, |tally| tally.shed),
            rate("killed", PURPLE, with, |tally| tally.killed),
            rate("degraded", GREEN, with, |tally| tally.degraded),
        ];
        let latency = [
            line("p99 without", RED, without, &p99),
            line("p99 with", BLUE, with, &p99),
        ];
        let pools = [
            line("limit", GREY, with, &|point| point.limit as f64),
            line("in flight", BLUE, with, &|point| point.in_flight as f64),
            line("waiting", ORANGE, with, &|point| point.queue_depth as f64),
        ];
        [
            Plot::new("Requests/s", served),
            Plot::new("What the policy did, requests/s", held_back),
            Plot::new("Latency of served requests, ms", latency),
            Plot::new("The filter's pools, requests", pools),
        ]
    }
}

fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

fn tally_row(title: String, tally: &Tally) -> Vec<String> {
    let or_dash = |count: u64, text: String| if count == 0 { "-".to_owned() } else { text };
    let counts = [
        tally.served,
        tally.degraded,
        tally.throttled,
        tally.shed,
        tally.killed,
        tally.failed,
        tally.late,
    ];
    let shares = counts.map(|count| or_dash(count, percent(count as f64 / tally.offered as f64)));
    let latencies =
        [0.5, 0.99].map(|share| or_dash(tally.served, format!("{:.0}", tally.latency_ms(share))));
    [title, tally.offered.to_string()]
        .into_iter()
        .chain(shares)
        .chain(latencies)
        .collect()
}

/// `None` for a line that never leaves 0.
fn sparkline(line: &Line) -> Option<Vec<String>> {
    let highest =
        |points: &[(f64, f64)]| points.iter().map(|(_, value)| *value).fold(0.0, f64::max);
    let peak = Some(highest(&line.points)).filter(|&peak| peak > 0.0)?;
    let bar = |points| BARS[(highest(points) / peak * (BARS.len() - 1) as f64).ceil() as usize];
    let bars = line
        .points
        .chunks(line.points.len().div_ceil(MAX_BARS))
        .map(bar)
        .collect();
    Some(vec![line.label.clone(), bars, format!("{peak:.0}")])
}
