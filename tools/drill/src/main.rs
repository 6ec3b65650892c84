use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::thread::available_parallelism;

use anyhow::ensure;
use clap::{Args, Parser};
use serde_json::{Map, Value};
use spillway_drill::contest::Contest;
use spillway_drill::run::{self, Contender, Setup};
use spillway_drill::{cost, demo, report, servers};
use spillway_sim::drills::{Drill, Variation};

/// Measures Spillway through a real Envoy
#[derive(Parser)]
enum Command {
    /// Overloads a model service, without and with the filter
    Demo(Setup),
    /// Runs drills, beside no filter and Envoy's own protections
    Run(Drills),
    /// Measures the CPU and memory that the filter takes
    Cost(cost::Options),
}

#[derive(Args)]
struct Drills {
    /// The drills to run, or groups of them such as harm, overload and servers [default: all]
    #[arg(value_name = "DRILL")]
    names: Vec<String>,
    /// The contenders to run, with commas between [default: all]
    #[arg(long, short, value_delimiter = ',')]
    contenders: Vec<Contender>,
    /// How many runs go at once [default: one for each core]
    #[arg(long, short)]
    jobs: Option<NonZeroU16>,
    /// How many seeds to run, from --seed on
    #[arg(long, value_name = "N", default_value = "1")]
    seeds: NonZeroU16,
    /// Where the report and its images go
    #[arg(long, value_name = "FOLDER", default_value = "dist/drills")]
    out: PathBuf,
    /// Exits with an error if a target is missed
    #[arg(long)]
    strict: bool,
    /// Sections to set in Spillway's policy, such as "concurrency: {algorithm: fixed, limit: 20}"
    #[arg(long, value_name = "YAML", value_parser = sections)]
    policy: Option<Map<String, Value>>,
    #[command(flatten)]
    setup: Setup,
    #[command(flatten)]
    variation: Variation,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    // A drill can have thousands of connections, and the usual limit is 1,024.
    rlimit::increase_nofile_limit(u64::MAX)?;
    match Command::parse() {
        Command::Demo(setup) => save(&[demo::play(&setup).await?], Path::new("dist/demo")),
        Command::Run(options) => run_drills(options).await,
        Command::Cost(options) => cost::measure(&options).await,
    }
}

fn sections(yaml: &str) -> Result<Map<String, Value>, String> {
    serde_saphyr::from_str(yaml).map_err(|error| error.to_string())
}

fn set_sections(drill: &mut Drill, sections: &Map<String, Value>) {
    for (name, section) in sections {
        drill.policy[name] = section.clone();
        if let Some(baseline) = &mut drill.baseline {
            baseline.policy[name] = section.clone();
        }
    }
}

async fn run_drills(options: Drills) -> anyhow::Result<()> {
    let mut drills = servers::select(&options.names, &options.variation).await?;
    if let Some(sections) = &options.policy {
        drills
            .iter_mut()
            .for_each(|drill| set_sections(drill, sections));
    }
    let cores = || anyhow::Ok(available_parallelism()?.try_into()?);
    let jobs = options.jobs.map_or_else(cores, Ok)?;
    let setup = &options.setup;
    let seeds = setup.seed..setup.seed.saturating_add(options.seeds.get().into());
    let contests = run::play_all(drills, &options.contenders, setup, seeds, jobs).await?;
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
