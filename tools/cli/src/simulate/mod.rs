//! `spillway simulate`.

mod bounds;
mod flags;
mod report;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use serde_saphyr::UserMessageFormatter;
use spillway::policy::Mode;
use spillway_sim::{Scenario, Simulation};

use crate::file::OnePolicy;
use flags::Flags;
use report::Comparison;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    policy: OnePolicy,
    /// Run a policy that only observes as if it enforced
    #[arg(long)]
    enforce: bool,
    /// Also draw the run, as an SVG file
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// A YAML or JSON file that describes services, loads and faults, in place of the flags below
    #[arg(long, value_name = "FILE", conflicts_with = "Flags")]
    scenario: Option<PathBuf>,
    #[command(flatten)]
    flags: Flags,
}

impl Args {
    pub fn run(self, out: &mut dyn Write) -> anyhow::Result<()> {
        let policy = if self.enforce {
            self.policy.load_enforcing()?
        } else {
            self.policy.load()?
        };
        if policy.mode == Mode::Observe {
            writeln!(
                out,
                "The policy only observes, so it changes nothing. Try --enforce.\n"
            )?;
        }
        let scenario = match &self.scenario {
            Some(path) => read_scenario(path).with_context(|| path.display().to_string())?,
            None => self.flags.scenario(&policy)?,
        };
        bounds::check(&scenario)?;
        let comparison = Comparison {
            without: bounds::finish(Simulation::without_filter(&scenario))?,
            with: bounds::finish(Simulation::new(&scenario, policy))?,
            scenario,
        };
        comparison.write(out)?;
        if let Some(path) = self.plot {
            fs::write(&path, comparison.svg()).with_context(|| path.display().to_string())?;
        }
        Ok(())
    }
}

fn read_scenario(path: &Path) -> anyhow::Result<Scenario> {
    serde_saphyr::from_reader(fs::File::open(path)?)
        .map_err(|fault| anyhow!(fault.render_with_formatter(&UserMessageFormatter)))
}
