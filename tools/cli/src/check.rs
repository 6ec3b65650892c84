//! `spillway check`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::ensure;
use spillway::policy::{Mode, Policy};

use crate::file::{ABSENT, PolicyFile};

#[derive(clap::Args)]
pub struct Args {
    /// YAML or JSON files, or - for standard input
    #[arg(required = true)]
    files: Vec<PathBuf>,
}

impl Args {
    /// Goes on after a fault, so that one run reports on every policy.
    pub fn run(self, out: &mut dyn Write) -> anyhow::Result<()> {
        let mut faults = Vec::new();
        for path in &self.files {
            match PolicyFile::read(path) {
                Ok(file) => report(&file, &mut faults, out)?,
                Err(fault) => faults.push(format!("{fault:#}")),
            }
        }
        ensure!(faults.is_empty(), faults.join("\n"));
        Ok(())
    }
}

fn report(file: &PolicyFile, faults: &mut Vec<String>, out: &mut dyn Write) -> anyhow::Result<()> {
    for found in &file.policies {
        match file.compile(found) {
            Ok(_) if found.is_absent() => {
                writeln!(out, "{}: ok: {ABSENT}", file.place(found.line))?
            }
            Ok(policy) => writeln!(out, "{}: ok: {}", file.place(found.line), summary(&policy))?,
            Err(fault) => faults.push(format!("{fault:#}")),
        }
    }
    for other in &file.other_plugins {
        writeln!(
            out,
            "{}: skipped: this plugin does not mention Spillway",
            file.place(other.line)
        )?;
    }
    Ok(())
}

/// Shows at a glance whether a section was lost to a slip of indentation.
fn summary(policy: &Policy) -> String {
    let counts = [
        (policy.identity.class_rules.len(), "class rule"),
        (policy.rate_limits.len(), "rate limit"),
        (policy.pools.len(), "named pool"),
        (policy.features.len(), "feature"),
        (policy.signals.len(), "signal"),
        (policy.shed.len(), "shed rule"),
    ];
    let mode = match policy.mode {
        Mode::Enforce => "enforces",
        Mode::Observe => "only observes",
    };
    let mut summary = format!("{} {mode}", policy.name.as_deref().unwrap_or("the policy"));
    for (count, noun) in counts.into_iter().filter(|(count, _)| *count > 0) {
        summary += &format!(", {count} {noun}{}", if count == 1 { "" } else { "s" });
    }
    summary
}
