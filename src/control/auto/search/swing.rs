//! When the limit swings, and how far.
//!
//! One proxy's swing hardly moves the latency of a service that others share. So a beat lasts a
//! power of two of microseconds, and so does a cycle of them, which ends in a lift and starts with
//! a dip. Both come from what the proxies have in common and not from the share that each has got,
//! so they swing together without a word between them.

use bytemuck::{Pod, Zeroable};

use super::super::Auto;
use crate::control::Tick;
use crate::time::{MILLISECOND, Micros, SECOND, as_seconds};

/// A slow request is this many deviations over the typical one.
const SLOW_DEVIATIONS: f64 = 0.5;
/// A beat lasts at least this many latencies: alone, and otherwise.
const BEAT_LATENCIES: (f64, f64) = (4.3, 5.0);
/// That latency is this far from a slow request's to the mean, which proxies agree on less well.
const MEAN_WEIGHT: f64 = 0.56;
/// Ticks and clocks of different proxies are up to this far apart.
const SKEW: Micros = 20 * MILLISECOND;
const SHORTEST_BEAT: Micros = 7 * SKEW;
/// A round leaves out this many mean latencies at the start of a swing, while a cut takes effect,
/// and so many slow ones at the end of a beat, whose requests would live through the next.
const MARGINS: (f64, f64) = (0.15, 0.96);

/// Clarity is 1 with this many arrivals in a beat at a spread of 1, and the spread counts as at
/// least so much.
const CLEAR_BEAT: (f64, f64) = (400.0, 0.33);
/// Each beat of the search lengthens the cycle by this share, times a power of the clarity.
const REST_GROWTH: f64 = 0.18;
const REST_CLARITY_POWER: f64 = 0.4;
/// The sum is raised to this power, and is at most so much: alone, and otherwise.
const REST_POWER: f64 = 1.21;
const MOST_REST: (f64, f64) = (15.0, 6.0);
/// The depth of a dip and of a lift at a clarity of 1, and the power of it that they shrink by.
const DIP_DEPTH: f64 = 0.13;
const LIFT_DEPTH: f64 = 0.11;
const DEPTH_POWER: f64 = 0.4;
/// The bounds of the factor that clarity puts on them.
const DEPTH_FACTORS: (f64, f64) = (0.46, 1.62);
/// They are deeper by this share at first, for about so many beats.
const FIRST_DEPTH: (f64, f64) = (0.67, 6.1);
/// Proxies that share a service drift up together, past where a shallow dip would reach the idle
/// latency. So after this many beats, their dips are so many times deeper.
const DRIFT: (f64, f64) = (32.0, 3.0);
/// A lift costs little, so between cycles there is one of this depth by chance.
const PRIVATE_LIFT: f64 = 0.17;
/// That chance is raised by the chance of room, within these.
const RAREST_LIFTS: f64 = 0.1;
const COMMONEST_LIFTS: f64 = 0.2;
/// Each proxy makes a common lift larger or smaller at random by this share.
const PRIVATE_SHARE: f64 = 0.56;
/// The share that the others do not follow: of the common swing, since they may count another beat
/// or cycle, and of the private part.
const LONE_SHARES: (f64, f64) = (0.15, 0.7);

/// Under this chance of sharing, the swing is in whole slots and suits the belief.
const ALONE: f64 = 0.079;
/// With fewer slots than this a whole one is a deep swing, and it rests longer by this power.
const FEW_SLOTS: (f64, f64) = (7.3, 1.55);
/// A dip then goes under the level that the knee is below with this chance, but no lower than these
/// shares of that level and of the limit.
const LOW_KNEE: f32 = 0.3;
const DIP_RANGE: (f64, f64) = (0.68, 0.6);
/// Only a high lift shows that the service has grown. It is the first of these factors that is
/// expected to cost less than so much throughput.
const HIGH_LIFTS: [f64; 3] = [1.45, 1.3, 1.2];
const LIFT_COST: f64 = 0.075;
/// A dip in a trial leaves at least this share of the slots that demand needs.
const TRIAL_DIP: f64 = 0.75;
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
    /// The log of the factor that all proxies put on their limits.
    pub swing: f64,
    /// The part of this proxy's own swing that others would not make.
    pub lone_swing: f64,
}

impl Auto {
    /// What is left of the beat that the wall clock is in.
    pub(super) fn plan_beat(&self, tick: &Tick) -> Beat {
        let is_alone = self.belief.chance_of_sharing() < ALONE;
        let (search, spread) = (&self.search, self.last.spread);
        let slow = search.typical + SLOW_DEVIATIONS * spread;
        let latencies = if is_alone {
            BEAT_LATENCIES.0
        } else {
            BEAT_LATENCIES.1
        };
        let length = span(latencies, slow + MEAN_WEIGHT * (search.mean - slow)).max(SHORTEST_BEAT);
        let length = length.checked_next_power_of_two().unwrap_or(length);

        let age = tick.now.saturating_sub(search.since) as f64 / length as f64;
        let arrivals = search.demand * as_seconds(length);
        let clarity = (arrivals / CLEAR_BEAT.0).sqrt() / spread.hypot(CLEAR_BEAT.1);
        let cycle = self.beats_in_cycle(age, clarity, is_alone);
        let depth = clarity
            .powf(-DEPTH_POWER)
            .clamp(DEPTH_FACTORS.0, DEPTH_FACTORS.1)
            * (1.0 + FIRST_DEPTH.0 * (-age / FIRST_DEPTH.1).exp());
        let is_drifting = !is_alone && age > DRIFT.0;
        let swing = match (tick.wall / length + 1) % cycle {
            0 => LIFT_DEPTH * depth,
            1 if is_drifting => -DRIFT.1 * DIP_DEPTH * depth,
            1 => -DIP_DEPTH * depth,
            _ => 0.0,
        };
        let private = self.private_swing(swing, tick);
        let lone_swing = LONE_SHARES.0 * swing + LONE_SHARES.1 * private;
        let aim = match (self.sway.is_trial.is_set(), swing < 0.0) {
            (true, true) => {
                search.needed() * swing.exp().max(TRIAL_DIP) + search.needed().sqrt() / 2.0
            }
            (true, false) => {
                let (times, deviations) = TRIAL_ROOM;
                (times * search.needed() + deviations * search.needed().sqrt()).max(search.held)
            }
            _ if is_alone => self.aim_alone(swing + private),
            _ => search.held * (swing + private).exp(),
        };
        let ends = tick.now.saturating_add(length - tick.wall % length);
        let lead = span(MARGINS.0, search.mean)
            .saturating_add(SKEW / 2)
            .min(length / 4);
        let guard = span(MARGINS.1, slow).saturating_add(SKEW).min(length / 2);
        Beat {
            lead: Micros::from(swing != 0.0) * lead,
            closes: ends.saturating_sub(guard),
            ends,
            aim: aim.max(1.0),
            swing,
            lone_swing,
        }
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
        let room = self
            .belief
            .chance_of_knee_above(self.search.held * PRIVATE_LIFT.exp());
        f64::from(rng.f64() < (RAREST_LIFTS + room).min(COMMONEST_LIFTS)) * PRIVATE_LIFT
    }

    /// A swing costs throughput, so they get rarer as more has been learned. `age` is in beats.
    fn beats_in_cycle(&self, age: f64, clarity: f64, is_alone: bool) -> u64 {
        let rest = (REST_GROWTH * age * clarity.powf(REST_CLARITY_POWER)).powf(REST_POWER);
        let rest = if is_alone {
            let fewness = (FEW_SLOTS.0 / self.search.held).clamp(1.0, FEW_SLOTS.0);
            rest.min(MOST_REST.0) * fewness.powf(FEW_SLOTS.1)
        } else {
            rest.min(MOST_REST.1)
        };
        2 << ((1.0 + rest).log2() as u32).min(8)
    }

    /// Alone, no mix of two limits does better than the best whole one.
    fn aim_alone(&self, swing: f64) -> f64 {
        let from = self.search.held;
        let worth = self.belief.appraiser(f64::MAX, 1.0);
        let (lower, upper) = (from.floor().max(1.0), from.ceil());
        let centre = if worth(upper) > worth(lower) {
            upper
        } else {
            lower
        };
        let aim = centre * swing.exp();
        if swing < 0.0 {
            let low = self.belief.knee(LOW_KNEE);
            aim.max(DIP_RANGE.0 * low)
                .min(low.max(DIP_RANGE.1 * centre))
                .round()
                .min(centre - 1.0)
        } else if swing > 0.0 {
            let mut lifts = HIGH_LIFTS.into_iter().map(|factor| factor * centre);
            let least_worth = worth(centre) - LIFT_COST;
            let highest = lifts.find(|&lift| worth(lift) > least_worth);
            highest.unwrap_or(0.0).max(aim).round().max(centre + 1.0)
        } else {
            centre
        }
    }
}

/// So many times a latency, which is the log of seconds.
fn span(times: f64, latency: f64) -> Micros {
    (times * latency.exp() * SECOND as f64) as Micros
}
