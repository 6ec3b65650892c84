//! What the rounds so far say about the service: a Bayesian filter over a grid of accounts.
//!
//! An account is a [`Shape`], a knee, and whether other proxies send to the service too. Each
//! has a chance and an idle latency. A few noisy rounds fit many accounts, and the limit that is
//! best over all of them is then one that does well under each.

mod guess;
mod shape;

use bytemuck::{Pod, Zeroable};

use guess::{Guess, blur};
use shape::{SHAPES, Shape};

/// Knees go from 1.7 to 100,000 in flight, in steps of 9%.
const KNEES: usize = 128;
const LOWEST_KNEE: f32 = 0.55;
const KNEE_STEP: f32 = 0.0866;
const NEGLIGIBLE: f32 = 1e-5;

/// The odds that other proxies share the service, at first, and that this changes in a round.
const SHARED_ODDS: f32 = 1.4;
const REGROUPING: f32 = 0.001;
/// How far the others move this proxy's knee in a round, and for each unit that they offset.
const JOSTLING: (f32, f32) = (0.1, 0.4);
/// The mean and the variance of the idle latency's move in a round: by itself, in a sudden
/// slowdown, and in a sudden recovery.
const WANDER: (f32, f32) = (0.0, 0.0016);
const SLOWDOWN: (f32, f32) = (1.7, 0.85);
const RECOVERY: (f32, f32) = (-0.7, 0.5);
/// The same for a mild slowdown, as from a noisy neighbour, and its odds in a round. Among other
/// proxies that cannot be told from their load, and would let a queue become normal.
const SAG: (f32, f32) = (0.35, 0.1);
const SAG_ODDS: f32 = 0.04;
/// A shape is right to about this share of its rise: in a round, and in the calm, where the number
/// in flight swings widely.
const ROUND_MISFIT: f32 = 0.045;
const CALM_MISFIT: f32 = 0.28;

/// A latency at a number in flight, both as logs with a standard error.
#[derive(Clone, Copy, Debug)]
pub struct Evidence {
    pub level: f32,
    pub level_error: f32,
    pub latency: f32,
    pub error: f32,
}

/// Where the knee is expected: a level, and how far below and above it the chance falls by e.
#[derive(Clone, Copy, Debug)]
pub struct Expectation {
    pub level: f32,
    pub below: f32,
    pub above: f32,
}

/// What may have happened to the service since the last round.
#[derive(Clone, Copy, Debug)]
pub struct Changes {
    /// Odds against no change.
    pub slower: f32,
    pub faster: f32,
    pub resized: f32,
    /// The highest knee that a resize can have left.
    pub resized_to: f32,
    /// The part of the level's move that other proxies, if there are any, did not make too.
    pub lone_move: f32,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Belief([Row; SHAPES.len()]);

/// The accounts of one shape, by knee.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct Row {
    alone: [Guess; KNEES],
    /// The knee is then this proxy's share, which moves with what the others do.
    shared: [Guess; KNEES],
}

fn knees() -> impl Iterator<Item = f32> {
    (0..KNEES).map(|index| LOWEST_KNEE + index as f32 * KNEE_STEP)
}

impl Belief {
    /// Starts afresh from what was seen in the calm.
    pub fn assume(&mut self, calm: Evidence, expected: Expectation) {
        for (row, (shape, chance)) in self.0.iter_mut().zip(SHAPES) {
            for (knee, (alone, shared)) in knees().zip(row.alone.iter_mut().zip(&mut row.shared)) {
                let rise_at = |offset: f32| shape.rise(calm.level + offset - knee);
                let rise = rise_at(-calm.level_error).midpoint(rise_at(calm.level_error));
                let distance = knee - expected.level;
                *alone = Guess {
                    chance: chance
                        * (distance / expected.below)
                            .min(-distance / expected.above)
                            .exp(),
                    idle: calm.latency - rise,
                    variance: calm.error.powi(2) + (CALM_MISFIT * rise).powi(2),
                };
                *shared = Guess {
                    chance: SHARED_ODDS * alone.chance,
                    ..*alone
                };
            }
        }
        self.normalise();
    }

    /// Returns the chance that the service has changed suddenly.
    pub fn learn(&mut self, seen: Evidence, changes: Changes) -> f32 {
        let rows = self.0.iter_mut().zip(SHAPES);
        let unchanged: f32 = rows
            .map(|(row, shape)| row.learn(shape, seen, changes))
            .sum();
        1.0 - unchanged / self.normalise()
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
                .0
                .iter()
                .flat_map(|row| [row.alone.get(index), row.shared.get(index)]);
            below += guesses.flatten().map(|guess| guess.chance).sum::<f32>();
            below >= chance
        });
        f64::from(reached.map_or(LOWEST_KNEE, |(_, knee)| knee)).exp()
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
                let worth = alone * shape.worth_alone(level - knee)
                    + sharing_weight * shared * shape.worth_sharing(level - knee);
                if knee > needed { favour * worth } else { worth }
            })
        }
    }

    /// Over each shape and knee, with its chances alone and shared.
    fn sum(&self, term: &dyn Fn(Shape, f32, (f32, f32)) -> f32) -> f64 {
        let mut sum = 0.0;
        for (row, (shape, _)) in self.0.iter().zip(SHAPES) {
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
        let guesses: &mut [Guess] = bytemuck::cast_slice_mut(&mut self.0);
        let total: f32 = guesses.iter().map(|guess| guess.chance).sum();
        guesses.iter_mut().for_each(|guess| guess.chance /= total);
        total
    }
}

impl Row {
    /// Returns the chance, not yet normalised, that the service is as it was.
    fn learn(&mut self, (shape, prior): (Shape, f32), seen: Evidence, changes: Changes) -> f32 {
        let all = self.alone.iter().chain(&self.shared);
        let mut any_knee = Guess::blend(all.map(|guess| (*guess, 1.0)));
        any_knee.chance += 0.1 * (prior - any_knee.chance);

        // The others make way for a lone move, so the proxy's share goes along with it.
        let mut jostled = self.shared;
        let jostling = JOSTLING.0.hypot(JOSTLING.1 * changes.lone_move);
        blur(&mut jostled, jostling / KNEE_STEP);
        let places = (changes.lone_move / KNEE_STEP).round() as isize;

        let mut unchanged = 0.0;
        let accounts = self.alone.iter_mut().zip(&mut self.shared);
        for ((index, knee), (alone, shared)) in knees().enumerate().zip(accounts) {
            let past = seen.level - knee;
            let rise = shape.rise(past);
            // Under the knee it does not matter how many were in flight.
            let level_error = seen.level_error * (3.0 * rise).min(1.0);
            let noise = seen.error.powi(2) + (ROUND_MISFIT * rise).powi(2) + level_error.powi(2);
            let weigh = |guess: Guess| guess.given(seen.latency - rise, noise);
            let resized = weigh(any_knee);
            let near_level = KNEE_STEP / 4.0 * (-past.abs()).exp();
            let resize_odds = changes.resized * near_level * f32::from(knee <= changes.resized_to);
            let mut update = |own: Guess, other: Guess, sag_odds: f32| {
                let guess = Guess::blend([(own, 1.0), (other, REGROUPING)]);
                let same = weigh(guess.shifted(WANDER));
                unchanged += same.chance;
                Guess::blend([
                    (same, 1.0),
                    (weigh(guess.shifted(SLOWDOWN)), changes.slower),
                    (weigh(guess.shifted(RECOVERY)), changes.faster),
                    (weigh(guess.shifted(SAG)), sag_odds),
                    (resized, resize_odds),
                ])
            };
            let source = index.saturating_sub_signed(places).min(KNEES - 1);
            let moved = jostled.get(source).copied().unwrap_or(*shared);
            (*alone, *shared) = (update(*alone, moved, SAG_ODDS), update(moved, *alone, 0.0));
        }
        unchanged
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NO_CHANGE: Changes = Changes {
        slower: 0.001,
        faster: 0.01,
        resized: 0.01,
        resized_to: f32::MAX,
        lone_move: 0.0,
    };

    /// After a calm at 10 in flight, and rounds of `(in flight, latency over the calm's)`.
    fn after(rounds: &[(f32, f32)]) -> Belief {
        let evidence = |(in_flight, latency): (f32, f32)| Evidence {
            level: in_flight.ln(),
            level_error: 0.0,
            latency: latency.ln(),
            error: 0.04,
        };
        let calm = evidence((10.0, 1.0));
        let expected = Expectation {
            level: calm.level,
            below: 0.1,
            above: 1.7,
        };
        let mut belief = Belief::zeroed();
        belief.assume(calm, expected);
        for &round in rounds {
            belief.learn(evidence(round), NO_CHANGE);
        }
        belief
    }

    #[test]
    fn latency_that_rises_in_step_shows_the_knee() {
        let belief = after(&[(80.0, 2.0), (160.0, 4.0), (30.0, 1.0), (60.0, 1.5)]);
        assert!(belief.knee(0.1) > 32.0 && belief.knee(0.9) < 50.0);
        let worth = belief.appraiser(1e3, 1.0);
        assert!(worth(44.0) > worth(30.0) && worth(44.0) > worth(80.0));
    }

    #[test]
    fn latency_that_is_high_but_flat_shows_room() {
        let belief = after(&[(30.0, 5.0), (60.0, 5.0), (120.0, 5.0)]);
        assert!(belief.chance_of_knee_above(120.0) > 0.7);
    }

    #[test]
    fn latency_that_moves_by_itself_shows_other_proxies() {
        let steady = after(&[(80.0, 2.0); 12]);
        let restless = after(
            &[2.0, 2.3, 2.6, 2.3]
                .map(|latency| (80.0, latency))
                .repeat(3),
        );
        let (steady, restless) = (steady.chance_of_sharing(), restless.chance_of_sharing());
        assert!(steady < 0.2 && restless > 0.5, "{steady} {restless}");
    }
}
