//! When the limit swings, and how far.
//!
//! One proxy's swing hardly moves the latency of a service that others share. So a beat lasts a
//! power of two of microseconds, and so does a cycle of them, which ends in a lift and starts with
//! a dip. Both come from what the proxies have in common and not from the share that each has got,
//! so they swing together without a word between them.
//!
//! A proxy that is likely alone keeps to the beats, and tries what its belief most needs to know.

use bytemuck::{Pod, Zeroable};

use super::super::Auto;
use crate::control::Tick;
use crate::time::{MILLISECOND, Micros, SECOND, as_seconds};

/// A slow request is this many deviations over the typical one.
const SLOW_DEVIATIONS: f64 = 0.5;
/// A beat lasts at least this many latencies.
const BEAT_LATENCIES: f64 = 5.3;
/// That latency is this far from a slow request's to the mean, which proxies agree on less well.
const MEAN_WEIGHT: f64 = 0.56;
/// Ticks and clocks of different proxies are up to this far apart.
const SKEW: Micros = 20 * MILLISECOND;
const SHORTEST_BEAT: Micros = 7 * SKEW;
/// With less than this share of a beat left, it is joined to the next.
const STUB: f64 = 0.3;
/// A round leaves out this many mean latencies at the start of a swing, while a cut takes effect,
/// and so many slow ones at the end of a beat, whose requests would live through the next.
const MARGINS: (f64, f64) = (0.15, 0.96);

/// Clarity is 1 with this many arrivals in a beat at a spread of 1, and the spread counts as at
/// least so much.
const CLEAR_BEAT: (f64, f64) = (400.0, 0.33);
/// Each beat of the search lengthens the cycle by this share, times a power of the clarity.
const REST_GROWTH: f64 = 0.18;
const REST_CLARITY_POWER: f64 = 0.4;
/// The sum is raised to this power, and is at most so much.
const REST_POWER: f64 = 1.21;
const MOST_REST: f64 = 6.0;
/// The depth of a dip and of a lift at a clarity of 1, and the power of it that they shrink by.
const DIP_DEPTH: f64 = 0.13;
const LIFT_DEPTH: f64 = 0.125;
const DEPTH_POWER: f64 = 0.4;
/// The bounds of the factor that clarity puts on them.
const DEPTH_FACTORS: (f64, f64) = (0.46, 1.62);
/// They are deeper by this share at first, for about so many beats.
const FIRST_DEPTH: (f64, f64) = (0.67, 6.1);
/// A dip is deeper by this much times the chance of a knee under this share of the limit. A lift
/// is higher likewise, if the service may only have slowed.
const SOUNDING_DIP: (f64, f64) = (0.5, 0.55);
const SOUNDING_LIFT: (f64, f64) = (0.8, 2.0);
const HIGHEST_SOUNDING: f64 = 0.5;
/// Proxies that share a service drift up together, past where a shallow dip would reach the idle
/// latency. So after this many beats, their dips are so many times deeper.
const DRIFT: (f64, f64) = (64.0, 2.6);
/// A lift costs little, so between cycles there is one by chance: this deep, and at least so many slots.
const PRIVATE_LIFT: (f64, f64) = (0.15, 0.7);
/// It is deeper by this much times the chance of a healthy service.
const HOPEFUL_LIFT: f64 = 0.6;
/// That chance is raised by the chance of room, within these.
const RAREST_LIFTS: f64 = 0.1;
const COMMONEST_LIFTS: f64 = 0.2;
/// Each proxy makes a common lift larger or smaller at random by this share.
const PRIVATE_SHARE: f64 = 0.56;
/// The share that the others do not follow: of the common swing, since they may count another beat
/// or cycle, of the private part, and of an experiment.
const LONE_SHARES: (f64, f64, f64) = (0.15, 0.5, 0.7);

/// Under this chance of sharing, a proxy chooses its own experiments.
const ALONE: f64 = 0.35;
/// The error that it expects of a beat: of one sample at a spread of 1, and the least.
const EXPECTED_ERROR: (f64, f64) = (0.6, 0.02);
/// A lesson is taken to be of use for this many beats, and this share of those since the last swing.
/// So a service that may have changed is checked now and then, and not at every beat.
const HORIZON: (f64, f64) = (5.0, 1.0);
/// At first it is so many more, for about so many beats.
const FIRST_HORIZON: (f64, f64) = (12.0, 15.0);

/// A dip in a trial leaves at least this share of the slots that demand needs.
const TRIAL_DIP: f64 = 0.65;
/// Its other beats allow this many times those slots, and so many deviations more. Given more room,
/// a service that is only just full would keep the queue itself.
const TRIAL_ROOM: (f64, f64) = (1.1, 3.0);

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Beat {
    /// Its round skips `lead`, and takes in requests until `closes`.
    pub lead: Micros,
    pub closes: Micros,
    pub ends: Micros,
    /// The number in flight that it aims at.
    pub aim: f64,
    /// The log of the factor on the held limit. Among other proxies, the one that all put on theirs.
    pub swing: f64,
    /// The part of this proxy's own swing that others would not make.
    pub lone_swing: f64,
}

/// What a beat is to do.
struct Plan {
    aim: f64,
    swing: f64,
    lone_swing: f64,
}

impl Auto {
    /// What is left of the beat that the wall clock is in.
    pub(super) fn plan_beat(&self, tick: &Tick) -> Beat {
        let search = &self.search;
        let slow = search.typical + SLOW_DEVIATIONS * self.last.spread;
        let latency = slow + MEAN_WEIGHT * (search.mean - slow);
        let length = span(BEAT_LATENCIES, latency).max(SHORTEST_BEAT);
        let length = length.checked_next_power_of_two().unwrap_or(length);
        let number = tick.wall.saturating_add((STUB * length as f64) as Micros) / length + 1;
        let left = number.saturating_mul(length).saturating_sub(tick.wall);
        let ends = tick.now.saturating_add(left);

        let age = tick.now.saturating_sub(search.since) as f64 / length as f64;
        let seconds = as_seconds(length);
        let plan = if self.sway.is_trial.is_set() {
            self.trial(self.common_swing(number, age, seconds))
        } else if self.belief.chance_of_sharing() < ALONE {
            self.experiment(age, seconds)
        } else {
            self.sway_together(self.common_swing(number, age, seconds), tick)
        };
        let lead = span(MARGINS.0, search.mean)
            .saturating_add(SKEW / 2)
            .min(length / 4);
        let guard = span(MARGINS.1, slow).saturating_add(SKEW).min(length / 2);
        Beat {
            lead: Micros::from(plan.swing != 0.0) * lead,
            closes: ends.saturating_sub(guard),
            ends,
            aim: plan.aim.max(1.0),
            swing: plan.swing,
            lone_swing: plan.lone_swing,
        }
    }

    fn trial(&self, swing: f64) -> Plan {
        let (needed, (times, deviations)) = (self.search.needed(), TRIAL_ROOM);
        let aim = if swing < 0.0 {
            needed * swing.exp().max(TRIAL_DIP) + needed.sqrt() / 2.0
        } else {
            (times * needed + deviations * needed.sqrt()).max(self.search.held)
        };
        Plan {
            aim,
            swing,
            lone_swing: LONE_SHARES.0 * swing,
        }
    }

    /// `age` is in beats, each of so many `seconds`.
    fn experiment(&self, age: f64, seconds: f64) -> Plan {
        let (search, held) = (&self.search, self.search.held);
        let samples = held * seconds / search.mean.exp();
        let error = (EXPECTED_ERROR.0 * self.last.spread / samples.sqrt())
            .hypot(EXPECTED_ERROR.1)
            .hypot(search.jitter_error());
        let horizon = HORIZON.0
            + HORIZON.1 * self.sway.rest
            + FIRST_HORIZON.0 * (-age / FIRST_HORIZON.1).exp();
        let aim = self.belief.best_experiment(held, error, horizon);
        let swing = f64::from((aim - held).abs() > 0.5) * (aim / held).ln();
        Plan {
            aim,
            swing,
            lone_swing: LONE_SHARES.2 * swing,
        }
    }

    fn sway_together(&self, swing: f64, tick: &Tick) -> Plan {
        let private = self.private_swing(swing, tick);
        Plan {
            aim: self.search.held * (swing + private).exp(),
            swing,
            lone_swing: LONE_SHARES.0 * swing + LONE_SHARES.1 * private,
        }
    }

    /// Of the beat with this `number` on the wall clock.
    fn common_swing(&self, number: u64, age: f64, seconds: f64) -> f64 {
        let arrivals = self.search.demand * seconds;
        let clarity = (arrivals / CLEAR_BEAT.0).sqrt() / self.last.spread.hypot(CLEAR_BEAT.1);
        let depth = clarity
            .powf(-DEPTH_POWER)
            .clamp(DEPTH_FACTORS.0, DEPTH_FACTORS.1)
            * (1.0 + FIRST_DEPTH.0 * (-age / FIRST_DEPTH.1).exp());
        match number % beats_in_cycle(age, clarity) {
            0 => LIFT_DEPTH * depth + self.sounding_lift(),
            1 if age > DRIFT.0 => -DRIFT.1 * DIP_DEPTH * depth,
            1 => -DIP_DEPTH * depth - self.sounding_dip(),
            _ => 0.0,
        }
    }

    /// A shallow swing cannot tell a near knee from a far one.
    fn sounding_dip(&self) -> f64 {
        let (depth, share) = SOUNDING_DIP;
        depth * (1.0 - self.belief.chance_of_knee_above(share * self.search.held))
    }

    fn sounding_lift(&self) -> f64 {
        let (search, (height, factor)) = (&self.search, SOUNDING_LIFT);
        if search.onset.has_surged.is_set() || search.is_wary.is_set() {
            return 0.0;
        }
        (height * self.belief.chance_of_knee_above(factor * search.held)).min(HIGHEST_SOUNDING)
    }

    /// Latency follows a swing that only this proxy makes if it is alone, and so shows whether it is.
    fn private_swing(&self, swing: f64, tick: &Tick) -> f64 {
        let mut rng = fastrand::Rng::with_seed(tick.now ^ tick.wall.rotate_left(32));
        if swing != 0.0 {
            return swing.max(0.0)
                * if rng.bool() {
                    PRIVATE_SHARE
                } else {
                    -PRIVATE_SHARE
                };
        }
        let held = self.search.held;
        let healthy = self
            .belief
            .chance_of_knee_above(self.search.needed().max(held));
        let lift = (PRIVATE_LIFT.0 + HOPEFUL_LIFT * healthy).max((PRIVATE_LIFT.1 / held).ln_1p());
        let room = self.belief.chance_of_knee_above(held * lift.exp());
        f64::from(rng.f64() < (RAREST_LIFTS + room).min(COMMONEST_LIFTS)) * lift
    }
}

/// A swing costs throughput, so they get rarer as more has been learned. `age` is in beats.
fn beats_in_cycle(age: f64, clarity: f64) -> u64 {
    let rest = (REST_GROWTH * age * clarity.powf(REST_CLARITY_POWER)).powf(REST_POWER);
    2 << (1.0 + rest.min(MOST_REST)).log2() as u32
}

/// So many times a latency, which is the log of seconds.
fn span(times: f64, latency: f64) -> Micros {
    (times * latency.exp() * SECOND as f64) as Micros
}
