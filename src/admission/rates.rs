//! A request's rate limits: the proxy's own, then the fleet's, then a leaky bucket's hold.

use std::rc::Rc;

use super::decision::NONE;
use super::request_state::{RequestState, Stage};
use super::{Decision, Worker};
use crate::fleet::quota::Pass;
use crate::gate::Waiter;
use crate::policy::Policy;
use crate::rate::Throttle;
use crate::reply::Refusal;
use crate::request::Request;
use crate::time::Micros;
use crate::{CallReply, Context, RequestId};

pub enum Charged {
    Fully,
    /// The rate limit service has yet to answer.
    Locally,
}

impl Worker {
    pub(super) fn charge(
        &mut self,
        cx: &mut Context,
        id: RequestId,
        state: &mut RequestState,
        request: &Request,
    ) -> Result<Charged, Throttle> {
        if request.is_preflight() {
            return Ok(Charged::Fully);
        }
        state.receipt = self.limiter.charge(cx, &self.policy, request)?;
        self.count_observed(cx, state, state.receipt.observed);
        let Some(quotas) = &mut self.quotas else {
            return Ok(Charged::Fully);
        };
        let Some(verdict) = quotas.charge(cx, id, request) else {
            return Ok(Charged::Locally);
        };
        self.accept(cx, state, verdict?);
        Ok(Charged::Fully)
    }

    pub(super) fn throttle(
        &mut self,
        cx: &mut Context,
        state: Box<RequestState>,
        throttle: Throttle,
    ) -> Decision {
        let policy = Rc::clone(&self.policy);
        let rule = rule_name(&policy, throttle.rule);
        self.refuse(cx, state, Refusal::Throttled(&throttle), rule)
    }

    /// Returns the stage of a request that may go on at `until`.
    pub(super) fn hold(&mut self, cx: &mut Context, until: Micros, waiter: Waiter) -> Stage {
        if until > cx.now {
            self.holds.insert((until, waiter.request));
            self.ticker.tick_by(cx, until);
        } else {
            self.post(cx, waiter.request);
        }
        Stage::Held { until, waiter }
    }

    pub(super) fn on_quota_reply(&mut self, cx: &mut Context, call: u64, reply: &CallReply) {
        let Some(quotas) = &mut self.quotas else {
            return;
        };
        for (id, verdict) in quotas.on_reply(cx, &mut self.limiter, call, reply) {
            let Some(mut state) = self.requests.remove(&id) else {
                continue;
            };
            match (verdict, &state.stage) {
                (Ok(pass), &Stage::Asking(waiter)) => {
                    self.accept(cx, &mut state, pass);
                    let until = state.receipt.hold_until.unwrap_or(cx.now);
                    state.stage = self.hold(cx, until, waiter);
                }
                (Err(throttle), _) => {
                    state.stage = Stage::Throttled(throttle);
                    self.post(cx, id);
                }
                (Ok(_), _) => {}
            }
            self.requests.insert(id, state);
        }
    }

    fn accept(&self, cx: &mut Context, state: &mut RequestState, pass: Pass) {
        if state.receipt.observed.is_none() {
            self.count_observed(cx, state, pass.observed);
        }
        for standing in pass.standings() {
            state.receipt.tighten(standing);
        }
        state.fleet_pass = pass;
    }

    fn count_observed(&self, cx: &mut Context, state: &mut RequestState, rule: Option<usize>) {
        if let Some(rule) = rule {
            self.observe(cx, state, "would_throttle", rule_name(&self.policy, rule));
        }
    }
}

fn rule_name(policy: &Policy, index: usize) -> &str {
    policy
        .rate_limits
        .get(index)
        .map_or(NONE, |rule| &rule.name)
}
