//! Compares rows in short, interleaved rounds, so that a noisy machine disturbs all of them alike.

use anyhow::ensure;

use super::Options;
use super::bench::{Bench, Row};
use super::workload::Workload;
use spillway_sim::statistics::quantile;

use crate::table::Table;

pub struct Comparison {
    pub title: &'static str,
    pub rows: Vec<Row>,
    /// Each of these rows gets a column of ratios to it.
    pub references: &'static [&'static str],
}

struct Measured {
    bench: Bench,
    /// CPU per request, in each round.
    micros: Vec<f64>,
}

pub async fn compare(comparison: Comparison, options: &Options) -> anyhow::Result<String> {
    let mut rows = comparison.rows;
    let names: Vec<_> = rows.iter().map(|row| row.name).collect();
    rows.retain(|row| options.rows.is_empty() || options.rows.iter().any(|it| it == row.name));
    ensure!(!rows.is_empty(), "this part has the rows {names:?}");
    // Longer rounds are fewer, to take the same time.
    let requests = rows[0].workload.round;
    let rounds = (options.rounds * Workload::default().round).div_ceil(requests);

    let mut measured = Vec::new();
    for row in rows {
        let mut bench = Bench::start(row).await?;
        bench.warm_up().await?;
        let micros = Vec::new();
        measured.push(Measured { bench, micros });
    }
    for _ in 0..rounds {
        let mut order: Vec<_> = measured.iter_mut().collect();
        fastrand::Rng::with_seed(order[0].micros.len() as u64).shuffle(&mut order);
        for row in order {
            row.micros.push(1e6 * row.bench.round().await?);
        }
    }
    Ok(format!(
        "{}: median (quartiles) of {rounds} rounds of {requests} requests\n\n{}",
        comparison.title,
        table(&measured, comparison.references)
    ))
}

fn table(measured: &[Measured], references: &[&str]) -> Table {
    let is_reference = |row: &&Measured| references.contains(&row.bench.name);
    let references: Vec<_> = measured.iter().filter(is_reference).collect();
    let ratio_headings = references
        .iter()
        .map(|row| format!("× `{}`", row.bench.name));
    let headings = ["Row", "", "CPU per request, µs"].map(String::from);
    let mut table = Table::new(headings.into_iter().chain(ratio_headings));
    for row in measured {
        let mut cells = vec![
            format!("`{}`", row.bench.name),
            row.bench.label.to_owned(),
            spread(&row.micros, 1),
        ];
        cells.extend(references.iter().map(|reference| ratio(row, reference)));
        table.push(cells);
    }
    table
}

/// Taken round by round, which cancels slow changes in the machine's speed.
fn ratio(row: &Measured, reference: &Measured) -> String {
    if row.bench.name == reference.bench.name {
        return "1".into();
    }
    let pairs = row.micros.iter().zip(&reference.micros);
    spread(&pairs.map(|(own, base)| own / base).collect::<Vec<_>>(), 2)
}

fn spread(values: &[f64], decimals: usize) -> String {
    let [low, median, high] = [0.25, 0.5, 0.75].map(|it| quantile(values.iter().copied(), it));
    format!("{median:.decimals$} ({low:.decimals$}–{high:.decimals$})")
}
