//! Hands a round to the belief, with the odds that the service has changed since the last.

use super::super::belief::{Changes, Evidence, Expectation};
use super::super::flow::surge_from;
use super::super::reading::Reading;
use super::super::{Auto, Phase};
use crate::control::Tick;

/// In an ordinary round. A full service that gets slower still has its knee, so a rise of latency
/// is rather put down to a resize, which lowers the limit and finds the truth either way.
const ORDINARY: Changes = Changes {
    slower: 0.0004,
    faster: 0.015,
    resized: 0.015,
    resized_to: f32::MAX,
    lone_move: 0.0,
};
/// The odds of a slower or smaller service when the limit begins to bind: with no more traffic than
/// usual, with a surge that explains it, and with a baseline that may be wrong anyway.
const ODDS_IF_UNEXPLAINED: f32 = 10.0;
const ODDS_IF_SURGED: f32 = 0.01;
const ODDS_IF_UNSURE: f32 = 0.5;
/// The share of a move that other proxies do not make too: around a dip or in the first rounds,
/// when all do the same, and otherwise.
const LONE_SHARES: (f64, f64) = (0.4, 0.63);
/// The least error of a round's latency, and of the baseline as a guide to the present.
const ROUND_ERROR: f64 = 0.026;
const BASELINE_ERROR: f64 = 0.075;
/// The error of a round's level, as a share of the move to it.
const LEVEL_ERROR: f64 = 0.1;
/// Two rounds at levels this near should have the same latency.
const SAME_LEVEL: f64 = 0.15;
/// More losses than usual by this share make the search wary.
const WORRYING_LOSS: f64 = 0.008;

impl Auto {
    /// Returns the standard error of the round's latency.
    pub(super) fn weigh(&mut self, reading: &Reading, tick: &Tick) -> f64 {
        let (phase, is_first) = (self.phase(), self.search.rounds == 0);
        let step = reading.level - self.last.level;
        let mut level_error = LEVEL_ERROR * step.abs().min(1.0);
        let changes = if is_first {
            self.assume_from_calm(reading);
            level_error *= 2.0;
            self.changes_at_onset(reading)
        } else {
            self.changes_after(step)
        };
        if !is_first && phase == Phase::Seek && step.abs() < SAME_LEVEL {
            // One round counts for no more than a change that would be acted on.
            let swing = (reading.latency - self.last.latency).powi(2).min(0.25);
            let extra = (swing - reading.error_with(&self.last).powi(2)) / 2.0;
            self.search.jitter += (extra - self.search.jitter) / 8.0;
        }
        let jitter = 0.75 * self.search.jitter.max(0.0);
        let error = (reading.error().powi(2) + jitter + ROUND_ERROR.powi(2)).sqrt();
        // While the limit does not bind, requests that are slow by chance also raise the number in
        // flight, which would look like the reverse.
        let level = if reading.met_demand() && self.search.met_rounds > 0 {
            (reading.demand * self.search.latency.exp() + 1.0)
                .ln()
                .midpoint(reading.level)
        } else {
            reading.level
        };
        let seen = Evidence {
            level: level as f32,
            level_error: level_error as f32,
            latency: reading.latency as f32,
            error: error as f32,
        };
        let changed = self.belief.learn(seen, changes);

        let search = &mut self.search;
        // Among other proxies surprises are common, and a new start would put its dips out of step.
        if changed > 0.5 && !is_first && self.belief.chance_of_sharing() < 0.5 {
            (search.since, search.rounds_since_change) = (tick.now, 0);
        }
        search.was_lifted = (phase == Phase::Lift).into();
        if reading.extra_loss > WORRYING_LOSS && reading.losses() > 1.5 {
            search.is_wary = true.into();
        }
        error
    }

    fn assume_from_calm(&mut self, reading: &Reading) {
        if !self.baseline.is_known() {
            self.baseline.roughly(reading);
            self.flow.usual = reading.crowd();
        }
        let usual = self.flow.usual;
        let calm = Evidence {
            // A request finds the usual number in flight, and adds itself.
            level: (usual + 1.0).ln() as f32,
            level_error: (0.57 / (usual + 1.0).sqrt()) as f32,
            latency: self.baseline.latency as f32,
            error: self.baseline.error(reading).hypot(BASELINE_ERROR) as f32,
        };
        let (knee, below, above) = match self.baseline.recent_knee() {
            Some(knee) if knee > 0.7 * usual => (knee, 0.3, 0.4),
            _ if self.baseline.is_firm() => (usual, 0.06, 1.7),
            _ => (usual, 1.0, 1.7),
        };
        let level = knee.max(1.0).ln() as f32;
        let expected = Expectation {
            level,
            below,
            above,
        };
        self.belief.assume(calm, expected);
    }

    fn changes_at_onset(&self, reading: &Reading) -> Changes {
        let expected = self.flow.usual_rate() * reading.seconds;
        let has_surged = reading.demand * reading.seconds >= surge_from(expected);
        let (is_firm, has_collapsed) = (self.baseline.is_firm(), self.phase() == Phase::Drain);
        let odds = match (is_firm, has_surged) {
            _ if self.baseline.is_outgrown() => ODDS_IF_UNSURE,
            (true, false) => ODDS_IF_UNEXPLAINED,
            (false, _) if !has_collapsed => ODDS_IF_UNSURE,
            _ => ODDS_IF_SURGED,
        };
        // A resize explains a queue only if it left less than the usual traffic needs.
        let most = (1.1 * self.flow.usual + 1.0).ln() as f32;
        Changes {
            slower: odds,
            faster: if is_firm {
                ORDINARY.faster
            } else {
                ODDS_IF_UNSURE
            },
            resized: odds,
            resized_to: if has_surged || has_collapsed {
                f32::MAX
            } else {
                most
            },
            ..ORDINARY
        }
    }

    fn changes_after(&self, step: f64) -> Changes {
        let is_in_step = matches!(self.phase(), Phase::Dip | Phase::Lift)
            || self.search.was_lifted.is_set()
            || self.search.rounds < 2;
        let share = if is_in_step {
            LONE_SHARES.0
        } else {
            LONE_SHARES.1
        };
        Changes {
            lone_move: (share * step) as f32,
            ..ORDINARY
        }
    }
}
