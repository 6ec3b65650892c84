//! Pays single claims out of leases, and calls the service to fill them.

use std::collections::VecDeque;
use std::rc::Rc;

use hashbrown::HashMap;

use super::answer::{Answer, Fault};
use super::claim::Claim;
use super::health::{self, Health};
use super::lease::{Ask, Lease};
use super::ledger::Ledger;
use crate::policy::{Mode, OnFailure, Policy, RateLimitService};
use crate::rate::{Limiter, Standing, Throttle};
use crate::store::Namespace;
use crate::time::{Micros, SECOND};
use crate::{CallId, CallReply, Context, Effect, RequestId};

const UNCHECKED: &str = "spillway_fleet_unchecked_total";

/// Envoy's default circuit breaker lets a cluster have no more requests than this.
const MOST_CALLS: usize = 1024;
/// A burst is granted in several calls. A request gives up after this many timeouts' worth.
const PATIENCE_IN_TIMEOUTS: u64 = 4;

#[derive(Clone, Copy, Debug)]
pub enum Payment {
    Made(Option<Standing>),
    /// The request passes without having paid.
    Excused,
    Refused(Throttle),
}

pub struct Teller {
    policy: Rc<Policy>,
    service: RateLimitService,
    namespace: Namespace,
    ledger: Ledger,
    /// By the rule's index.
    health: Vec<Health>,
    /// By the id of the lease, which is also that of the call.
    lines: HashMap<u64, Line>,
}

/// A call under way, and who waits for it.
struct Line {
    claim: Claim,
    ask: Ask,
    waiters: VecDeque<Waiter>,
}

#[derive(Clone, Copy)]
struct Waiter {
    /// `None` for a rule in `observe` mode: the request has gone on, and only its hits are owed.
    request: Option<RequestId>,
    claim: Claim,
    since: Micros,
}

/// The lease is empty, so the service has to be asked.
struct MustAsk {
    /// The last refusal, if it probably still holds.
    likely: Option<Throttle>,
}

impl Teller {
    pub fn new(namespace: &Namespace, policy: &Rc<Policy>, service: &RateLimitService) -> Self {
        Self {
            policy: Rc::clone(policy),
            service: service.clone(),
            namespace: namespace.clone(),
            ledger: Ledger::new(namespace, policy.tracked_callers),
            health: vec![Health::Up; policy.rate_limits.len()],
            lines: HashMap::new(),
        }
    }

    pub fn domain(&self) -> &str {
        &self.service.domain
    }

    /// `None` if the request now waits in line.
    pub fn pay(&mut self, cx: &mut Context, claim: Claim, request: RequestId) -> Option<Payment> {
        let MustAsk { likely } = match self.try_pay(cx, claim) {
            Ok(payment) => return Some(payment),
            Err(must_ask) => must_ask,
        };
        let waiter = Waiter {
            request: (claim.mode == Mode::Enforce).then_some(request),
            claim,
            since: cx.now,
        };
        let has_room = self.lines.len() < MOST_CALLS;
        match self.lines.get_mut(&claim.id) {
            Some(line) => line.waiters.push_back(waiter),
            None if has_room => self.call_for(cx, [waiter].into()),
            None => return Some(self.go_without(cx, claim)),
        }
        (claim.mode == Mode::Observe).then(|| likely.map_or(Payment::Excused, Payment::Refused))
    }

    pub fn give_back(&mut self, cx: &Context, claim: Claim) {
        let give_back = |lease: &mut Lease, _| lease.give_back(claim.quota.cost);
        self.ledger.update(cx, claim.id, give_back);
    }

    pub fn leave(&mut self, claim: Claim, request: RequestId) {
        if let Some(line) = self.lines.get_mut(&claim.id) {
            line.waiters
                .retain(|waiter| waiter.request != Some(request));
        }
    }

    /// Returns the payments of those who waited. If hits ran short, the rest wait for another call.
    pub fn on_reply(
        &mut self,
        cx: &mut Context,
        limiter: &mut Limiter,
        call: u64,
        reply: &CallReply,
    ) -> Vec<(RequestId, Payment)> {
        let Some(line) = self.lines.get_mut(&call) else {
            return Vec::new();
        };
        let (claim, ask, mut waiters) = (line.claim, line.ask, std::mem::take(&mut line.waiters));
        let answer = Answer::read(reply);
        let settle = |lease: &mut Lease, now| lease.settle(ask, answer.ok(), now);
        self.ledger.update(cx, call, settle);
        self.note(cx, claim, answer);
        if self.service.on_failure == OnFailure::Allow {
            limiter.set_waived(claim.rule, answer.is_err());
        }
        // The line stays until all have been served, so that none of them starts a call.
        let payments = self.serve(cx, &mut waiters);
        self.lines.remove(&call);
        self.call_for(cx, waiters);
        payments
    }

    fn serve(
        &mut self,
        cx: &mut Context,
        line: &mut VecDeque<Waiter>,
    ) -> Vec<(RequestId, Payment)> {
        let patience = self.service.timeout.saturating_mul(PATIENCE_IN_TIMEOUTS);
        let mut payments = Vec::new();
        while let Some(&waiter) = line.front() {
            let payment = match self.try_pay(cx, waiter.claim) {
                Ok(payment) => payment,
                Err(_) if cx.now.saturating_sub(waiter.since) < patience => break,
                Err(_) => self.go_without(cx, waiter.claim),
            };
            payments.extend(waiter.request.map(|request| (request, payment)));
            line.pop_front();
        }
        payments
    }

    fn try_pay(&mut self, cx: &mut Context, claim: Claim) -> Result<Payment, MustAsk> {
        let (cost, timeout) = (claim.quota.cost, self.service.timeout);
        let health = self.health.get(claim.rule).copied().unwrap_or_default();
        let may_call_ahead = !health.is_failing()
            && self.lines.len() < MOST_CALLS
            && !self.lines.contains_key(&claim.id);
        let (paid, ahead) = self.ledger.update(cx, claim.id, |lease, now| {
            if lease.spend(cost, now) {
                let standing = lease.window(now).map(|window| claim.standing(window));
                let ahead = may_call_ahead.then(|| lease.ask_ahead(cost, now, timeout));
                return (Ok(Payment::Made(standing)), ahead.flatten());
            }
            let paid = match claim.refusal(lease, now) {
                Some(throttle) if lease.is_refused(cost, now) => Ok(Payment::Refused(throttle)),
                likely => Err(MustAsk { likely }),
            };
            (paid, None)
        });
        if let Some(ask) = ahead {
            self.call(cx, claim, ask, VecDeque::new());
        }
        match paid {
            Ok(Payment::Made(_)) => paid,
            _ if health.is_resting(cx.now) => Ok(self.go_without(cx, claim)),
            _ => paid,
        }
    }

    /// What `on_failure` makes of a request for which the service cannot be asked.
    fn go_without(&self, cx: &mut Context, claim: Claim) -> Payment {
        let rule = rule_name(&self.policy, claim);
        cx.stats.count(UNCHECKED, &[("rule", rule)]);
        match self.service.on_failure {
            OnFailure::Local | OnFailure::Allow => Payment::Excused,
            OnFailure::Deny => Payment::Refused(claim.throttle(None, SECOND)),
        }
    }

    fn call_for(&mut self, cx: &mut Context, waiters: VecDeque<Waiter>) {
        let Some(&Waiter { claim, .. }) = waiters.front() else {
            return;
        };
        let costs = waiters.iter().map(|waiter| waiter.claim.quota.cost);
        let (needed, timeout) = (costs.fold(0, u32::saturating_add), self.service.timeout);
        let plan = |lease: &mut Lease, now| lease.ask(claim.quota.cost, needed, now, timeout);
        let ask = self.ledger.update(cx, claim.id, plan);
        self.call(cx, claim, ask, waiters);
    }

    fn call(&mut self, cx: &mut Context, claim: Claim, ask: Ask, waiters: VecDeque<Waiter>) {
        if let Some(health) = self.health.get_mut(claim.rule) {
            health.note_call(cx.now, self.service.timeout);
        }
        let call = claim.call(&self.service, rule_name(&self.policy, claim), ask.hits);
        cx.effects.push(Effect::Call(CallId::Quota(claim.id), call));
        self.lines.insert(
            claim.id,
            Line {
                claim,
                ask,
                waiters,
            },
        );
    }

    fn note(&mut self, cx: &mut Context, claim: Claim, answer: Result<Answer, Fault>) {
        let rule = rule_name(&self.policy, claim);
        health::count_call(cx, answer.err());
        let Some(health) = self.health.get_mut(claim.rule) else {
            return;
        };
        // One late answer is no outage, and would fill the log.
        if answer != Err(Fault::Late) || health.is_failing() {
            health::publish(cx, &self.namespace, rule, answer.err());
        }
        match answer {
            Ok(_) => *health = Health::Up,
            Err(_) => health.note_failure(cx.now),
        }
    }
}

fn rule_name(policy: &Policy, claim: Claim) -> &str {
    let rule = policy.rate_limits.get(claim.rule);
    rule.map_or("", |rule| &rule.name)
}
