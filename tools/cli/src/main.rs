//! The `spillway` command. It reads policies with the filter's own code.

mod check;
mod explain;
mod file;
mod remote;
mod simulate;
mod status;
mod switch;
mod token;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use spillway::policy::Policy;
use spillway_sim::table;

/// Tools for Spillway, the overload filter for Envoy and Istio
#[derive(Parser)]
#[command(name = "spillway", version)]
enum Command {
    /// Check policies, bare or inside Envoy, Istio or Envoy Gateway files
    Check(check::Args),
    /// Show the caller, class, pool and rules that a request would get
    Explain(explain::Args),
    /// Show what a policy would do under a load, beside no protection
    Simulate(simulate::Args),
    /// Print the policy's JSON Schema, for editors
    Schema,
    /// Show a running proxy's pools, switches, signals and latest changes
    Status(status::Args),
    /// Flip a switch of a running proxy
    Switch(switch::Args),
    /// Make an admin token, and the hash that goes into the policy
    Token(token::Args),
}

impl Command {
    fn run(self, out: &mut dyn Write) -> anyhow::Result<()> {
        match self {
            Self::Check(args) => args.run(out),
            Self::Explain(args) => args.run(out),
            Self::Simulate(args) => args.run(out),
            Self::Schema => Ok(writeln!(out, "{:#}", Policy::json_schema())?),
            Self::Status(args) => args.run(out),
            Self::Switch(args) => args.run(out),
            Self::Token(args) => args.run(out),
        }
    }
}

fn main() -> ExitCode {
    let Err(error) = Command::parse().run(&mut io::stdout()) else {
        return ExitCode::SUCCESS;
    };
    let reader_left = error
        .downcast_ref()
        .is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe);
    if !reader_left {
        eprintln!("{error:#}");
    }
    ExitCode::FAILURE
}
