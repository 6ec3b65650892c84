//! What the filter costs Envoy: CPU for each request, CPU while idle, memory and size.

mod bench;
mod comparisons;
mod footprint;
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
    /// The rows to run, with commas between, such as empty,spillway [default: all]
    #[arg(long, value_delimiter = ',')]
    rows: Vec<String>,
    /// How many rounds each row gets
    #[arg(long, default_value_t = 31, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// The Spillway module to load
    #[arg(long, value_name = "FILE", default_value = "dist/spillway.wasm")]
    module: PathBuf,
    /// Another build of Spillway, to get a row in `filters`
    #[arg(long, value_name = "FILE")]
    against: Option<PathBuf>,
    /// The module of the filter that does nothing
    #[arg(long, value_name = "FILE", default_value = "dist/empty-filter.wasm")]
    empty_module: PathBuf,
    /// The module of the filter that only makes host calls
    #[arg(long, value_name = "FILE", default_value = "dist/calls-filter.wasm")]
    calls_module: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Part {
    /// Spillway beside no filter, Envoy's own filters and an empty Wasm filter
    Filters,
    /// Throttling and shedding, beside serving
    Refusals,
    /// Eight workers on one rate-limit key
    HotKey,
    /// 10 and 1,000 rate limits
    Rules,
    /// 10 and 100,000 callers
    Callers,
    /// A queue of 100 and of 10,000
    Waiters,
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
        let result = match part {
            Part::Filters => compare(comparisons::filters(options)).await,
            Part::Refusals => compare(comparisons::refusals(options)).await,
            Part::HotKey => compare(comparisons::hot_key(options)).await,
            Part::Rules => compare(comparisons::rules(options)).await,
            Part::Callers => compare(comparisons::callers(options)).await,
            Part::Waiters => compare(comparisons::waiters(options)).await,
            Part::Idle => footprint::idle(options).await,
            Part::Memory => footprint::memory(options).await,
            Part::Size => footprint::size(options),
        };
        println!("{}", result?);
    }
    Ok(())
}
