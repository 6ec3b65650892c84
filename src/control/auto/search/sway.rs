//! A limit that stands still teaches nothing, and under a long overload the idle latency is never
//! seen. So once the limit is near the knee, each round is one [`Beat`] of the wall clock, and now
//! and then it swings the limit up or down. Between beats the limit only moves a little.

use bytemuck::{Contiguous, Pod, Zeroable};

use super::super::baseline::NEAR;
use super::super::flag::Flag;
use super::super::reading::Reading;
use super::super::round::Round;
use super::super::{Auto, Phase};
use super::Outlook;
use super::swing::Beat;
use crate::control::Tick;
use crate::time::{Micros, as_seconds};

/// After this many beats in a row with too few samples, rounds are sized by samples again.
const MOST_MISSES: u32 = 4;
/// With this many requests overdue at the end of a beat, the round waits for them.
const OVERDUE: f64 = 4.0;
/// A limit that did not bind is taken as this many times what was in flight, and so many more.
const UNBOUND: (f64, f64) = (1.16, 0.9);
/// The level is the aim, moved these shares of the way to what was in flight at the starts, and
/// over the whole beat. Among other proxies the aim says more of the total than its own count does.
const MEASURED_SHARES: (f64, f64) = (0.27, 0.28);
/// A level this far over the aim was not held to it, as in a pool that only observes.
const FAR_OVER_AIM: f64 = 0.7;
/// A knee this many times the limit leads back to seeking, at this chance. Sharing adds to the bar,
/// since one proxy's leaps take from the others.
const FAR_UNDER: (f64, f64, f64) = (1.51, 0.59, 0.3);
/// So does this much of a climb at the calm's latency.
const LONG_CLIMB: f64 = 0.3;
/// So does a nudge down to this share of the limit, under this chance of sharing.
const FAR_OVER: (f64, f64) = (0.77, 0.75);
/// Over this chance of a healthy service, met demand makes the sway a trial.
const LIKELY_HEALTHY: f64 = 0.17;
/// But only with a latency this near the lowest, as that of a healthy service stays.
const STEADY: f64 = 0.4;
/// A smaller swing says little of whether the service has changed.
const TELLING_SWING: f64 = 0.12;
/// A part of a slot is made up for within this many latencies.
const DEBT_LATENCIES: f64 = 0.44;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Sway {
    beat: Beat,
    /// Of the last beat that gave a reading: the log of the limit that it swung around, and the
    /// part of its swing that was its own.
    last_centre: f64,
    last_lone_swing: f64,
    centre: f64,
    /// The beats since the last swing that could show a change of the service.
    pub(super) rest: f64,
    /// The log of the limit's rise since latency was last over the calm's.
    climb: f64,
    /// In slot-seconds: how far what was in flight has fallen short of the aim, and the most.
    debt: f64,
    most_debt: f64,
    misses: u32,
    /// Demand is met and the service is likely healthy, so only a dip is to hold anything back.
    pub(super) is_trial: Flag,
}

impl Sway {
    /// The aim in whole slots. Where many proxies have two or three each, a slot is too coarse a
    /// step, so the last one is given for a part of the time.
    pub fn slots(&mut self, tick: &Tick) -> f64 {
        let aim = self.beat.aim;
        let in_flight = f64::from(tick.in_flight).max(aim.floor()).min(aim.ceil());
        let debt = self.debt + (aim - in_flight) * as_seconds(tick.elapsed);
        self.debt = debt.min(self.most_debt).max(-self.most_debt);
        if self.debt > 0.0 {
            aim.ceil()
        } else {
            aim.floor()
        }
    }

    /// What the beat's round found, if it is over.
    pub fn reading(&self, round: &mut Round, now: Micros, reach: f64) -> Option<Reading> {
        if now >= self.beat.closes {
            round.close(now);
        }
        (now >= self.beat.ends).then(|| round.reading_so_far(reach))?
    }

    pub(super) fn is_dip(&self) -> bool {
        self.beat.swing < 0.0
    }

    /// Since the last reading: the step of the centre, and that of the lone part of the swing.
    pub(super) fn steps(&self) -> (f64, f64) {
        (
            self.centre - self.last_centre,
            self.beat.lone_swing - self.last_lone_swing,
        )
    }
}

impl Auto {
    pub(super) fn start_sway(&mut self, outlook: Outlook, tick: &Tick) {
        self.sway = Sway {
            last_centre: self.last.level,
            ..Sway::zeroed()
        };
        self.sway.is_trial = self.is_on_trial(outlook).into();
        self.start_beat(tick);
    }

    pub(in super::super) fn sway(&mut self, reading: Option<Reading>, tick: &Tick) {
        match reading {
            Some(reading) => self.end_beat(reading, tick),
            None if tick.now < self.sway.beat.ends => {}
            None if self.round.awaited() >= OVERDUE => self.phase = Phase::Seek.into_integer(),
            None if self.sway.misses >= MOST_MISSES => self.seek_again(tick),
            None => {
                self.sway.misses += 1;
                self.start_beat(tick);
            }
        }
    }

    fn start_beat(&mut self, tick: &Tick) {
        self.sway.beat = self.plan_beat(tick);
        self.sway.most_debt = DEBT_LATENCIES * self.search.mean.exp();
        self.enter(Phase::Sway, self.search.held, tick);
        self.round.skip(self.sway.beat.lead);
    }

    fn end_beat(&mut self, reading: Reading, tick: &Tick) {
        let (centre, level) = self.levels_of(&reading);
        (self.search.held, self.sway.centre) = (centre, centre.ln());
        let reading = Reading { level, ..reading };
        let Some(outlook) = self.take_in(reading, tick) else {
            return;
        };
        let step = self.nudge(&reading, outlook);
        self.search.held = (centre * step.exp()).max(1.0);
        let sway = &mut self.sway;
        (sway.last_centre, sway.last_lone_swing) = (sway.centre, sway.beat.lone_swing);
        sway.misses = 0;
        sway.rest = f64::from(sway.beat.swing.abs() < TELLING_SWING) * (sway.rest + 1.0);
        self.sway.is_trial = self.is_on_trial(outlook).into();

        let is_far_under = self.is_far_under(&reading, step, outlook);
        let is_far_over = step.exp() < FAR_OVER.0 && outlook.sharing < FAR_OVER.1;
        if (is_far_under || is_far_over) && self.search.met_rounds == 0 {
            if is_far_under {
                self.search.rounds_since_change = 0;
            }
            self.seek_again(tick);
        } else {
            self.start_beat(tick);
        }
        self.judge_fullness(outlook);
    }

    /// The limit that the beat swung around, and the log of the level that it reached.
    ///
    /// A proxy whose demand was met still counts the swing. The others made it, if there are any,
    /// and a latency that follows it shows that the service is full. A trial can let in far more
    /// than that limit, and the latency is then of those.
    fn levels_of(&self, reading: &Reading) -> (f64, f64) {
        let Beat { aim, swing, .. } = self.sway.beat;
        if reading.binding < 0.5 {
            let centre = self
                .limit
                .min(UNBOUND.0 * reading.in_flight.max(self.search.needed()) + UNBOUND.1);
            let level = aim.min(centre * swing.exp()).max(1.0).ln();
            return (centre, level.max(reading.level));
        }
        let (aim, (at_starts, over_time)) = (aim.ln(), MEASURED_SHARES);
        if reading.level > aim + FAR_OVER_AIM {
            return (self.limit, reading.level);
        }
        let in_flight = reading.in_flight.max(1.0).ln();
        (
            self.limit,
            aim + at_starts * (reading.level - aim) + over_time * (in_flight - aim),
        )
    }

    /// Among other proxies, a climb that latency does not follow seems to be only their yielding.
    /// But at the calm's latency nobody has anything to yield, so the service has grown.
    fn is_far_under(&mut self, reading: &Reading, step: f64, outlook: Outlook) -> bool {
        let is_idle = self.baseline.excess(reading) < NEAR;
        self.sway.climb = f64::from(is_idle) * (self.sway.climb + step).max(0.0);
        let (factor, bar, if_shared) = FAR_UNDER;
        let has_room = self.belief.chance_of_knee_above(factor * self.limit)
            > bar + if_shared * outlook.sharing;
        self.sway.climb > LONG_CLIMB || (has_room && self.licence(reading) > 0.5)
    }

    fn is_on_trial(&self, outlook: Outlook) -> bool {
        let is_steady = self.last.latency < self.search.floor + STEADY;
        self.search.met_rounds > 0 && outlook.healthy > LIKELY_HEALTHY && is_steady
    }

    fn seek_again(&mut self, tick: &Tick) {
        self.search.seek_rounds = 0;
        self.enter(Phase::Seek, self.search.held.round(), tick);
    }
}
