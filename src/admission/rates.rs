//! A request's rate limits: the proxy's own, then the fleet's.

use std::rc::Rc;

use super::recorder::{NONE, Recorder};
use super::state::RequestState;
use crate::fleet::quota::{FleetReceipt, QuotaVerdict, Quotas};
use crate::policy::Policy;
use crate::pool::ResponseHead;
use crate::rate::{CostReport, Limiter, Throttle};
use crate::request::{Attributes, Request};
use crate::store::{Namespace, Secret};
use crate::{CallReply, Context, RequestId};

pub enum Charged {
    Fully,
    /// The rate limit service has yet to answer.
    Locally,
}

pub struct RateLimits {
    policy: Rc<Policy>,
    limiter: Limiter,
    quotas: Option<Quotas>,
}

impl RateLimits {
    pub fn new(
        cx: &mut Context,
        namespace: &Namespace,
        secret: Secret,
        policy: Rc<Policy>,
    ) -> Self {
        let limiter = Limiter::new(namespace, secret, &policy);
        Limiter::announce(cx, &policy);
        Self {
            limiter,
            quotas: Quotas::new(cx, namespace, secret, &policy),
            policy,
        }
    }

    pub fn charge(
        &mut self,
        cx: &mut Context,
        recorder: &Recorder,
        state: &mut RequestState,
        request: &Request,
    ) -> Result<Charged, Throttle> {
        if self.policy.rate_limits.is_empty() || request.is_preflight() {
            return Ok(Charged::Fully);
        }
        state.receipt = self.limiter.charge(cx, &self.policy, request)?;
        self.count_observed(cx, recorder, state, state.receipt.observed);
        let Some(quotas) = &mut self.quotas else {
            return Ok(Charged::Fully);
        };
        let Some(verdict) = quotas.charge(cx, state.id, request) else {
            return Ok(Charged::Locally);
        };
        self.accept(cx, recorder, state, verdict?);
        Ok(Charged::Fully)
    }

    /// The fleet's quotas have let the request pass.
    pub fn accept(
        &self,
        cx: &mut Context,
        recorder: &Recorder,
        state: &mut RequestState,
        receipt: FleetReceipt,
    ) {
        if state.receipt.observed.is_none() {
            self.count_observed(cx, recorder, state, receipt.observed);
        }
        state.fleet_receipt = receipt;
        show_fleet_statuses(state);
    }

    /// Replaces estimates by the costs that a response's headers or trailers, or the metadata, report.
    pub fn settle(
        &mut self,
        cx: &mut Context,
        state: &mut RequestState,
        head: Option<&dyn ResponseHead>,
        attributes: &dyn Attributes,
    ) {
        if !state.receipt.has_reported_costs() {
            return;
        }
        let header = &|name: &str| head?.header(name);
        for (rule, cost) in state.receipt.read_costs(CostReport { header, attributes }) {
            self.limiter.settle(cx, &mut state.receipt, rule, cost);
            if let Some(quotas) = &mut self.quotas {
                quotas.settle(cx, &mut state.fleet_receipt, rule, cost);
            }
        }
        show_fleet_statuses(state);
    }

    /// The request has ended, however it did. A stream's cost is in the metadata only now.
    pub fn finish(
        &mut self,
        cx: &mut Context,
        state: &mut RequestState,
        attributes: &dyn Attributes,
    ) {
        if state.receipt.has_reported_costs() {
            self.settle(cx, state, None, attributes);
            state.receipt.count_costs(cx, &self.policy);
        }
    }

    /// Gives the verdicts on the requests that waited for this reply.
    pub fn on_reply(
        &mut self,
        cx: &mut Context,
        call: u64,
        reply: &CallReply,
    ) -> Vec<(RequestId, QuotaVerdict)> {
        let quotas = self.quotas.as_mut();
        let verdicts = quotas.map(|it| it.on_reply(cx, &mut self.limiter, call, reply));
        verdicts.unwrap_or_default()
    }

    /// The request no longer waits for the rate limit service.
    pub fn stop_waiting(&mut self, cx: &Context, id: RequestId) {
        if let Some(quotas) = &mut self.quotas {
            quotas.leave(cx, id);
        }
    }

    /// Undoes the charges of a request that never reached the service.
    pub fn refund(&mut self, cx: &mut Context, state: &mut RequestState) {
        self.limiter.refund(cx, std::mem::take(&mut state.receipt));
        if let Some(quotas) = &mut self.quotas {
            quotas.refund(cx, std::mem::take(&mut state.fleet_receipt));
        }
    }

    fn count_observed(
        &self,
        cx: &mut Context,
        recorder: &Recorder,
        state: &mut RequestState,
        rule: Option<usize>,
    ) {
        if let Some(rule) = rule {
            recorder.spare(cx, state, "would_throttle", rule_name(&self.policy, rule));
        }
    }
}

fn show_fleet_statuses(state: &mut RequestState) {
    for status in state.fleet_receipt.statuses() {
        state.receipt.tighten(status);
    }
}

pub fn rule_name(policy: &Policy, index: usize) -> &str {
    let rule = policy.rate_limits.get(index);
    rule.map_or(NONE, |rule| &rule.name)
}
