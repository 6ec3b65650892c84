//! Scores the filter in virtual time, on the drills and on cases drawn at random.

mod drills;
mod harm;
mod overloads;
mod timeline;
mod trace;

use std::ops::Range;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use spillway_sim::drills::Variation;

/// Scores the filter in virtual time. Without a command it runs all that need no file.
#[derive(Parser)]
struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// Gives a parameter of the auto limit another value, to see what it is worth
    #[arg(long, global = true, value_name = "NAME=VALUE", value_parser = setting)]
    set: Vec<(String, f64)>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Ordinary events, with and without the filter. Only cases that no filter serves are counted
    Harm(Seeds),
    /// Overloads by equal requests
    Overloads {
        #[command(flatten)]
        seeds: Seeds,
        /// Only the cases that are quick to simulate, which are also the hardest
        #[arg(long)]
        small: bool,
    },
    /// The fairness drills, with other costs, task lengths and numbers of proxies
    Fairness(Seeds),
    /// Replays a trace of requests to a language model at three times a batching server's capacity
    Trace {
        /// A CSV file with a header, and then a time, input tokens and output tokens in each row
        file: PathBuf,
    },
    /// The smaller overloads, twelve times as long
    Long(Seeds),
    /// The drills that `make drills` plays on real Envoy
    Drills {
        #[command(flatten)]
        seeds: Seeds,
        /// Drills, or the groups harm, overload and fairness [default: all]
        names: Vec<String>,
        #[command(flatten)]
        variation: Variation,
    },
}

#[derive(Clone, Copy, Default, clap::Args)]
struct Seeds {
    /// The first seed
    #[arg(default_value_t = 0)]
    first: u32,
    /// How many to run; 1 prints a timeline [default: 200 cases, or 20 seeds of each drill]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    count: Option<u32>,
}

impl Seeds {
    fn range(self, usual_count: u32) -> Range<u64> {
        let first = u64::from(self.first);
        first..first + u64::from(self.count.unwrap_or(usual_count))
    }
}

impl Command {
    fn all() -> Vec<Self> {
        let seeds = Seeds::default();
        let drills = Self::Drills {
            seeds,
            names: Vec::new(),
            variation: Variation::default(),
        };
        vec![
            Self::Harm(seeds),
            drills,
            Self::Overloads {
                seeds,
                small: false,
            },
            Self::Fairness(seeds),
            Self::Long(seeds),
        ]
    }

    fn run(self) -> Result<(), String> {
        match self {
            Self::Harm(seeds) => harm::sweep(seeds.range(200)),
            Self::Overloads { seeds, small } => overloads::short(seeds.range(200), small),
            Self::Fairness(seeds) => drills::drawn(seeds.range(200)),
            Self::Trace { file } => trace::sweep(&file)?,
            Self::Long(seeds) => overloads::long(seeds.range(200)),
            Self::Drills {
                seeds,
                names,
                variation,
            } => {
                drills::sweep(
                    &spillway_sim::drills::select(&names, &variation)?,
                    seeds.range(20),
                );
            }
        }
        println!();
        Ok(())
    }
}

impl Args {
    fn run(self) -> Result<(), String> {
        let parameters = serde_json::from_value(self.set.into_iter().collect());
        let parameters = parameters.map_err(|error| error.to_string())?;
        spillway_sim::cases::PARAMETERS.get_or_init(|| parameters);
        let commands = self.command.map_or_else(Command::all, |one| vec![one]);
        commands.into_iter().try_for_each(Command::run)
    }
}

fn setting(text: &str) -> Result<(String, f64), &'static str> {
    let parse = |(name, value): (&str, &str)| Some((name.to_owned(), value.parse().ok()?));
    text.split_once('=')
        .and_then(parse)
        .ok_or("expected NAME=NUMBER")
}

fn main() -> ExitCode {
    if let Err(message) = Args::parse().run() {
        eprintln!("error: {message}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
