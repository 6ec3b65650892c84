//! Reports what becomes of each request: to the metrics, to `/status` and to the access log.

use super::state::RequestState;
use crate::Context;
use crate::admin::{Breakdown, Counters};
use crate::policy::Policy;
use crate::pool::{Pool, Pools};
use crate::request::Request;
use crate::store::{Namespace, Secret};
use crate::telemetry::SeriesId;
use crate::time::MILLISECOND;

/// The label's value where no rule or no pool applies.
pub const NONE: &str = "none";
pub const SERVED: &str = "served";

pub struct Recorder {
    /// Only for `/status`, so only if the policy has `admin`.
    counters: Option<Counters>,
    breakdown: Option<Breakdown>,
}

impl Recorder {
    pub fn new(namespace: &Namespace, secret: Secret, policy: &Policy) -> Self {
        Self {
            counters: (policy.admin.is_some()).then(|| Counters::new(namespace, secret)),
            breakdown: (policy.admin.is_some()).then(|| Breakdown::new(namespace)),
        }
    }

    /// Decides whether the request counts in its pool's tables of slot time.
    pub fn sample(&mut self, cx: &mut Context, state: &mut RequestState, request: &Request) {
        if let Some((breakdown, permit)) = self.breakdown.as_mut().zip(state.permit.as_ref()) {
            let endpoint = (permit.pool().index, permit.endpoint());
            state.is_sampled = breakdown.arrive(cx, state.id, endpoint, request);
        }
    }

    /// `None` unless the request is in the sample.
    pub fn breakdown(&mut self, state: &RequestState) -> Option<&mut Breakdown> {
        self.breakdown.as_mut().filter(|_| state.is_sampled)
    }

    pub fn count(&self, cx: &mut Context, state: &RequestState, outcome: &str, rule: &str) {
        let series = match state.pool() {
            // Nearly every request ends so, which is worth saving the lookup for.
            Some(pool) if outcome == SERVED => {
                pool.served_series(state.client.class, || series(cx, state, outcome, rule))
            }
            _ => series(cx, state, outcome, rule),
        };
        cx.stats.record(series, 1);
        if let Some((counters, pool)) = self.counters.as_ref().zip(state.pool()) {
            counters.count(pool.index, outcome);
        }
    }

    /// Counts what `observe` mode has spared a request that goes on.
    pub fn spare(
        &self,
        cx: &mut Context,
        state: &mut RequestState,
        outcome: &'static str,
        rule: &str,
    ) {
        self.count(cx, state, outcome, rule);
        if state.caller_label.is_some() && state.spared.is_none() {
            state.spared = Some((outcome, rule.to_owned()));
        }
    }

    /// Ranks the request's caller among those that a rule throttles.
    pub fn count_throttled(&mut self, policy: &Policy, request: &Request, rule: usize) {
        if let Some((counters, limit)) = self.counters.as_mut().zip(policy.rate_limits.get(rule)) {
            counters.count_throttled(request.caller(), rule, &limit.name);
        }
    }

    /// Frees what is kept of a pool that has been closed.
    pub fn forget(&self, cx: &Context, pool: &Pool) {
        if let Some(breakdown) = &self.breakdown {
            breakdown.forget(cx, &pool.view());
        }
    }

    /// Call on every tick.
    pub fn share(&mut self, cx: &Context, pools: &Pools) {
        if let Some(breakdown) = &mut self.breakdown {
            breakdown.share(cx, |index| pools.get(index).map(|pool| pool.view()));
        }
        if let Some(counters) = &mut self.counters {
            counters.share(cx);
        }
    }
}

fn series(cx: &mut Context, state: &RequestState, outcome: &str, rule: &str) -> SeriesId {
    let labels = [
        ("outcome", outcome),
        ("class", state.client.class.name()),
        ("rule", rule),
        ("pool", state.pool().map_or(NONE, |pool| &pool.name)),
    ];
    cx.stats.counter("spillway_requests_total", &labels)
}

pub fn log_fields(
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
    let waited = state.waited(cx.now) / MILLISECOND;
    vec![
        ("spillway.outcome", outcome.to_owned()),
        ("spillway.rule", rule.to_owned()),
        ("spillway.caller", caller.clone()),
        ("spillway.class", state.client.class.name().to_owned()),
        ("spillway.queue_wait_ms", waited.to_string()),
    ]
}
