//! What the rounds so far say about the service: a Bayesian filter over a grid of hypotheses.
//!
//! A hypothesis is a [`Shape`], a knee, and whether other proxies send to the service too. A few
//! noisy rounds fit many of them, and the best limit is then one that does well under each.
//!
//! A "level" is the log of a number in flight, and so is a knee.

mod hypothesis;
mod knees;
mod shape;

use bytemuck::{Pod, Zeroable};

use super::super::sample::Reading;
use crate::control::Parameters;
use hypothesis::Hypothesis;
use knees::{Knees, levels};
use shape::{SHAPES, Shape};

/// A hypothesis with less chance is left out of sums.
const NEGLIGIBLE: f32 = 3e-5;
/// The best limit is found to within this log.
const PRECISION: f64 = 0.025;

/// The service in the calm.
#[derive(Clone, Copy, Debug)]
pub struct Prior {
    pub in_flight: f64,
    /// The log of the typical latency, and its standard error. The unit is the calm median.
    pub log_latency: f64,
    pub error: f64,
    pub mean_latency: f64,
    /// Otherwise the service may have been past its knee already.
    pub is_firm: bool,
}

/// A round's log latency at a level.
#[derive(Clone, Copy, Debug)]
pub struct Evidence {
    pub level: f64,
    pub log_latency: f64,
    pub error: f64,
    /// The level's move since the last round, and the part of it that other proxies did not make.
    pub step: f64,
    pub lone_step: f64,
}

impl Evidence {
    pub fn of(reading: &Reading, error: f64) -> Self {
        Self {
            level: reading.in_flight.ln(),
            log_latency: reading.log_latency,
            error,
            step: 0.0,
            lone_step: 0.0,
        }
    }
}

/// What may have happened to the service since the last round, as odds against no change.
#[derive(Clone, Copy, Debug)]
pub struct Changes {
    pub slower: f64,
    pub faster: f64,
    pub resized: f64,
}

impl Changes {
    pub fn usual(p: &Parameters) -> Self {
        Self {
            slower: p.slower_odds,
            faster: p.faster_odds,
            resized: p.resize_odds,
        }
    }
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Posterior {
    by_shape: [Knees; SHAPES],
    /// The log of the typical latency in the calm, and that latency over the mean one.
    calm_latency: f32,
    typical_share: f32,
}

impl Posterior {
    pub fn assume(&mut self, p: &Parameters, prior: &Prior) {
        self.calm_latency = prior.log_latency as f32;
        let share = p.typical_discount * prior.log_latency.exp() / prior.mean_latency;
        self.typical_share = share.clamp(0.25, 1.0) as f32;
        for (knees, shape) in self
            .by_shape
            .iter_mut()
            .zip(Shape::all(p, self.typical_share))
        {
            knees.assume(p, shape, prior);
        }
        self.normalise();
    }

    pub fn learn(&mut self, p: &Parameters, evidence: Evidence, changes: Changes) {
        for (knees, shape) in self
            .by_shape
            .iter_mut()
            .zip(Shape::all(p, self.typical_share))
        {
            knees.learn(p, shape, self.calm_latency, evidence, changes);
        }
        self.normalise();
    }

    /// The log of the factor on `limit`, at most `most` either way, with the best expected utility.
    pub fn best_step(&self, p: &Parameters, limit: f64, most: f64) -> f64 {
        let utility = |step: f64| {
            let level = (limit.ln() + step) as f32;
            self.expect(p, &|shape, knee| shape.utility(p, level, knee))
        };
        // Utility has one peak, so a bisection on its slope finds it.
        let (mut low, mut high) = (-most, most);
        while high - low > PRECISION {
            let middle = low.midpoint(high);
            if utility(middle + PRECISION) > utility(middle - PRECISION) {
                low = middle;
            } else {
                high = middle;
            }
        }
        low.midpoint(high)
    }

    /// How far a limit is expected to take the log of the mean latency past what proxies that share
    /// the service aim at. It is negative where there is room.
    pub fn overshoot(&self, p: &Parameters, limit: f64) -> f64 {
        let level = limit.ln() as f32;
        self.expect(p, &|shape, knee| shape.overshoot(p, level, knee))
    }

    pub fn chance_of_sharing(&self) -> f64 {
        let shared = self.by_shape.iter().flat_map(|knees| &knees.shared);
        shared.map(|it| f64::from(it.chance)).sum()
    }

    /// The chance that the knee is above this limit.
    pub fn chance_of_room(&self, limit: f64) -> f64 {
        let all = self
            .by_shape
            .iter()
            .flat_map(|knees| levels().zip(knees.chances()));
        let above = all.filter(|&(knee, _)| f64::from(knee) > limit.ln());
        above.map(|(_, chance)| f64::from(chance)).sum()
    }

    fn expect(&self, p: &Parameters, term: &dyn Fn(Shape, f32) -> f32) -> f64 {
        let mut sum = 0.0;
        for (knees, (shape, _)) in self.by_shape.iter().zip(Shape::all(p, self.typical_share)) {
            for (knee, chance) in levels().zip(knees.chances()) {
                if chance > NEGLIGIBLE {
                    sum += f64::from(chance * term(shape, knee));
                }
            }
        }
        sum
    }

    fn normalise(&mut self) {
        let all: &mut [Hypothesis] = bytemuck::cast_slice_mut(&mut self.by_shape);
        let total: f32 = all.iter().map(|it| it.chance).sum();
        all.iter_mut().for_each(|it| it.chance /= total);
    }
}
