//! Turns what happened in a run into figures, and holds them against targets.

mod measure;
pub mod series;

use std::fmt;

pub use self::measure::Measure;
use crate::drill::Drill;
use crate::load::{Answer, Record};
use crate::run::{Contender, Run};
use crate::statistics::quantile;

/// Lateness beyond this is a visible part of the latencies that drills judge.
const TOLERATED_LATENESS_MS: f64 = 20.0;

#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub measure: Measure,
    side: Side,
    bound: f64,
    unit: Unit,
}

#[derive(Clone, Copy, Debug)]
enum Side {
    AtLeast,
    AtMost,
}

#[derive(Clone, Copy, Debug)]
enum Unit {
    Absolute,
    TimesBaseline,
}

impl Measure {
    pub fn at_least(self, bound: f64) -> Target {
        Target {
            measure: self,
            side: Side::AtLeast,
            bound,
            unit: Unit::Absolute,
        }
    }

    pub fn at_most(self, bound: f64) -> Target {
        Target {
            side: Side::AtMost,
            ..self.at_least(bound)
        }
    }
}

impl Target {
    pub fn times_baseline(self) -> Self {
        let unit = Unit::TimesBaseline;
        Self { unit, ..self }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let sign = match self.side {
            Side::AtLeast => '≥',
            Side::AtMost => '≤',
        };
        let unit = match self.unit {
            Unit::Absolute => self.measure.unit(),
            Unit::TimesBaseline => "× baseline",
        };
        write!(f, "{sign} {}{unit}", self.bound)
    }
}

/// A drill, with one run for each contender.
pub struct Contest {
    pub drill: Drill,
    pub runs: Vec<Run>,
}

impl Contest {
    pub fn run_of(&self, contender: Contender) -> Option<&Run> {
        self.runs.iter().find(|run| run.contender == contender)
    }

    pub fn show(&self, measure: Measure, run: &Run) -> String {
        measure.show(measure.of(&self.drill, run))
    }

    /// Whether Spillway met the target. `None` if a run that it needs was left out.
    pub fn met(&self, target: &Target) -> Option<bool> {
        let value = |contender| Some(target.measure.of(&self.drill, self.run_of(contender)?));
        let bound = match target.unit {
            Unit::Absolute => target.bound,
            Unit::TimesBaseline => target.bound * value(Contender::Baseline)?,
        };
        Some(match target.side {
            Side::AtLeast => value(Contender::Spillway)? >= bound,
            Side::AtMost => value(Contender::Spillway)? <= bound,
        })
    }

    /// A sentence for each target that Spillway missed.
    pub fn misses(&self) -> Vec<String> {
        let Some(run) = self.run_of(Contender::Spillway) else {
            return Vec::new();
        };
        let targets = self.drill.targets.iter();
        let missed = targets.filter(|target| self.met(target) == Some(false));
        let describe = |target: &Target| {
            let (label, found) = (target.measure.label(), self.show(target.measure, run));
            format!("{}: {label} {found}, target {target}", self.drill.name)
        };
        missed.map(describe).collect()
    }

    /// A sentence for each way in which the machine may have bent a run's figures.
    pub fn caveats(&self) -> Vec<String> {
        let of_run = |run: &Run| {
            let (drill, label) = (self.drill.name, run.contender.label(&self.drill));
            let caveats = [lateness(&run.records), broken_connections(&run.records)];
            (caveats.into_iter().flatten()).map(move |text| format!("{drill}, {label}: {text}"))
        };
        self.runs.iter().flat_map(of_run).collect()
    }
}

fn lateness(records: &[Record]) -> Option<String> {
    let late_ms = |share| 1000.0 * quantile(records.iter().map(Record::lateness), share);
    let (p99, worst) = (late_ms(0.99), late_ms(1.0));
    (p99 > TOLERATED_LATENESS_MS)
        .then(|| format!("the generator ran late, by {p99:.0} ms at p99 and {worst:.0} ms at most"))
}

fn broken_connections(records: &[Record]) -> Option<String> {
    let attempts = records.iter().flat_map(|record| &record.attempts);
    let broken = attempts.filter(|it| it.answer == Answer::Broken).count();
    (broken > 0).then(|| format!("{broken} connections failed"))
}

#[cfg(test)]
mod tests;
