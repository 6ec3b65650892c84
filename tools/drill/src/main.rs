use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::thread::available_parallelism;

use anyhow::ensure;
use clap::builder::PossibleValuesParser;
use clap::{Args, Parser, ValueEnum};
use spillway_drill::drill::{self, Variation};
use spillway_drill::run::{self, Contender, Setup};
use spillway_drill::score::Contest;
use spillway_drill::{cost, demo, report};

/// Measures Spillway through a real Envoy
#[derive(Parser)]
enum Command {
    /// Overloads a model service, without and with the filter
    Demo(Setup),
    /// Runs overload drills, beside Envoy's own protections
    Run(Drills),
    /// Measures the CPU and memory that the filter takes
    Cost(cost::Options),
}

#[derive(Args)]
struct Drills {
    /// The drills to run [default: all]
    #[arg(value_name = "DRILL", value_parser = drill_names())]
    names: Vec<String>,
    /// The contenders to run, with commas between [default: all]
    #[arg(long, short, value_delimiter = ',')]
    contenders: Vec<Contender>,
    /// How many runs go at once [default: one for each core]
    #[arg(long, short)]
    jobs: Option<NonZeroUsize>,
    /// Where the report and its images go
    #[arg(long, value_name = "FOLDER", default_value = "dist/drills")]
    out: PathBuf,
    /// Exits with an error if a target is missed
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    setup: Setup,
    #[command(flatten)]
    variation: Variation,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Demo(setup) => save(&[demo::play(&setup).await?], Path::new("dist/demo")),
        Command::Run(options) => run_drills(options).await,
        Command::Cost(options) => cost::measure(&options).await,
    }
}

fn drill_names() -> PossibleValuesParser {
    let drills = drill::all(&Variation::default());
    PossibleValuesParser::new(drills.iter().map(|drill| drill.name))
}

async fn run_drills(options: Drills) -> anyhow::Result<()> {
    let mut drills = drill::all(&options.variation);
    drills.retain(|it| options.names.is_empty() || options.names.iter().any(|n| n == it.name));
    let mut contenders = Contender::value_variants().to_vec();
    contenders.retain(|it| options.contenders.is_empty() || options.contenders.contains(it));

    let jobs = options.jobs.map_or_else(available_parallelism, Ok)?;
    let contests = run::play_all(drills, &contenders, &options.setup, jobs).await?;
    ensure!(!contests.is_empty(), "those drills have other contenders");
    println!("\n{}", report::markdown(&contests));
    save(&contests, &options.out)?;
    let misses = contests.iter().flat_map(Contest::misses).count();
    ensure!(!options.strict || misses == 0, "missed targets: {misses}");
    Ok(())
}

fn save(contests: &[Contest], folder: &Path) -> anyhow::Result<()> {
    println!("Plots: {}", report::save(contests, folder)?.display());
    Ok(())
}
