//! The next limit: the best under the belief, or a bolder step while that is vague.

use super::super::flow::SURGE;
use super::super::reading::Reading;
use super::super::{Auto, FEWEST_SLOTS, Phase};
use super::{NEAR_BASELINE, Outlook, SETTLED_STEP};

/// The most that a round raises the limit by: with care, and when there is surely room.
const CAREFUL_RISE: f64 = 1.66;
const BOLD_RISE: f64 = 3.0;
const SURE_OF_ROOM: f64 = 0.7;
/// The lowest factor of a cut: when the service may be healthy, and otherwise.
const DEEPEST_CUTS: (f64, f64) = (0.55, 0.4);
/// In its first rounds, a search that knows the knee no better than to this factor moves by at
/// least these, since a small step would show nothing.
const VAGUE: f64 = 5.0;
const EXPLORING_ROUNDS: u32 = 4;
const EXPLORING_STEPS: (f64, f64) = (1.5, 0.72);
/// Latency this far above the baseline may be near the clients' deadline.
const ALARMING_RISE: f64 = 1.25;
/// The factor of a cut that checks for a creeping queue, and the fewest in flight that are worth it.
const CHECKING_CUT: f64 = 0.6;
const FEWEST_TO_CHECK: f64 = 14.0;
/// A cut tells nothing after a round with more error.
const CLEAR_ERROR: f64 = 0.2;
/// The pull back to where the limit has been, and how fast that place follows.
const ANCHOR_PULL: f64 = 0.35;
const ANCHOR_WEIGHT: f64 = 0.02;
/// The pull up to twice what it had in the calm, when only the traffic has changed.
const SURGE_PULL: f64 = 0.8;

impl Auto {
    pub(super) fn choose(&mut self, reading: &Reading, error: f64, outlook: Outlook) -> f64 {
        let from = self.search.held;
        let may_be_healthy = outlook.may_be_healthy();
        let least = from
            * if may_be_healthy {
                DEEPEST_CUTS.0
            } else {
                DEEPEST_CUTS.1
            };
        let mut limit = self.best_between(least, self.most(error, outlook), outlook);
        let is_exploring = !reading.met_demand() && self.is_vague();
        let is_checking = self.may_be_creeping(reading, error);
        if is_checking {
            limit = CHECKING_CUT * reading.crowd();
        } else if reading.met_demand() {
            // All are being served, so there is no hurry to cut, and in doubt no reason.
            limit = limit.max(if may_be_healthy { from } else { 0.9 * from });
        } else if self.is_rise_too_risky(reading, error) {
            limit = limit.min(0.45 * from);
        } else if is_exploring {
            let (median, (up, down)) = (self.belief.knee(0.45), EXPLORING_STEPS);
            limit = if limit > 1.05 * from || median > from || from <= FEWEST_SLOTS {
                limit.max(up * from).ceil()
            } else {
                median.min(down * from).max(least)
            };
        }
        let is_small_step = limit <= (SETTLED_STEP * from).max(from + 1.0);
        let is_settled = !is_checking && (reading.met_demand() || (is_small_step && !is_exploring));

        let limit = self.keep_share(limit, is_settled, outlook);
        self.search.is_settled = is_settled.into();
        self.search.held = limit.round().max(FEWEST_SLOTS);
        self.search.held
    }

    /// A proxy that expects a lower latency than its neighbours would give way to them until it
    /// had nothing.
    fn keep_share(&mut self, mut limit: f64, is_settled: bool, outlook: Outlook) -> f64 {
        let search = &mut self.search;
        if is_settled && search.anchor > 0.0 && outlook.room < 0.5 {
            search.anchor += ANCHOR_WEIGHT * (limit.ln() - search.anchor);
            limit *= (ANCHOR_PULL * outlook.sharing * (search.anchor - limit.ln())).exp();
        } else {
            search.anchor = limit.ln();
        }
        let is_unchanged = search.rounds == search.rounds_since_change && !search.is_wary.is_set();
        if is_unchanged && self.baseline.is_firm() && search.demand > SURGE * self.flow.usual_rate()
        {
            let fair = 2.0 * self.flow.usual + 0.5;
            limit *= (fair / limit).max(1.0).powf(SURGE_PULL * outlook.sharing);
        }
        limit
    }

    fn most(&self, error: f64, outlook: Outlook) -> f64 {
        let (held, highest) = (self.search.held, self.search.highest);
        let is_safe = !self.search.is_wary.is_set() || error < 0.15 || held < 0.3 * self.flow.usual;
        let is_bold = is_safe && outlook.room > SURE_OF_ROOM;
        let most = held * if is_bold { BOLD_RISE } else { CAREFUL_RISE };
        // After a cut that changed nothing, the climb goes on from where it was.
        if self.belief.chance_of_knee_above(highest) > 0.6 {
            most.max(2.5 * highest)
        } else {
            most
        }
    }

    /// Worth has one peak, so it is enough to walk uphill in whole slots.
    fn best_between(&self, least: f64, most: f64, outlook: Outlook) -> f64 {
        let worth = self.belief.appraiser(outlook.needed, outlook.favour);
        let start = self.search.held.round().max(FEWEST_SLOTS);
        let mut best = (start, worth(start));
        for direction in [1.0, -1.0] {
            loop {
                let next = best.0 + direction * (0.04 * best.0).ceil();
                let is_allowed = (least.max(FEWEST_SLOTS)..=most).contains(&next);
                match is_allowed.then(|| worth(next)) {
                    Some(value) if value > best.1 => best = (next, value),
                    _ => break,
                }
            }
        }
        best.0
    }

    /// Whether the round just weighed was the first after the calm.
    fn is_onset(&self) -> bool {
        self.search.rounds == 1 && self.phase() == Phase::Seek
    }

    fn is_vague(&self) -> bool {
        self.search.rounds_since_change <= EXPLORING_ROUNDS
            && self.phase() != Phase::Dip
            && self.belief.vagueness() > VAGUE
    }

    /// A queue that grows slowly in the service takes up any rise of the limit, as room would.
    /// Only a cut tells the two apart.
    fn may_be_creeping(&self, reading: &Reading, error: f64) -> bool {
        self.is_onset()
            && self.baseline.is_outgrown()
            && reading.crowd() >= FEWEST_TO_CHECK
            && self.baseline.excess(reading) > NEAR_BASELINE + 2.0 * error
    }

    /// If the service is full, more in flight makes it slower still. Where no client has been seen
    /// to wait even this long, the first experiment is therefore a cut.
    fn is_rise_too_risky(&self, reading: &Reading, error: f64) -> bool {
        self.is_onset()
            && error < CLEAR_ERROR
            && self.baseline.excess(reading) > ALARMING_RISE
            && reading.latency > self.baseline.longest.ln()
    }
}
