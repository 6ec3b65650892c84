//! The accounts of one shape, and how a round changes them.

use bytemuck::{Pod, Zeroable};

use super::guess::{Guess, blur};
use super::narrowing::Narrowing;
use super::prior::{Calm, share_weight};
use super::shape::Shape;

/// Knees go from 0.35 to 100,000 in flight, in steps of 9%. Those under `LOWEST_ALONE` can only
/// be a proxy's share, where many have a small service between them.
pub const KNEES: usize = 146;
const LOWEST_KNEE: f32 = -1.039;
const LOWEST_ALONE: f32 = 0.3;
const KNEE_STEP: f32 = 0.0866;

/// The odds that other proxies come or go in a round.
const REGROUPING: f32 = 0.0003;
/// The mean and the variance of the idle latency's move in a sudden slowdown, in a recovery, and
/// in a mild slowdown, as from a noisy neighbour.
const SLOWDOWN: (f32, f32) = (1.88, 0.5);
const RECOVERY: (f32, f32) = (-0.7, 0.5);
const SAG: (f32, f32) = (0.35, 0.1);
/// A resized knee's chance falls by e at this distance from the level.
const RESIZE_REACH: f32 = 1.8;
/// It also falls with this power of the knee, under the lowest likely one.
const SHRINKING_POWER: f32 = 3.0;
/// The odds that a new knee comes with the calm's latency, and the variance of that. It is the way
/// back for a proxy that took the others' load for a slowdown.
const RESTORED: (f32, f32) = (0.35, 0.023);
/// The share of resizes that also change the shape.
const RESHAPING: f32 = 0.02;
/// A resize leaves the proxies as they were. So this much of what is known of sharing outlasts it.
const SHARING_KEPT: f32 = 0.9;
/// An account with less chance is not worth the time that it takes to try every change on it.
const DORMANT: f32 = 1e-6;
/// A shape is right to about this share of each move past its knee.
const MISFIT: f32 = 0.078;

/// A latency at a number in flight, both as logs with a standard error.
#[derive(Clone, Copy, Debug)]
pub struct Evidence {
    pub level: f32,
    pub level_error: f32,
    pub latency: f32,
    pub error: f32,
    pub narrowing: Narrowing,
    /// The level's move since the last round.
    pub step: f32,
    /// The part of that which other proxies, if there are any, did not make too, and its error.
    pub lone_step: f32,
    pub lone_error: f32,
}

/// What may have happened to the service since the last round.
#[derive(Clone, Copy, Debug)]
pub struct Changes {
    /// Odds against no change.
    pub slower: f32,
    pub faster: f32,
    pub resized: f32,
    /// Among other proxies this can be told from their load only by the spread, in a service that
    /// queues. Elsewhere it would let an overload become normal.
    pub sagged: f32,
    /// The knee under which a resize is unlikely, and the highest that one can have left.
    pub resized_from: f32,
    pub resized_to: f32,
    /// The variance of the idle latency's own drift.
    pub wander: f32,
}

impl Changes {
    fn odds_of_resize(&self, knee: f32, level: f32) -> f32 {
        let distance = (level - knee).abs() / RESIZE_REACH;
        let shrinking = SHRINKING_POWER * (self.resized_from - knee).max(0.0);
        let nearness = KNEE_STEP / 4.0 * (-distance - shrinking).exp();
        self.resized * nearness * f32::from(knee <= self.resized_to)
    }
}

/// By knee.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Row {
    pub alone: [Guess; KNEES],
    /// The knee is then this proxy's share, which moves with what the others do.
    pub shared: [Guess; KNEES],
}

pub fn knees() -> impl Iterator<Item = f32> {
    (0..KNEES).map(|index| LOWEST_KNEE + index as f32 * KNEE_STEP)
}

impl Row {
    pub fn assume(&mut self, shape: (Shape, f32), calm: &Calm) {
        for (knee, (alone, shared)) in knees().zip(self.alone.iter_mut().zip(&mut self.shared)) {
            (*alone, *shared) = calm.guesses(shape, knee);
            alone.chance *= f32::from(knee >= LOWEST_ALONE);
        }
    }

    /// Returns the chance, not yet normalised, that the service is as it was.
    pub fn learn(
        &mut self,
        (shape, prior): (Shape, f32),
        calm_latency: f32,
        seen: Evidence,
        changes: Changes,
    ) -> f32 {
        let all = self.alone.iter().chain(&self.shared);
        let mut any_knee = Guess::blend(all.map(|guess| (*guess, 1.0)));
        any_knee.chance += RESHAPING * (prior - any_knee.chance);
        let restored = Guess {
            chance: RESTORED.0 * any_knee.chance,
            // As if the calm had been at two fifths of the knee.
            idle: calm_latency - shape.rise(9.0, 10.0),
            variance: RESTORED.1,
        };
        self.move_share(seen);

        let shared_weight = 1.0 + SHARING_KEPT * (2.0 * self.chance_of_sharing() - 1.0);
        let mut unchanged = 0.0;
        for (knee, (alone, shared)) in knees().zip(self.alone.iter_mut().zip(&mut self.shared)) {
            let rise = shape.rise(seen.level, knee);
            // Under the knee it does not matter how many were in flight.
            let slope = (3.0 * rise).min(1.0);
            let noise = seen.error.powi(2) + (slope * seen.level_error).powi(2);
            let drift = changes.wander + (MISFIT * slope * seen.step).powi(2);
            let weigh = |guess: Guess| {
                let mut guess = guess.given(seen.latency - rise, noise);
                guess.chance *= seen.narrowing.fit(shape, rise, guess.idle - calm_latency);
                guess
            };
            let resized = Guess::blend([(weigh(any_knee), 1.0), (weigh(restored), 1.0)]);
            let resize_odds = changes.odds_of_resize(knee, seen.level);
            let mut update = |own: Guess, other: Guess, sag_odds: f32, resize_odds: f32| {
                let guess = Guess::blend([(own, 1.0), (other, REGROUPING)]);
                let same = weigh(guess.shifted((0.0, drift)));
                unchanged += same.chance;
                if guess.chance < DORMANT {
                    return Guess::blend([(same, 1.0), (resized, resize_odds)]);
                }
                Guess::blend([
                    (same, 1.0),
                    (weigh(guess.shifted(SLOWDOWN)), changes.slower),
                    (weigh(guess.shifted(RECOVERY)), changes.faster),
                    (weigh(guess.shifted(SAG)), sag_odds),
                    (resized, resize_odds),
                ])
            };
            let was_alone = *alone;
            if knee >= LOWEST_ALONE {
                let resize_odds = (2.0 - shared_weight) * resize_odds;
                *alone = update(was_alone, *shared, changes.sagged, resize_odds);
            }
            *shared = update(
                *shared,
                was_alone,
                f32::from(shape.queues()) * changes.sagged,
                shared_weight * share_weight(knee) * resize_odds,
            );
        }
        unchanged
    }

    /// Given this shape.
    fn chance_of_sharing(&self) -> f32 {
        let sum = |guesses: &[Guess]| guesses.iter().map(|guess| guess.chance).sum::<f32>();
        sum(&self.shared) / (sum(&self.alone) + sum(&self.shared))
    }

    /// The others make way for a lone step, so the proxy's share goes along with it.
    fn move_share(&mut self, seen: Evidence) {
        let mut before = self.shared;
        blur(&mut before, seen.lone_error / KNEE_STEP);
        let places = seen.lone_step / KNEE_STEP;
        let (whole, part) = (places.floor() as isize, places - places.floor());
        for (index, guess) in self.shared.iter_mut().enumerate() {
            let from = |places: isize| {
                let source = index.saturating_sub_signed(places).min(KNEES - 1);
                before.get(source).copied().unwrap_or(*guess)
            };
            *guess = Guess::blend([
                (from(whole), 1.0 - part),
                (from(whole.saturating_add(1)), part),
            ]);
        }
    }
}
