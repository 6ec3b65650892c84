//! The start of a search: what the calm says of the service, and why the limit may have begun to
//! bind.

use bytemuck::{Pod, Zeroable};

use super::super::belief::{Calm, Changes, Expectation};
use super::super::flag::Flag;
use super::super::flow::surge_from;
use super::super::reading::Reading;
use super::super::{Auto, FEWEST_SLOTS, Phase};
use crate::control::Tick;
use crate::control::queue::LONGEST_WAIT;
use crate::time::as_seconds;

/// A surge that shows within this many rounds is taken as the cause.
const SURGE_ROUNDS: u32 = 5;
/// It must be this many deviations beyond chance, since a chance burst is often what fills the slots.
const SURGE_DEVIATIONS: f64 = 3.5;
/// The odds of a slower service: with no more traffic than usual, with a surge that explains the
/// queue, after a collapse, and with a baseline that may be wrong anyway. One that is nearly firm has
/// so many times those.
const ODDS_IF_UNEXPLAINED: f32 = 24.0;
const ODDS_IF_SURGED: f32 = 0.04;
const ODDS_IF_COLLAPSED: f32 = 0.07;
const ODDS_IF_UNSURE: f32 = 0.37;
const NEARLY_FIRM: f32 = 7.0;
/// A queue that creeps up fills the calm's slots before latency has risen this far.
const MOST_CREEP: f64 = 1.4;
/// The odds of a smaller service over those: as a rule, and after a collapse.
const RESIZE_ODDS: (f32, f32) = (0.9, 7.4);
/// The least error of the baseline as a guide to the present: a firm one, and another. That one
/// grows by this share of the spread, since the first answers are the quick ones.
const BASELINE_ERRORS: (f64, f64, f64) = (0.06, 0.17, 0.15);
/// How far below and above what is known the knee may be: the knee of a recent search, the usual
/// number in flight, and that number when the service may have been overloaded already.
const NEAR_LAST_KNEE: (f32, f32) = (0.3, 0.4);
const NEAR_USUAL: (f32, f32) = (0.052, 2.5);
const NEAR_FIRST_SEEN: (f32, f32) = (0.75, 1.47);
/// A rough baseline was likely taken over the knee, which is then expected at this share of it.
const ROUGH_SHARE: f64 = 0.7;
/// A wait shows more in the typical request than its share of the mean says, since the two are
/// measured differently and waits are uneven too.
const TYPICAL_DISCOUNT: f64 = 0.78;
/// Requests have stalled when they are this far over the baseline, and so many deviations more.
const STALLED: (f64, f64) = (0.78, 0.48);
/// The limit is then cut to this many times the usual traffic, but no lower than so many slots.
const STALLED_LIMIT: (f64, f64) = (0.85, 2.9);
/// After this share of the longest wait, the cut gives way to so many times the limit before it.
const TAKE_BACK: (f64, f64) = (0.45, 1.8);

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Onset {
    /// In the rounds so far.
    arrived: f64,
    seconds: f64,
    pub has_surged: Flag,
    pub has_cut: Flag,
}

impl Auto {
    /// If the service is full, each slot that is filled again makes it slower still, and clients
    /// may be near their deadline. So unless a surge explains it, the first experiment is then a
    /// cut, and does not wait.
    pub(in super::super) fn cut_if_stalled(&mut self, tick: &Tick) {
        let search = &mut self.search;
        let stalled = self.baseline.latency + STALLED.0 + STALLED.1 * self.last.spread;
        let is_first = search.rounds == 0 && !search.onset.has_cut.is_set();
        let is_unexplained = self.baseline.is_firm() && !self.flow.is_surging();
        if is_first && is_unexplained && self.round.is_slower_than(stalled, tick.now) {
            (search.onset.has_cut, search.highest) = (true.into(), self.limit);
            let limit = (STALLED_LIMIT.0 * self.flow.usual).max(STALLED_LIMIT.1);
            self.limit = limit.min(self.limit / 2.0).round().max(FEWEST_SLOTS);
        }
    }

    /// Where requests last a minute, waiters could not outlast both the cut and the climb from it.
    /// A rise then takes its place as the experiment.
    pub(in super::super) fn take_back_if_overdue(&mut self, tick: &Tick) {
        let (search, (share, factor)) = (&self.search, TAKE_BACK);
        let is_cut = search.is_testing_cut() && self.limit < search.highest;
        let age = as_seconds(tick.now.saturating_sub(search.since));
        if is_cut && !search.onset.has_surged.is_set() && age > share * as_seconds(LONGEST_WAIT) {
            self.enter(Phase::Seek, (factor * search.highest).ceil(), tick);
        }
    }

    /// Starts the belief afresh after the first round, or after one that shows that traffic had
    /// surged. It then gives what may have happened to the service since the calm.
    pub(super) fn assume_at_onset(&mut self, reading: &Reading, usual: Changes) -> Option<Changes> {
        let (rounds, onset) = (self.search.rounds, &mut self.search.onset);
        onset.arrived += reading.demand * reading.seconds;
        onset.seconds += reading.seconds;
        let shows_surge = !onset.has_surged.is_set()
            && rounds < SURGE_ROUNDS
            && self.baseline.firmness() > 0.0
            && onset.arrived > surge_from(self.baseline.demand * onset.seconds, SURGE_DEVIATIONS);
        if shows_surge {
            onset.has_surged = true.into();
        } else if rounds > 0 {
            return None;
        }
        if !self.baseline.is_known() {
            self.take_as_usual(reading);
        }
        self.belief.assume(&self.calm_before(reading));
        Some(self.changes_at_onset(reading, usual))
    }

    fn calm_before(&self, reading: &Reading) -> Calm {
        let (baseline, usual) = (&self.baseline, self.flow.usual);
        let recent_knee = baseline.recent_knee().filter(|&knee| knee > 0.7 * usual);
        let (firm, young, spreads) = BASELINE_ERRORS;
        let share = if baseline.firmness() > 0.0 {
            1.0
        } else {
            ROUGH_SHARE
        };
        let (knee, (below, above), least_error) = match recent_knee {
            Some(knee) => (knee, NEAR_LAST_KNEE, firm),
            None if baseline.is_firm() => (usual + 0.2, NEAR_USUAL, firm),
            None => (
                share * usual,
                NEAR_FIRST_SEEN,
                young + spreads * reading.spread,
            ),
        };
        Calm {
            in_flight: usual as f32,
            latency: baseline.latency as f32,
            error: baseline.error(reading).hypot(least_error) as f32,
            typical_share: typical_share(baseline.latency, self.flow.usual_latency.ln()),
            knee: Expectation {
                level: knee.max(0.4).ln() as f32,
                below,
                above,
                is_from_traffic: baseline.is_firm() && recent_knee.is_none(),
            },
        }
    }

    fn changes_at_onset(&self, reading: &Reading, usual: Changes) -> Changes {
        let has_surged = self.search.onset.has_surged.is_set();
        let (is_firm, has_collapsed) = (self.baseline.is_firm(), self.phase() == Phase::Drain);
        let may_have_crept =
            self.baseline.is_outgrown() && self.baseline.excess(reading) < MOST_CREEP;
        let odds = match (is_firm, has_surged) {
            (_, false) if may_have_crept => ODDS_IF_UNSURE,
            (true, false) => ODDS_IF_UNEXPLAINED,
            (false, false) if !has_collapsed => {
                ODDS_IF_UNSURE * (1.0 + NEARLY_FIRM * self.baseline.firmness() as f32)
            }
            _ if has_collapsed => ODDS_IF_COLLAPSED,
            _ => ODDS_IF_SURGED,
        };
        // A resize explains a queue only if it left less than the usual traffic needs.
        let most = (1.1 * self.flow.usual + 1.0).ln() as f32;
        Changes {
            slower: odds,
            faster: if is_firm {
                usual.faster
            } else {
                ODDS_IF_UNSURE
            },
            resized: odds
                * if has_collapsed {
                    RESIZE_ODDS.1
                } else {
                    RESIZE_ODDS.0
                },
            resized_to: if has_surged || has_collapsed {
                f32::MAX
            } else {
                most
            },
            ..usual
        }
    }
}

/// From the logs of the typical and the mean latency.
pub(super) fn typical_share(typical: f64, mean: f64) -> f32 {
    (TYPICAL_DISCOUNT * (typical - mean).exp()).clamp(0.25, 1.0) as f32
}
