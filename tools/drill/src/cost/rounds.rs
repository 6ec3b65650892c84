//! Compares rows in short rounds, so that a noisy machine disturbs all of them alike.

use anyhow::ensure;
use futures_util::future::try_join_all;
use spillway_sim::statistics::quantile;

use super::Options;
use super::bench::{Bench, Row};
use crate::table::Table;

/// Of a steady load, until its pools are calm.
const SETTLING_ROUNDS: u32 = 5;

pub struct Comparison {
    pub title: &'static str,
    pub rows: Vec<Row>,
    /// Each of these rows gets a column of ratios to it.
    pub references: &'static [&'static str],
    pub rounds: u32,
}

/// One job at two sizes. The name of the first row is the pair's, and the labels are the sizes.
pub type Pair = [Row; 2];

struct Measured {
    bench: Bench,
    /// CPU per request, in each round.
    micros: Vec<f64>,
}

pub async fn compare(comparison: Comparison, options: &Options) -> anyhow::Result<String> {
    let rows = chosen(comparison.rows, |row| row.name, options)?;
    let rounds = options.rounds.unwrap_or(comparison.rounds);
    let measured = measure(rows, rounds).await?;
    let (title, table) = (comparison.title, table(&measured, comparison.references));
    Ok(format!("{title}, {rounds} rounds\n\n{table}"))
}

pub async fn compare_pairs(pairs: Vec<Pair>, options: &Options) -> anyhow::Result<String> {
    let rounds = options.rounds.unwrap_or(15);
    let mut table = Table::new(["Row", "Small", "µs", "Large", "µs", "Ratio"]);
    for pair in chosen(pairs, |pair| pair[0].name, options)? {
        let measured = measure(pair.into(), rounds).await?;
        let sizes = (measured.iter()).flat_map(|row| [row.bench.label.into(), median(row)]);
        let name = format!("`{}`", measured[0].bench.name);
        table.push(
            [name]
                .into_iter()
                .chain(sizes)
                .chain([ratio(&measured[1], &measured[0])]),
        );
    }
    Ok(format!(
        "CPU per request at two sizes, {rounds} rounds\n\n{table}"
    ))
}

fn chosen<T>(mut all: Vec<T>, name: fn(&T) -> &str, options: &Options) -> anyhow::Result<Vec<T>> {
    let names = Vec::from_iter(all.iter().map(name)).join(", ");
    all.retain(|row| options.rows.is_empty() || options.rows.iter().any(|it| it == name(row)));
    ensure!(!all.is_empty(), "this part has the rows {names}");
    Ok(all)
}

async fn measure(rows: Vec<Row>, rounds: u32) -> anyhow::Result<Vec<Measured>> {
    let mut measured = Vec::new();
    for row in rows {
        let mut bench = Bench::start(row).await?;
        bench.warm_up().await?;
        let micros = Vec::new();
        measured.push(Measured { bench, micros });
    }
    match measured.iter().all(|row| row.bench.is_steady()) {
        true => all_at_once(&mut measured, rounds).await?,
        false => in_turn(&mut measured, rounds).await?,
    }
    Ok(measured)
}

/// A pool that has been idle takes a round for a surge. So steady rows never stop, and share the core.
async fn all_at_once(measured: &mut [Measured], rounds: u32) -> anyhow::Result<()> {
    for round in 0..SETTLING_ROUNDS + rounds {
        let seconds = try_join_all(measured.iter_mut().map(|row| row.bench.round())).await?;
        if round >= SETTLING_ROUNDS {
            for (row, seconds) in measured.iter_mut().zip(seconds) {
                row.micros.push(1e6 * seconds);
            }
        }
    }
    Ok(())
}

async fn in_turn(measured: &mut [Measured], rounds: u32) -> anyhow::Result<()> {
    for round in 0..rounds {
        let mut order: Vec<_> = measured.iter_mut().collect();
        fastrand::Rng::with_seed(round.into()).shuffle(&mut order);
        for row in order {
            row.micros.push(1e6 * row.bench.round().await?);
        }
    }
    Ok(())
}

fn table(measured: &[Measured], references: &[&str]) -> Table {
    let is_reference = |row: &&Measured| references.contains(&row.bench.name);
    let references: Vec<_> = measured.iter().filter(is_reference).collect();
    let ratio_headings = references
        .iter()
        .map(|row| format!("× `{}`", row.bench.name));
    let headings = ["Row", "", "µs"].map(String::from);
    let mut table = Table::new(headings.into_iter().chain(ratio_headings));
    for row in measured {
        let (name, label) = (format!("`{}`", row.bench.name), row.bench.label.into());
        let ratios = references.iter().map(|reference| ratio(row, reference));
        table.push([name, label, median(row)].into_iter().chain(ratios));
    }
    table
}

fn median(row: &Measured) -> String {
    format!("{:.1}", quantile(row.micros.iter().copied(), 0.5))
}

/// The median and its 95% interval. Ratios are taken round by round, which cancels slow changes in
/// the machine's speed.
fn ratio(row: &Measured, reference: &Measured) -> String {
    if std::ptr::eq(row, reference) {
        return "1".into();
    }
    let ratios = (row.micros.iter().zip(&reference.micros)).map(|(own, base)| own / base);
    // The number of rounds under the true median is binomial.
    let margin = (0.98 / (ratios.len() as f64).sqrt()).min(0.5);
    let [low, median, high] =
        [0.5 - margin, 0.5, 0.5 + margin].map(|share| quantile(ratios.clone(), share));
    format!("{median:.2} ({low:.2}–{high:.2})")
}
