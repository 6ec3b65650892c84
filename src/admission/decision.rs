//! The two ways in which a request leaves the filter's hands, and what is reported of each.

use super::Worker;
use super::request_state::{RequestState, Slot, Stage};
use crate::admin::Intent;
use crate::control::Ending;
use crate::policy::Class;
use crate::reply::{self, HeaderEdit, Refusal, Reply, ShedReason};
use crate::telemetry::SeriesId;
use crate::time::MILLISECOND;
use crate::{Context, RequestId};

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
        cx: &mut Context,
        id: RequestId,
        mut state: Box<RequestState>,
    ) -> Decision {
        let view = state
            .pool
            .and_then(|index| self.pools.get(index))
            .map(|pool| pool.view_for(state.label));
        let marks = self
            .board
            .marks(cx, &self.policy, &state.features, view.as_ref());
        let is_degraded = marks.brownout.is_some() || !marks.disabled.is_empty();
        if marks.observed_brownout || !marks.observed_disabled.is_empty() {
            self.observe(
                cx,
                &mut state,
                "would_brown_out",
                self.first_feature(&marks.observed_disabled),
            );
        }
        let log_fields = if is_degraded {
            let feature = self.first_feature(&marks.disabled);
            self.report(cx, &state, "browned_out", feature)
        } else {
            self.count_served(cx, &state);
            log_fields(cx, &state, SERVED, NONE)
        };
        let headers = reply::request_edits(&self.policy, &marks);

        self.count_trace(cx, &mut state);
        let waited = cx.now.saturating_sub(state.arrived_at);
        let slot = state
            .pool
            .and_then(|index| self.pools.get_mut(index))
            .map(|pool| Slot {
                stamp: pool.forward(cx, state.label, state.has_body, waited),
                forwarded_at: cx.now,
                responded_at: None,
                ending: Ending::Abandoned,
            });
        state.stage = Stage::Forwarded { slot, marks };
        self.requests.insert(id, state);
        Decision {
            action: Action::Pass(headers),
            log_fields,
        }
    }

    pub(super) fn pause(
        &mut self,
        cx: &Context,
        id: RequestId,
        state: Box<RequestState>,
    ) -> Decision {
        // Envoy writes its access log before it says that a client has left, so say so up front.
        let log_fields = log_fields(cx, &state, "abandoned", NONE);
        self.requests.insert(id, state);
        Decision {
            action: Action::Pause,
            log_fields,
        }
    }

    /// Refuses a request for which its pool has no room.
    pub(super) fn shed(
        &mut self,
        cx: &mut Context,
        state: Box<RequestState>,
        reason: ShedReason,
    ) -> Decision {
        if let Some(pool) = state.pool.and_then(|index| self.pools.get_mut(index)) {
            pool.meter().shed();
        }
        self.refuse(
            cx,
            state,
            Refusal::Shed {
                reason,
                retry_after: None,
            },
            reason.name(),
        )
    }

    pub(super) fn refuse(
        &mut self,
        cx: &mut Context,
        state: Box<RequestState>,
        refusal: Refusal,
        rule: &str,
    ) -> Decision {
        let outcome = match refusal {
            Refusal::Throttled(_) => "throttled",
            Refusal::Shed { .. } => "shed",
            Refusal::Killed { .. } => "killed",
        };
        let log_fields = self.report(cx, &state, outcome, rule);
        let reply = reply::refuse(&self.policy, refusal, state.client, cx.rng);
        self.give_back(cx, *state);
        Decision {
            action: Action::Reply(reply),
            log_fields,
        }
    }

    /// Undoes the charges of a request that never reached the service.
    pub(super) fn give_back(&mut self, cx: &mut Context, state: RequestState) {
        for &caller in &state.counted_as {
            self.callers.remove(cx, &self.membership, caller);
        }
        self.limiter.refund(cx, state.receipt);
        if let Some(quotas) = &mut self.quotas {
            quotas.refund(cx, state.fleet_pass);
        }
    }

    pub(super) fn count(&self, cx: &mut Context, state: &RequestState, outcome: &str, rule: &str) {
        let pool = state.pool.and_then(|index| self.pools.get(index));
        let pool = pool.map_or(NONE, |pool| &pool.name);
        let series = requests_total(cx, outcome, state.client.class, rule, pool);
        self.count_in(cx, series, state, outcome);
    }

    fn count_served(&mut self, cx: &mut Context, state: &RequestState) {
        let Some(pool) = state.pool.and_then(|index| self.pools.get_mut(index)) else {
            return self.count(cx, state, SERVED, NONE);
        };
        let class = state.client.class;
        let find = || requests_total(cx, SERVED, class, NONE, &pool.name);
        let series = *pool.served[class].get_or_insert_with(find);
        self.count_in(cx, series, state, SERVED);
    }

    fn count_in(&self, cx: &mut Context, series: SeriesId, state: &RequestState, outcome: &str) {
        cx.stats.record(series, 1);
        if let Some((tally, pool)) = self.tally.as_ref().zip(state.pool) {
            tally.count(pool, outcome);
        }
    }

    /// Reports what would have been done to a request that goes on.
    pub(super) fn observe(
        &self,
        cx: &mut Context,
        state: &mut RequestState,
        outcome: &'static str,
        rule: &str,
    ) {
        self.count(cx, state, outcome, rule);
        if state.caller_label.is_some() {
            state
                .spared
                .get_or_insert_with(|| (outcome, rule.to_owned()));
        }
    }

    /// Counts a request's outcome, and returns the same for the access log.
    pub(super) fn report(
        &self,
        cx: &mut Context,
        state: &RequestState,
        outcome: &str,
        rule: &str,
    ) -> Vec<(&'static str, String)> {
        self.count(cx, state, outcome, rule);
        log_fields(cx, state, outcome, rule)
    }

    fn first_feature(&self, features: &[usize]) -> &str {
        let feature = features
            .first()
            .and_then(|&index| self.policy.features.get(index));
        feature.map_or(NONE, |feature| &feature.name)
    }
}

fn requests_total(
    cx: &mut Context,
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
    cx.stats.counter("spillway_requests_total", &labels)
}

fn log_fields(
    cx: &Context,
    state: &RequestState,
    outcome: &str,
    rule: &str,
) -> Vec<(&'static str, String)> {
    let Some(caller) = &state.caller_label else {
        return Vec::new();
    };
    let (outcome, rule) = match &state.spared {
        Some((spared, rule)) if outcome == SERVED => (*spared, rule.as_str()),
        _ => (outcome, rule),
    };
    let waited = cx.now.saturating_sub(state.arrived_at) / MILLISECOND;
    vec![
        ("spillway.outcome", outcome.to_owned()),
        ("spillway.rule", rule.to_owned()),
        ("spillway.caller", caller.clone()),
        ("spillway.class", state.client.class.name().to_owned()),
        ("spillway.queue_wait_ms", waited.to_string()),
    ]
}
