//! The `spillway` command. It reads policies with the filter's own code.

mod check;
mod explain;
mod file;
mod init;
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

/// `envoy/envoy.yaml`, the one place that has Envoy's recommended settings.
const SHIPPED_CONFIG: &str = include_str!("envoy.yaml");

/// Tools for Spillway, the overload filter for Envoy and Istio
#[derive(Parser)]
#[command(name = "spillway", version)]
enum Command {
    /// Write an Envoy config that protects a service
    Init(init::Args),
    /// Check policies, and the Envoy, Istio or Envoy Gateway files around them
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
            Self::Init(args) => args.run(out),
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
