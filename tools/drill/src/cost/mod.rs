//! What the filter costs Envoy: CPU for each request, CPU while idle, memory and size.

mod bench;
mod commands;
mod comparisons;
mod footprint;
mod growth;
pub mod process;
mod rounds;
mod workload;

use std::path::PathBuf;

use clap::ValueEnum;

#[derive(Debug, clap::Args)]
pub struct Options {
    /// The parts to run [default: all]
    #[arg(value_name = "PART")]
    parts: Vec<Part>,
    /// The rows to run, with commas between, such as empty,bucket [default: all]
    #[arg(long, value_delimiter = ',')]
    rows: Vec<String>,
    /// How many rounds each row gets [default: from 15 to 101, by the part]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: Option<u32>,
    /// The Spillway module to load
    #[arg(long, value_name = "FILE", default_value = "dist/spillway.wasm")]
    module: PathBuf,
    /// Another build of Spillway, to get rows in `filters`
    #[arg(long, value_name = "FILE")]
    against: Option<PathBuf>,
    /// The module of the filter that does nothing
    #[arg(long, value_name = "FILE", default_value = "dist/empty-filter.wasm")]
    empty_module: PathBuf,
    /// The module of the filter that only makes host calls
    #[arg(long, value_name = "FILE", default_value = "dist/calls-filter.wasm")]
    calls_module: PathBuf,
    /// The command to time
    #[arg(long, value_name = "FILE", default_value = "dist/spillway")]
    cli: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Part {
    /// Spillway beside no filter, Envoy's own filters and an empty Wasm filter, in bursts that reach its limit
    Filters,
    /// The same in a calm pool, under steady load from wrk
    Wrk,
    /// Throttling and shedding, beside serving
    Refusals,
    /// Eight workers on one rate-limit key
    HotKey,
    /// 100 and 1,000 rules of each kind
    Rules,
    /// 1 and 200 regexes, on long paths
    Regexes,
    /// Few and many callers, and waiters
    Crowds,
    /// With `admin`: an ordinary request, the status and the dashboard
    Admin,
    /// 50 and 500 clusters with one request a second each
    Clusters,
    /// Reloads, and each command of the CLI
    Commands,
    /// A proxy with no traffic
    Idle,
    /// A million distinct callers
    Memory,
    /// The module's size
    Size,
}

/// Prints each part's result, as Markdown, as soon as it is known.
pub async fn measure(options: &Options) -> anyhow::Result<()> {
    let parts = match options.parts.as_slice() {
        [] => Part::value_variants(),
        chosen => chosen,
    };
    for part in parts {
        let compare = async |comparison| rounds::compare(comparison, options).await;
        let compare_pairs = async |pairs| rounds::compare_pairs(pairs, options).await;
        let result = match part {
            Part::Filters => compare(comparisons::filters(options)).await,
            Part::Wrk => compare(comparisons::filters_under_wrk(options)).await,
            Part::Refusals => compare(comparisons::refusals(options)).await,
            Part::HotKey => compare(comparisons::hot_key(options)).await,
            Part::Rules => compare_pairs(growth::rules(options)).await,
            Part::Regexes => compare_pairs(growth::regexes(options)).await,
            Part::Crowds => compare_pairs(growth::crowds(options)).await,
            Part::Admin => compare_pairs(growth::admin(options)).await,
            Part::Clusters => {
                let few = compare(comparisons::clusters(options, 50, "50 clusters")).await?;
                let many = compare(comparisons::clusters(options, 500, "500 clusters")).await?;
                Ok(format!("{few}\n{many}"))
            }
            Part::Commands => commands::commands(options).await,
            Part::Idle => footprint::idle(options).await,
            Part::Memory => footprint::memory(options).await,
            Part::Size => footprint::size(options),
        };
        println!("{}", result?);
    }
    Ok(())
}
