//! A request's rate limits: the proxy's own, then the fleet's, then a leaky bucket's hold.

use std::rc::Rc;

use super::decision::NONE;
use super::passage::{Passage, Stage};
use super::{Decision, Worker};
use crate::fleet::quota::Pass;
use crate::gate::Waiter;
use crate::policy::Policy;
use crate::rate::Throttle;
use crate::reply::Refusal;
use crate::request::Request;
use crate::time::Micros;
use crate::{CallReply, RequestId, Turn};

pub enum Charged {
    Fully,
    /// The rate limit service has yet to answer.
    Locally,
}

impl Worker {
    pub(super) fn charge(
        &mut self,
        turn: &mut Turn,
        id: RequestId,
        passage: &mut Passage,
        request: &Request,
    ) -> Result<Charged, Throttle> {
        if request.is_preflight() {
            return Ok(Charged::Fully);
        }
        passage.receipt = self.limiter.charge(turn, &self.policy, request)?;
        self.count_observed(turn, passage, passage.receipt.observed);
        let Some(quotas) = &mut self.quotas else {
            return Ok(Charged::Fully);
        };
        let Some(verdict) = quotas.charge(turn, id, request) else {
            return Ok(Charged::Locally);
        };
        self.accept(turn, passage, verdict?);
        Ok(Charged::Fully)
    }

    pub(super) fn throttle(
        &mut self,
        turn: &mut Turn,
        passage: Box<Passage>,
        throttle: Throttle,
    ) -> Decision {
        let policy = Rc::clone(&self.policy);
        let rule = rule_name(&policy, throttle.rule);
        self.refuse(turn, passage, Refusal::Throttled(&throttle), rule)
    }

    /// Returns the stage of a request that may go on at `until`.
    pub(super) fn hold(&mut self, turn: &mut Turn, until: Micros, waiter: Waiter) -> Stage {
        if until > turn.now {
            self.holds.insert((until, waiter.request));
            self.ticker.tick_by(turn, until);
        } else {
            self.post(turn, waiter.request);
        }
        Stage::Held { until, waiter }
    }

    pub(super) fn on_quota_reply(&mut self, turn: &mut Turn, call: u64, reply: &CallReply) {
        let Some(quotas) = &mut self.quotas else {
            return;
        };
        for (id, verdict) in quotas.on_reply(turn, &mut self.limiter, call, reply) {
            let Some(mut passage) = self.passages.remove(&id) else {
                continue;
            };
            match (verdict, &passage.stage) {
                (Ok(pass), &Stage::Asking(waiter)) => {
                    self.accept(turn, &mut passage, pass);
                    let until = passage.receipt.hold_until.unwrap_or(turn.now);
                    passage.stage = self.hold(turn, until, waiter);
                }
                (Err(throttle), _) => {
                    passage.stage = Stage::Throttled(throttle);
                    self.post(turn, id);
                }
                (Ok(_), _) => {}
            }
            self.passages.insert(id, passage);
        }
    }

    fn accept(&self, turn: &mut Turn, passage: &mut Passage, pass: Pass) {
        if passage.receipt.observed.is_none() {
            self.count_observed(turn, passage, pass.observed);
        }
        for standing in pass.standings() {
            passage.receipt.tighten(standing);
        }
        passage.fleet_pass = pass;
    }

    fn count_observed(&self, turn: &mut Turn, passage: &mut Passage, rule: Option<usize>) {
        if let Some(rule) = rule {
            self.observe(
                turn,
                passage,
                "would_throttle",
                rule_name(&self.policy, rule),
            );
        }
    }
}

fn rule_name(policy: &Policy, index: usize) -> &str {
    policy
        .rate_limits
        .get(index)
        .map_or(NONE, |rule| &rule.name)
}
