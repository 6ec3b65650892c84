//! The two ways in which a request leaves the filter's hands, and what is reported of each.

use super::Worker;
use super::passage::{Passage, Slot, Stage};
use crate::admin::Intent;
use crate::control::Ending;
use crate::policy::Class;
use crate::reply::{self, HeaderEdit, Refusal, Reply, ShedReason};
use crate::telemetry::SeriesId;
use crate::time::MILLISECOND;
use crate::{RequestId, Turn};

/// The label's value where no rule or no pool applies.
pub const NONE: &str = "none";
const SERVED: &str = "served";

#[derive(Debug)]
pub struct Decision {
    pub action: Action,
    /// Filter state for the access log. A later decision on the same request replaces it.
    pub log_fields: Vec<(&'static str, String)>,
}

#[derive(Debug)]
pub enum Action {
    /// Forward the request with these marks.
    Pass(Vec<HeaderEdit>),
    Pause,
    Reply(Reply),
    /// An admin write: hand its body to [`Worker::on_admin_body`].
    ReadBody(Box<Intent>),
}

impl Worker {
    /// Sends the request on, with the marks that apply now. It holds a slot if it has a pool.
    pub(super) fn forward(
        &mut self,
        turn: &mut Turn,
        id: RequestId,
        mut passage: Box<Passage>,
    ) -> Decision {
        let view = passage
            .pool
            .and_then(|index| self.pools.get(index))
            .map(|pool| pool.view_for(passage.label));
        let marks = self
            .board
            .marks(turn, &self.policy, &passage.features, view.as_ref());
        let is_degraded = marks.brownout.is_some() || !marks.disabled.is_empty();
        if marks.observed_brownout || !marks.observed_disabled.is_empty() {
            self.observe(
                turn,
                &mut passage,
                "would_brown_out",
                self.first_feature(&marks.observed_disabled),
            );
        }
        let log_fields = if is_degraded {
            let feature = self.first_feature(&marks.disabled);
            self.report(turn, &passage, "browned_out", feature)
        } else {
            self.count_served(turn, &passage);
            log_fields(turn, &passage, SERVED, NONE)
        };
        let headers = reply::request_edits(&self.policy, &marks);

        self.count_trace(turn, &mut passage);
        let waited = turn.now.saturating_sub(passage.arrived_at);
        let slot = passage
            .pool
            .and_then(|index| self.pools.get_mut(index))
            .map(|pool| Slot {
                stamp: pool.forward(turn, passage.label, passage.has_body, waited),
                forwarded_at: turn.now,
                responded_at: None,
                ending: Ending::Abandoned,
            });
        passage.stage = Stage::Forwarded { slot, marks };
        self.passages.insert(id, passage);
        Decision {
            action: Action::Pass(headers),
            log_fields,
        }
    }

    pub(super) fn pause(&mut self, turn: &Turn, id: RequestId, passage: Box<Passage>) -> Decision {
        // Envoy writes its access log before it says that a client has left, so say so up front.
        let log_fields = log_fields(turn, &passage, "abandoned", NONE);
        self.passages.insert(id, passage);
        Decision {
            action: Action::Pause,
            log_fields,
        }
    }

    /// Refuses a request for which its pool has no room.
    pub(super) fn shed(
        &mut self,
        turn: &mut Turn,
        passage: Box<Passage>,
        reason: ShedReason,
    ) -> Decision {
        if let Some(pool) = passage.pool.and_then(|index| self.pools.get_mut(index)) {
            pool.meter().shed();
        }
        self.refuse(
            turn,
            passage,
            Refusal::Shed {
                reason,
                retry_after: None,
            },
            reason.name(),
        )
    }

    pub(super) fn refuse(
        &mut self,
        turn: &mut Turn,
        passage: Box<Passage>,
        refusal: Refusal,
        rule: &str,
    ) -> Decision {
        let outcome = match refusal {
            Refusal::Throttled(_) => "throttled",
            Refusal::Shed { .. } => "shed",
            Refusal::Killed { .. } => "killed",
        };
        let log_fields = self.report(turn, &passage, outcome, rule);
        let reply = reply::refuse(&self.policy, refusal, passage.asker, turn.rng);
        self.give_back(turn, *passage);
        Decision {
            action: Action::Reply(reply),
            log_fields,
        }
    }

    /// Undoes the charges of a request that never reached the service.
    pub(super) fn give_back(&mut self, turn: &mut Turn, passage: Passage) {
        for &caller in &passage.counted_as {
            self.callers.remove(turn, &self.roster, caller);
        }
        self.limiter.refund(turn, passage.receipt);
        if let Some(quotas) = &mut self.quotas {
            quotas.refund(turn, passage.fleet_pass);
        }
    }

    pub(super) fn count(&self, turn: &mut Turn, passage: &Passage, outcome: &str, rule: &str) {
        let pool = passage.pool.and_then(|index| self.pools.get(index));
        let pool = pool.map_or(NONE, |pool| &pool.name);
        let series = requests_total(turn, outcome, passage.asker.class, rule, pool);
        self.count_in(turn, series, passage, outcome);
    }

    fn count_served(&mut self, turn: &mut Turn, passage: &Passage) {
        let Some(pool) = passage.pool.and_then(|index| self.pools.get_mut(index)) else {
            return self.count(turn, passage, SERVED, NONE);
        };
        let class = passage.asker.class;
        let find = || requests_total(turn, SERVED, class, NONE, &pool.name);
        let series = *pool.served[class].get_or_insert_with(find);
        self.count_in(turn, series, passage, SERVED);
    }

    fn count_in(&self, turn: &mut Turn, series: SeriesId, passage: &Passage, outcome: &str) {
        turn.stats.record(series, 1);
        if let Some((tally, pool)) = self.tally.as_ref().zip(passage.pool) {
            tally.count(pool, outcome);
        }
    }

    /// Reports what would have been done to a request that goes on.
    pub(super) fn observe(
        &self,
        turn: &mut Turn,
        passage: &mut Passage,
        outcome: &'static str,
        rule: &str,
    ) {
        self.count(turn, passage, outcome, rule);
        if passage.caller_label.is_some() {
            passage
                .spared
                .get_or_insert_with(|| (outcome, rule.to_owned()));
        }
    }

    /// Counts a request's outcome, and returns the same for the access log.
    pub(super) fn report(
        &self,
        turn: &mut Turn,
        passage: &Passage,
        outcome: &str,
        rule: &str,
    ) -> Vec<(&'static str, String)> {
        self.count(turn, passage, outcome, rule);
        log_fields(turn, passage, outcome, rule)
    }

    fn first_feature(&self, features: &[usize]) -> &str {
        let feature = features
            .first()
            .and_then(|&index| self.policy.features.get(index));
        feature.map_or(NONE, |feature| &feature.name)
    }
}

fn requests_total(
    turn: &mut Turn,
    outcome: &str,
    class: Class,
    rule: &str,
    pool: &str,
) -> SeriesId {
    let labels = [
        ("outcome", outcome),
        ("class", class.name()),
        ("rule", rule),
        ("pool", pool),
    ];
    turn.stats.counter("spillway_requests_total", &labels)
}

fn log_fields(
    turn: &Turn,
    passage: &Passage,
    outcome: &str,
    rule: &str,
) -> Vec<(&'static str, String)> {
    let Some(caller) = &passage.caller_label else {
        return Vec::new();
    };
    let (outcome, rule) = match &passage.spared {
        Some((spared, rule)) if outcome == SERVED => (*spared, rule.as_str()),
        _ => (outcome, rule),
    };
    let waited = turn.now.saturating_sub(passage.arrived_at) / MILLISECOND;
    vec![
        ("spillway.outcome", outcome.to_owned()),
        ("spillway.rule", rule.to_owned()),
        ("spillway.caller", caller.clone()),
        ("spillway.class", passage.asker.class.name().to_owned()),
        ("spillway.queue_wait_ms", waited.to_string()),
    ]
}
