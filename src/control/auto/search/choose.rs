//! The next limit: toward the best under the belief, in a large step or a small one.

use super::super::reading::Reading;
use super::super::{Auto, FEWEST_SLOTS};
use super::Outlook;

/// The most that a leap raises the limit by: with care, and at this chance of room.
const CAREFUL_RISE: f64 = 1.43;
const BOLD_RISE: f64 = 2.3;
const SURE_OF_ROOM: f64 = 0.57;
/// After a collapse it is bold only with a smaller error, or under these shares of the usual traffic
/// and of the demand.
const SAFE_AFTER_LOSS: (f64, f64, f64) = (0.07, 0.74, 0.12);
/// With this chance that the knee is above every level tried, a climb goes on from so many times
/// the highest.
const RESUMED_CLIMB: (f64, f64) = (0.51, 2.4);
/// No leap goes past so many times what demand needs, and so many deviations more. More would only
/// let a backlog flood a healthy service, and make it look full.
const AMPLE: (f64, f64) = (1.4, 3.0);
/// After losses, latency that stays this far up may be kept there by other proxies.
const STILL_STRAINED: f64 = 0.2;
/// Past this share of its demand, a leap then rises by at most this factor and so many slots.
const WARY_RISE: (f64, f64, f64) = (0.25, 1.2, 0.6);
/// The lowest factor of a leap.
const DEEPEST_CUT: f64 = 0.39;
/// Only more in flight can show that a slow service is healthy. So from this favoured chance of it,
/// a leap is a rise, by up to this factor.
const HOPE: (f64, f64) = (0.56, 1.95);
/// A knee that has this chance of being under this share of the limit is looked for.
const SOUNDING_CHANCE: f32 = 0.3;
const SOUNDING_DEPTH: f64 = 0.45;
/// But only under this chance of a healthy service, and in the first rounds.
const SURELY_UNHEALTHY: f64 = 0.02;
const SOUNDING_ROUNDS: u32 = 3;
/// Demand needs at most this many times the limit, with this chance of a healthy service.
const NEARLY_SERVED: (f64, f64) = (1.38, 0.15);
/// A latency this far over the lowest starts to restrain a rise, and so much further would stop it.
const RESTRAINT_FROM: f64 = 0.2;
const RESTRAINT_RANGE: f64 = 0.38;
const LEAST_LICENCE: f64 = 0.15;

/// The share of the way to the best limit that a lone proxy's nudge goes.
const GAIN_ALONE: f64 = 0.8;
/// From this chance of sharing, a nudge is wholly that of a proxy among others.
const SURELY_SHARED: f64 = 0.6;
/// The most that a nudge raises the log of the limit by, and what certain room adds to that.
const NUDGE_UP: f64 = 0.2;
const NUDGE_INTO_ROOM: f64 = 0.5;
/// That part falls with this power of the chance of room.
const ROOM_POWER: f64 = 6.8;
/// The most that it lowers it by: while requests wait, and while the service may just be slow.
const NUDGE_DOWN: (f64, f64) = (0.57, 0.12);
/// From this chance of a healthy service, a nudge is a rise by so many times the chance.
const NUDGE_HOPE: (f64, f64) = (0.8, 0.48);

impl Auto {
    /// While seeking.
    pub(super) fn leap(&self, reading: &Reading, outlook: Outlook) -> f64 {
        let from = self.search.held;
        if self.search.is_testing_cut() {
            return self.limit;
        }
        let most = self.highest_leap(reading, outlook);
        let best = self.best_between(DEEPEST_CUT * from, most, outlook);
        let hope = (outlook.healthy * outlook.favour).min(1.0);
        let limit = if hope > HOPE.0 && !reading.met_demand() {
            best.max(from * HOPE.1.powf(hope.sqrt()))
        } else if reading.met_demand() || self.is_nearly_served(outlook) {
            best.max(from)
        } else {
            self.sounding(outlook).map_or(best, |depth| best.min(depth))
        };
        let limit = limit.min(self.ceiling(reading).max(from));
        let restrained = from * (limit / from).powf(self.licence(reading));
        let allowed = restrained.max(from).min(from * outlook.highest_step.exp());
        limit.min(allowed).round().max(FEWEST_SLOTS)
    }

    /// While swaying. Gives the log of the factor on the held limit.
    pub(super) fn nudge(&self, reading: &Reading, outlook: Outlook) -> f64 {
        let sharing = (outlook.sharing / SURELY_SHARED).min(1.0);
        let mut step = sharing * self.step_among_others(reading);
        if sharing < 1.0 {
            step += (1.0 - sharing) * self.step_alone(outlook);
        }
        let licence = self.licence(reading);
        let most_up = licence * (NUDGE_UP + NUDGE_INTO_ROOM * outlook.room.powf(ROOM_POWER));
        let most_down = match self.search.met_rounds {
            0 => NUDGE_DOWN.0,
            _ => NUDGE_DOWN.1,
        };
        let step = step.max(-most_down).min(most_up);
        let step = if outlook.healthy > NUDGE_HOPE.0 && reading.binding > 0.9 {
            step.max(NUDGE_HOPE.1 * outlook.healthy * licence)
        } else if self.is_nearly_served(outlook) {
            step.max(0.0)
        } else {
            step
        };
        step.min(outlook.highest_step)
    }

    fn step_alone(&self, outlook: Outlook) -> f64 {
        let from = self.search.held;
        let unfavoured = Outlook {
            favour: 1.0,
            ..outlook
        };
        GAIN_ALONE * (self.best_between(from / 3.0, 3.0 * from, unfavoured) / from).ln()
    }

    /// A service that slowed and one that shrank look alike until the limit is under both knees.
    /// The best limit would stay at the higher, so while the lower is likely, an early leap tries it.
    /// A surge needs neither explanation.
    fn sounding(&self, outlook: Outlook) -> Option<f64> {
        let (low, held) = (self.belief.knee(SOUNDING_CHANCE), self.search.held);
        let is_due = self.search.seek_rounds <= SOUNDING_ROUNDS
            && outlook.healthy < SURELY_UNHEALTHY
            && !self.search.onset.has_surged.is_set();
        (is_due && low < SOUNDING_DEPTH * held).then(|| low.max(DEEPEST_CUT * held))
    }

    /// If it may be healthy and little is held back, there is no hurry to cut.
    fn is_nearly_served(&self, outlook: Outlook) -> bool {
        self.search.needed() < NEARLY_SERVED.0 * self.search.held
            && outlook.healthy > NEARLY_SERVED.1
    }

    /// The limit past which a leap would do more harm than it could teach.
    fn ceiling(&self, reading: &Reading) -> f64 {
        let search = &self.search;
        let needed = search.needed() * (search.floor - search.typical).min(0.0).exp();
        let ample = AMPLE.0 * needed + AMPLE.1 * needed.sqrt() + FEWEST_SLOTS;
        if !search.is_wary.is_set() || self.baseline.is_near(reading, STILL_STRAINED) {
            return ample;
        }
        let (share, factor, slots) = WARY_RISE;
        ample.min((factor * search.held + slots).max(share * search.needed()))
    }

    fn highest_leap(&self, reading: &Reading, outlook: Outlook) -> f64 {
        let (search, (error, of_usual, of_demand)) = (&self.search, SAFE_AFTER_LOSS);
        let is_safe = !search.is_wary.is_set()
            || reading.error() < error
            || search.held < (of_usual * self.flow.usual).max(of_demand * search.needed());
        let is_bold = is_safe && outlook.room > SURE_OF_ROOM;
        let most = 1.0 + search.held * if is_bold { BOLD_RISE } else { CAREFUL_RISE };
        let (chance, factor) = RESUMED_CLIMB;
        if !search.is_wary.is_set() && self.belief.chance_of_knee_above(search.highest) > chance {
            most.max(factor * search.highest)
        } else {
            most
        }
    }

    /// The share of a rise that may be made. One proxy's rise hardly shows in a latency that the
    /// others keep high, so there it would always seem to find room.
    pub(super) fn licence(&self, reading: &Reading) -> f64 {
        let over = reading.latency - self.search.floor - RESTRAINT_FROM;
        (1.0 - over / RESTRAINT_RANGE).clamp(LEAST_LICENCE, 1.0)
    }

    /// Worth has one peak, so it is enough to walk uphill, in ever shorter steps.
    fn best_between(&self, least: f64, most: f64, outlook: Outlook) -> f64 {
        let worth = self.belief.appraiser(outlook.needed, outlook.favour);
        let mut best = (self.search.held, worth(self.search.held));
        for factor in [1.2, 1.0 / 1.2, 1.07, 1.0 / 1.07, 1.025, 1.0 / 1.025] {
            loop {
                let next = factor * best.0;
                match (least.max(1.0)..=most).contains(&next).then(|| worth(next)) {
                    Some(value) if value > best.1 => best = (next, value),
                    _ => break,
                }
            }
        }
        best.0
    }
}
