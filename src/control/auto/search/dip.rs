//! A limit that stands still teaches nothing, and under a long overload the idle latency is never
//! seen. So the limit dips under the knee now and then, and is lifted over it right after.
//!
//! Dips begin at multiples of a power of two on the wall clock. Proxies that share a service thus
//! dip together, without a word between them.

use super::super::reading::Reading;
use super::super::round::Size;
use super::super::{Auto, Phase};
use super::Outlook;
use crate::control::Tick;
use crate::time::{Micros, SECOND, as_seconds};

/// Dips are this share of the overload's age apart, within these numbers of beats.
const AGE_SHARE: f64 = 0.5;
const BEATS_APART: (f64, f64) = (5.0, 58.0);
/// A dip goes this far under the level that the knee is above with three chances in four.
const UNDERCUT: f64 = 0.075;
/// The least depth, what is added to it for a service that is surely shared, and the most.
const DEPTH: (f64, f64, f64) = (0.065, 0.2, 0.68);
/// A lift's factor, between these.
const LIFT: (f64, f64) = (1.1, 1.25);
/// A climb that takes more rounds may be one proxy's, at the cost of the others.
const LONGEST_CLIMB: u32 = 9;

impl Auto {
    pub(in super::super) fn dip_round(&self) -> Size {
        Size {
            least: 8.0,
            enough: f64::MAX,
            seconds: self.beat(),
        }
    }

    /// A dip would only add to the wait for a service that is healthy.
    pub(super) fn allow_dips(&mut self, reading: &Reading, outlook: Outlook) {
        let search = &mut self.search;
        let is_likely_full = search.rounds > 1 && outlook.healthy * outlook.favour < 0.5;
        let is_due = search.is_settled.is_set() || outlook.sharing > 0.45;
        let is_overdue = search.rounds_since_change > LONGEST_CLIMB;
        let is_warranted =
            !reading.met_demand() || (!outlook.may_be_healthy() && outlook.sharing > 0.5);
        search.may_dip = (is_warranted && ((is_likely_full && is_due) || is_overdue)).into();
    }

    pub(in super::super) fn dip_if_due(&mut self, tick: &Tick) {
        if !self.search.may_dip.is_set() || tick.wall % self.dip_period(tick) >= tick.elapsed {
            return;
        }
        let from = self.limit.min(1.1 * self.last.crowd());
        let (least, if_shared, most) = DEPTH;
        let depth = (from / self.belief.knee(0.25)).ln() + UNDERCUT;
        let depth = depth.max(least + if_shared * self.belief.chance_of_sharing());
        let limit = (from * (-depth.min(most)).exp()).round();
        self.enter(Phase::Dip, limit.min(self.limit - 1.0), tick);
    }

    /// Only a lift can show that a service which slows gradually has more to give.
    pub(super) fn lift(&mut self, outlook: Outlook, tick: &Tick) {
        let (held, (least, most)) = (self.search.held, LIFT);
        let least = held * least.powf(1.0 - outlook.sharing);
        let limit = self.belief.knee(0.9).min(most * held).max(least).round();
        // With few slots those factors round to no lift at all.
        let is_stuck =
            limit <= held && outlook.sharing < 0.3 && self.search.rounds.is_multiple_of(3);
        self.enter(Phase::Lift, limit + f64::from(is_stuck), tick);
    }

    fn dip_period(&self, tick: &Tick) -> Micros {
        let (beat, (fewest, most)) = (self.beat(), BEATS_APART);
        let age = as_seconds(tick.now.saturating_sub(self.search.since));
        let seconds = (AGE_SHARE * age).min(most * beat).max(fewest * beat);
        let period = (seconds * SECOND as f64) as Micros;
        period.checked_next_power_of_two().unwrap_or(Micros::MAX)
    }
}
