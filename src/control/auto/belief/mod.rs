//! What the rounds so far say about the service: a Bayesian filter over a grid of accounts.
//!
//! An account is a [`Shape`], a knee, and whether other proxies send to the service too. Each
//! has a chance and an idle latency. A few noisy rounds fit many accounts, and the limit that is
//! best over all of them is then one that does well under each.

mod experiment;
mod guess;
mod narrowing;
mod prior;
mod row;
mod shape;
#[cfg(test)]
mod tests;

use bytemuck::{Pod, Zeroable};

use guess::Guess;
pub use narrowing::Narrowing;
pub use prior::{Calm, Expectation};
pub use row::{Changes, Evidence};
use row::{Row, knees};
use shape::{SHAPE_COUNT, Shape};

const NEGLIGIBLE: f32 = 3e-5;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Belief {
    rows: [Row; SHAPE_COUNT],
    /// As in [`Calm`].
    calm_latency: f32,
    typical_share: f32,
}

impl Belief {
    /// Starts afresh.
    pub fn assume(&mut self, calm: &Calm) {
        (self.calm_latency, self.typical_share) = (calm.latency, calm.typical_share);
        for (row, shape) in self.rows.iter_mut().zip(Shape::all(calm.typical_share)) {
            row.assume(shape, calm);
        }
        self.normalise();
    }

    /// Returns the chance that the service has changed suddenly.
    pub fn learn(&mut self, seen: Evidence, changes: Changes) -> f32 {
        let rows = self.rows.iter_mut().zip(Shape::all(self.typical_share));
        let unchanged: f32 = rows
            .map(|(row, shape)| row.learn(shape, self.calm_latency, seen, changes))
            .sum();
        1.0 - unchanged / self.normalise()
    }

    /// Takes back this share of what the odds of sharing have lost since it had the chance `before`.
    pub fn restore_sharing(&mut self, before: f64, share: f64) {
        let odds = |chance: f64| chance.max(1e-9) / (1.0 - chance).max(1e-6);
        let loss = (odds(before) / odds(self.chance_of_sharing())).clamp(1.0, 100.0);
        let factor = loss.powf(share) as f32;
        for guess in self.rows.iter_mut().flat_map(|row| &mut row.shared) {
            guess.chance *= factor;
        }
        self.normalise();
    }

    /// As in [`Calm`].
    pub fn set_typical_share(&mut self, share: f32) {
        self.typical_share = share;
    }

    /// How far a limit is expected to take the log of the mean latency past what is best among other
    /// proxies. It is negative where there is room.
    pub fn overshoot(&self, limit: f64) -> f64 {
        let level = limit.ln() as f32;
        self.sum(&|shape, knee, (alone, shared)| (alone + shared) * shape.overshoot(level, knee))
    }

    pub fn chance_of_sharing(&self) -> f64 {
        self.sum(&|_, _, (_, shared)| shared)
    }

    pub fn chance_of_knee_above(&self, in_flight: f64) -> f64 {
        let level = in_flight.ln() as f32;
        self.sum(&|_, knee, (alone, shared)| f32::from(knee > level) * (alone + shared))
    }

    /// The number in flight that the knee is under with this chance.
    pub fn knee(&self, chance: f32) -> f64 {
        let mut below = 0.0;
        let reached = knees().enumerate().find(|&(index, _)| {
            let guesses = self
                .rows
                .iter()
                .flat_map(|row| [row.alone.get(index), row.shared.get(index)]);
            below += guesses.flatten().map(|guess| guess.chance).sum::<f32>();
            below >= chance
        });
        f64::from(reached.map_or(0.0, |(_, knee)| knee)).exp()
    }

    /// The factor between the highest and the lowest likely knee.
    pub fn vagueness(&self) -> f64 {
        self.knee(0.9) / self.knee(0.1)
    }

    /// Gives the expected worth of a limit. Accounts whose knee is above `needed`, under which
    /// nothing need be shed, count `favour` times.
    pub fn appraiser(&self, needed: f64, favour: f64) -> impl Fn(f64) -> f64 {
        let (needed, favour) = (needed.ln() as f32, favour as f32);
        // Sharing has the steeper prices, so an unlikely account of it would otherwise decide.
        let sharing = self.chance_of_sharing() as f32;
        let sharing_weight = (sharing / (1.0 - sharing).max(NEGLIGIBLE)).min(1.0);
        move |limit| {
            let level = limit.ln() as f32;
            self.sum(&|shape, knee, (alone, shared)| {
                let worth = alone * shape.worth_alone(level, knee)
                    + sharing_weight * shared * shape.worth_sharing(level, knee);
                if knee > needed { favour * worth } else { worth }
            })
        }
    }

    /// Over each shape and knee, with its chances alone and shared.
    fn sum(&self, term: &dyn Fn(Shape, f32, (f32, f32)) -> f32) -> f64 {
        let mut sum = 0.0;
        for (row, (shape, _)) in self.rows.iter().zip(Shape::all(self.typical_share)) {
            for (knee, (alone, shared)) in knees().zip(row.alone.iter().zip(&row.shared)) {
                if alone.chance + shared.chance > NEGLIGIBLE {
                    sum += f64::from(term(shape, knee, (alone.chance, shared.chance)));
                }
            }
        }
        sum
    }

    /// Returns the sum of the chances before.
    fn normalise(&mut self) -> f32 {
        let guesses: &mut [Guess] = bytemuck::cast_slice_mut(&mut self.rows);
        let total: f32 = guesses.iter().map(|guess| guess.chance).sum();
        guesses.iter_mut().for_each(|guess| guess.chance /= total);
        total
    }
}
