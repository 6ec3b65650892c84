//! Bounds on measures, and whether a run keeps to them.

use std::fmt;

use super::{Drill, Measure};
use crate::outcome::Outcome;

#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub measure: Measure,
    side: Side,
    bound: f64,
    /// The bound is a multiple of the baseline's figure.
    is_relative: bool,
}

#[derive(Clone, Copy, Debug)]
enum Side {
    AtLeast,
    AtMost,
}

impl Measure {
    pub fn at_least(self, bound: f64) -> Target {
        Target {
            measure: self,
            side: Side::AtLeast,
            bound,
            is_relative: false,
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
        Self {
            is_relative: true,
            ..self
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let sign = match self.side {
            Side::AtLeast => '≥',
            Side::AtMost => '≤',
        };
        let unit = if self.is_relative {
            "× baseline"
        } else {
            self.measure.unit()
        };
        write!(f, "{sign} {}{unit}", self.bound)
    }
}

/// One run of a drill, with the run of the same seed that it is compared with.
#[derive(Clone, Debug)]
pub struct Trial {
    pub outcome: Outcome,
    /// Under the drill's baseline, or for a harm drill with no filter.
    pub reference: Option<Outcome>,
}

impl Trial {
    /// NaN when there is nothing to measure.
    pub fn figure(&self, drill: &Drill, measure: Measure) -> f64 {
        measure.of(drill, &self.outcome, self.reference.as_ref())
    }

    /// `None` if the target needs a reference, and there is none.
    pub fn meets(&self, drill: &Drill, target: &Target) -> Option<bool> {
        let mut bound = target.bound;
        if target.is_relative || target.measure == Measure::Unharmed {
            let reference = self.reference.as_ref()?;
            if target.is_relative {
                bound *= target.measure.of(drill, reference, None);
            }
        }
        let figure = self.figure(drill, target.measure);
        Some(match target.side {
            Side::AtLeast => figure >= bound,
            Side::AtMost => figure <= bound,
        })
    }

    /// A phrase for each target that it missed.
    pub fn misses(&self, drill: &Drill) -> Vec<String> {
        let targets = drill.targets.iter();
        let missed = targets.filter(|target| self.meets(drill, target) == Some(false));
        let describe = |target: &Target| {
            let found = target.measure.show(self.figure(drill, target.measure));
            format!("{} {found}, target {target}", target.measure.label())
        };
        missed.map(describe).collect()
    }
}
