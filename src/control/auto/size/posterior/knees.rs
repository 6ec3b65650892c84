//! The hypotheses of one shape, and how a round changes them.

use bytemuck::{Pod, Zeroable};

use super::hypothesis::{Hypothesis, blur};
use super::shape::Shape;
use super::{Changes, Evidence, Prior};
use crate::control::Parameters;

/// Knees go from 0.35 to 115,000 in flight, in steps of a tenth. Those under `LOWEST_ALONE` can
/// only be a proxy's share, where many have a small service between them.
const KNEES: usize = 128;
const LOWEST: f32 = -1.05;
const LOWEST_ALONE: f32 = 0.0;
const STEP: f32 = 0.1;

/// The odds that other proxies come or go in a round, and the share of resizes that also change
/// the shape. They keep every hypothesis within reach.
const REGROUPING: f32 = 0.0003;
const RESHAPING: f32 = 0.02;
/// A hypothesis with less chance is not worth the time that it takes to try every change on it.
const DORMANT: f32 = 1e-6;

/// By knee.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Knees {
    pub alone: [Hypothesis; KNEES],
    /// The knee is then this proxy's share, which moves with what the others do.
    pub shared: [Hypothesis; KNEES],
}

pub fn levels() -> impl Iterator<Item = f32> {
    (0..KNEES).map(|index| LOWEST + index as f32 * STEP)
}

impl Knees {
    /// Of each knee, alone or shared.
    pub fn chances(&self) -> impl Iterator<Item = f32> {
        let pairs = self.alone.iter().zip(&self.shared);
        pairs.map(|(alone, shared)| alone.chance + shared.chance)
    }

    pub fn assume(&mut self, p: &Parameters, (shape, chance): (Shape, f32), prior: &Prior) {
        let usual = prior
            .in_flight
            .max(f64::MIN_POSITIVE)
            .ln()
            .max(LOWEST.into()) as f32;
        // A service that was calm for long had room for its usual traffic.
        let below = if prior.is_firm {
            STEP
        } else {
            p.knee_reach as f32
        };
        // A request finds the usual number in flight, and adds itself.
        let found = (prior.in_flight + p.own_slot).ln() as f32;
        for (knee, (alone, shared)) in levels().zip(self.alone.iter_mut().zip(&mut self.shared)) {
            let distance = ((usual - knee) / below).max((knee - usual) / p.knee_reach as f32);
            let rise = shape.rise(found, knee);
            *alone = Hypothesis {
                chance: chance * (-distance).exp(),
                idle: prior.log_latency as f32 - rise,
                variance: prior.error.powi(2) as f32 + (p.prior_shape_error as f32 * rise).powi(2),
            };
            *shared = *alone;
            shared.chance *= p.shared_odds as f32;
            alone.chance *= f32::from(knee >= LOWEST_ALONE);
        }
    }

    pub fn learn(
        &mut self,
        p: &Parameters,
        (shape, prior): (Shape, f32),
        calm_latency: f32,
        seen: Evidence,
        changes: Changes,
    ) {
        let all = self.alone.iter().chain(&self.shared);
        let mut any_knee = Hypothesis::blend(all.map(|it| (*it, 1.0)));
        let sharing = self.shared.iter().map(|it| it.chance).sum::<f32>() / any_knee.chance;
        any_knee.chance += RESHAPING * (prior - any_knee.chance);
        let restored = Hypothesis {
            chance: p.restored_odds as f32 * any_knee.chance,
            // As if the calm had been well under the knee.
            idle: calm_latency - shape.rise(9.0, 10.0),
            variance: (2.0 * p.baseline_error).powi(2) as f32,
        };
        self.move_share(p, seen.lone_step);

        let (level, variance) = (seen.level as f32, p.change_variance as f32);
        for (knee, (alone, shared)) in levels().zip(self.alone.iter_mut().zip(&mut self.shared)) {
            let rise = shape.rise(level, knee);
            // Under the knee it does not matter how far the level moved.
            let drift = ((p.shape_error * seen.step) as f32 * (3.0 * rise).min(1.0)).powi(2)
                + p.wander as f32;
            let weigh = |it: Hypothesis| {
                it.given(seen.log_latency as f32 - rise, seen.error.powi(2) as f32)
            };
            let resized = Hypothesis::blend([(weigh(any_knee), 1.0), (weigh(restored), 1.0)]);
            let nearness = STEP / 2.0 * (-(level - knee).abs() / p.knee_reach as f32).exp();
            // A resize leaves the proxies as they were, so `share` is the chance of its kind.
            let update = |own: Hypothesis, other: Hypothesis, share: f32| {
                let before = Hypothesis::blend([(own, 1.0), (other, REGROUPING)]);
                let same = (weigh(before.shifted((0.0, drift))), 1.0);
                let resized = (
                    resized,
                    changes.resized as f32 * nearness * (share + RESHAPING),
                );
                if before.chance < DORMANT {
                    return Hypothesis::blend([same, resized]);
                }
                let slower = weigh(before.shifted((p.slowdown as f32, variance)));
                let faster = weigh(before.shifted((-p.slowdown as f32 / 2.0, variance)));
                let changed = [
                    (slower, changes.slower as f32),
                    (faster, changes.faster as f32),
                ];
                Hypothesis::blend([same, resized].into_iter().chain(changed))
            };
            let was_alone = *alone;
            if knee >= LOWEST_ALONE {
                *alone = update(was_alone, *shared, 1.0 - sharing);
            }
            *shared = update(*shared, was_alone, sharing);
        }
    }

    /// The others make way for a lone step, so the proxy's share goes along with it.
    fn move_share(&mut self, p: &Parameters, lone_step: f64) {
        let mut before = self.shared;
        blur(
            &mut before,
            p.share_drift.hypot(p.lone_error * lone_step) as f32 / STEP,
        );
        let places = lone_step as f32 / STEP;
        let (whole, part) = (places.floor() as isize, places - places.floor());
        for (index, hypothesis) in self.shared.iter_mut().enumerate() {
            let from = |places: isize| {
                let source = index.saturating_sub_signed(places).min(KNEES - 1);
                before.get(source).copied().unwrap_or(*hypothesis)
            };
            *hypothesis = Hypothesis::blend([
                (from(whole), 1.0 - part),
                (from(whole.saturating_add(1)), part),
            ]);
        }
    }
}
