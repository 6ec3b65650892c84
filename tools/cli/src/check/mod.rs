//! `spillway check`. An error is for what cannot work, and a warning for what is unwise.

mod bootstrap;
mod findings;
mod listener;
mod names;
mod placement;
mod references;
mod subject;

use std::io::Write;
use std::path::PathBuf;

use anyhow::ensure;
use spillway::policy::{Mode, Policy};

use crate::file::{ABSENT, PolicyFile};
use findings::Findings;
use subject::Subject;

/// Eight times what the longest list takes, if each of its rules has a path and two methods.
const RULE_COMPARISONS: usize = 4_000_000_000;

#[derive(clap::Args)]
pub struct Args {
    /// YAML or JSON files, or - for standard input
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
}

impl Args {
    /// Goes on after a fault, so that one run reports on every policy.
    pub fn run(self, out: &mut dyn Write) -> anyhow::Result<()> {
        let mut findings = Findings::default();
        for path in &self.files {
            match PolicyFile::read(path) {
                Ok(file) => check_file(&file, &mut findings, out)?,
                Err(fault) => findings.unreadable(&fault),
            }
        }
        ensure!(findings.errors() == 0, "{findings}");
        if !findings.is_empty() {
            ensure!(
                !self.strict,
                "{findings}\nWith --strict, warnings fail the check."
            );
            eprintln!("{findings}");
        }
        Ok(())
    }
}

fn check_file(
    file: &PolicyFile,
    findings: &mut Findings,
    out: &mut dyn Write,
) -> anyhow::Result<()> {
    let mut earlier = Vec::new();
    for found in &file.policies {
        let subject = match Subject::new(file, found) {
            Ok(subject) => subject,
            Err(fault) => {
                findings.unreadable(&fault);
                continue;
            }
        };
        let errors_before = findings.errors();
        check_policy(&subject, &earlier, findings);
        if findings.errors() == errors_before {
            let summary = if found.is_absent() {
                ABSENT.into()
            } else {
                summary(&subject.policy)
            };
            writeln!(out, "{}: ok: {summary}", file.place(found.line))?;
        }
        earlier.push(subject);
    }
    for other in &file.other_plugins {
        let place = file.place(other.line);
        writeln!(
            out,
            "{place}: skipped: this plugin does not mention Spillway"
        )?;
    }
    Ok(())
}

fn check_policy(subject: &Subject, earlier: &[Subject], findings: &mut Findings) {
    for fault in subject.policy.unreachable_rules(RULE_COMPARISONS) {
        findings.error(subject.place_of(&fault.path), &fault);
    }
    placement::check(subject, findings);
    references::check(subject, findings);
    names::check(subject, earlier, findings);
    listener::check(subject, findings);
    bootstrap::check(subject, findings);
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
