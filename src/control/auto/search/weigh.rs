//! Hands a round to the belief, with the odds that the service has changed since the last.

use super::super::belief::{Changes, Evidence, Narrowing};
use super::super::reading::Reading;
use super::super::{Auto, Phase};
use super::Search;
use super::onset::typical_share;
use crate::control::Tick;

/// What the rounds of a phase are worth.
struct Trust {
    /// A full service that gets slower still has its knee, so a rise of latency is rather put down
    /// to a resize, which lowers the limit and finds the truth either way.
    changes: Changes,
    /// The factor on a round's own error, and the least that remains.
    error: (f64, f64),
    /// The share of a cut, and of a rise, that other proxies do not make too. All see the same
    /// latency, so they mostly cut together.
    lone_shares: (f64, f64),
    /// How far the others move this proxy's share in a round, and for each unit of its own step.
    jostling: (f64, f64),
}

const SEEKING: Trust = Trust {
    changes: Changes {
        slower: 0.00049,
        faster: 0.0073,
        resized: 0.0043,
        sagged: 0.028,
        resized_from: f32::MIN,
        resized_to: f32::MAX,
        wander: 0.00057,
    },
    error: (0.95, 0.037),
    lone_shares: (0.24, 0.35),
    jostling: (0.14, 0.18),
};
const SWAYING: Trust = Trust {
    changes: Changes {
        slower: 0.00056,
        faster: 0.016,
        resized: 0.007,
        sagged: 0.005,
        resized_from: f32::MIN,
        resized_to: f32::MAX,
        wander: 0.00006,
    },
    error: (1.11, 0.012),
    lone_shares: (0.18, 0.56),
    jostling: (0.04, 0.33),
};
/// While demand is met, a slowdown is this many times likelier to be behind a rise of latency.
const SLOWER_IF_MET: f32 = 30.0;
/// After a collapse, a slowdown would pass for a knee just under the low limit, and so few slots give
/// too few samples to disprove that. So a knee is then unlikely if it is under both this share of
/// the usual traffic and so many slots.
const DEEPEST_RESIZE: (f64, f64) = (0.3, 5.0);
/// The error of a round's level, as a share of the step to it.
const LEVEL_ERROR: f64 = 0.074;
/// The error of the part of a swing that the others do not follow, as a share of it.
const LONE_SWING_ERROR: f64 = 0.41;
/// Two rounds at levels this near should have the same latency. This much of what they differ by
/// beyond chance adds to the error.
const SAME_LEVEL: f64 = 0.06;
const JITTER_SHARE: f64 = 0.35;
/// A steady latency fits a lone proxy best, but proxies that share a service have one too. Only a
/// swing of its own that latency follows shows that it is alone. So after a beat with less of one
/// than this, so much of that evidence is taken back, in full from so many rounds.
const QUIET_BEAT: (f64, f64, f64) = (0.04, 0.8, 40.0);
/// More losses than usual by this share make the search wary.
const WORRYING_LOSS: f64 = 0.014;

impl Auto {
    /// Returns the standard error of the round's latency.
    pub(super) fn weigh(&mut self, reading: &Reading, tick: &Tick) -> f64 {
        let is_swaying = self.phase() == Phase::Sway;
        let mut trust = if is_swaying { SWAYING } else { SEEKING };
        if self.search.met_rounds > 0 {
            trust.changes.slower *= SLOWER_IF_MET;
        }
        if self.search.is_wary.is_set() && self.baseline.is_firm() {
            let (share, slots) = DEEPEST_RESIZE;
            trust.changes.resized_from = (share * self.flow.usual).min(slots).ln() as f32;
        }
        let at_onset = self.assume_at_onset(reading, trust.changes);
        let step = reading.level - self.last.level;
        let (own_step, lone_swing) = match at_onset {
            Some(_) => (0.0, 0.0),
            None if is_swaying => self.sway.steps(),
            None => (step, 0.0),
        };
        let lone_share = if own_step < 0.0 {
            trust.lone_shares.0
        } else {
            trust.lone_shares.1
        };
        let jostling = trust.jostling.0.hypot(trust.jostling.1 * own_step);

        let search = &mut self.search;
        if at_onset.is_none() && step.abs() < SAME_LEVEL {
            search.note_jitter(reading, &self.last);
        }
        let error = (trust.error.0 * reading.error()).hypot(trust.error.1);
        let error = error.hypot(search.jitter_error());
        // While the limit does not bind, requests that are slow by chance also raise the number in
        // flight, which would look like the reverse.
        let level = if !is_swaying && reading.met_demand() && search.met_rounds > 0 {
            (reading.demand * search.mean.exp() + 1.0)
                .ln()
                .midpoint(reading.level)
        } else {
            reading.level
        };
        let rush = if at_onset.is_some() {
            2.0 * step
        } else {
            own_step
        };
        // The cut at a stall narrows the first round's spread too, by speeding up its slowest requests.
        let narrowing = if at_onset.is_none() || search.onset.has_surged.is_set() {
            self.baseline.narrowing(reading)
        } else {
            Narrowing::UNKNOWN
        };
        let seen = Evidence {
            level: level as f32,
            level_error: (LEVEL_ERROR * rush.abs().min(2.0)) as f32,
            latency: reading.latency as f32,
            error: error as f32,
            narrowing,
            step: step as f32,
            lone_step: (lone_share * own_step + lone_swing) as f32,
            lone_error: jostling.hypot(LONE_SWING_ERROR * lone_swing) as f32,
        };
        // A cold start's first answers were the quick ones, and said little of the mean.
        if is_swaying && !self.baseline.is_firm() {
            self.belief
                .set_typical_share(typical_share(search.typical, search.mean));
        }
        let (least_swing, share, rounds) = QUIET_BEAT;
        let is_quiet = is_swaying && lone_swing.abs() < least_swing;
        let sharing_before = is_quiet.then(|| self.belief.chance_of_sharing());
        let changed = self.belief.learn(seen, at_onset.unwrap_or(trust.changes));
        if let Some(sharing) = sharing_before {
            let share = share * (f64::from(search.rounds) / rounds).min(1.0);
            self.belief.restore_sharing(sharing, share);
        }

        if changed > 0.5 && at_onset.is_none() {
            search.since = search.since.midpoint(tick.now);
            // Among other proxies surprises are common.
            if self.belief.chance_of_sharing() < 0.5 {
                search.rounds_since_change = 0;
            }
        }
        if reading.extra_loss > WORRYING_LOSS && reading.losses() > 1.5 {
            search.is_wary = true.into();
        }
        error
    }
}

impl Search {
    pub(super) fn jitter_error(&self) -> f64 {
        (JITTER_SHARE * self.jitter.max(0.0)).sqrt()
    }

    fn note_jitter(&mut self, reading: &Reading, last: &Reading) {
        // One round counts for no more than a change that would be acted on.
        let difference = (reading.latency - last.latency).powi(2).min(0.25);
        let extra = (difference - reading.error_with(last).powi(2)) / 2.0;
        self.jitter += (extra - self.jitter) / 8.0;
    }
}
