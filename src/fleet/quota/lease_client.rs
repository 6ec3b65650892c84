//! Grants single claims out of leases, and calls the service to refill them.

use std::collections::VecDeque;
use std::rc::Rc;

use hashbrown::HashMap;

use super::breaker::CircuitBreaker;
use super::claim::Claim;
use super::lease::{Batch, Lease};
use super::lease_store::LeaseStore;
use super::reply::{QuotaReply, ServiceFault};
use super::{Grant, health};
use crate::policy::{Mode, OnFailure, Policy, RateLimitService};
use crate::rate::{Limiter, QuotaStatus, Throttle};
use crate::store::Namespace;
use crate::time::{Micros, SECOND};
use crate::{CallId, CallReply, Context, Effect, RequestId};

const UNCHECKED: &str = "spillway_fleet_unchecked_total";

/// Envoy's default circuit breaker lets a cluster have no more requests than this.
const MAX_CALLS: usize = 1024;
/// A burst is granted in several calls. A request gives up after this many timeouts' worth.
const MAX_WAIT_IN_TIMEOUTS: u64 = 4;

#[derive(Clone, Copy, Debug)]
pub enum ClaimOutcome {
    Granted(Option<QuotaStatus>),
    /// The request passes without any hits.
    Unchecked,
    Refused(Throttle),
}

pub struct LeaseClient {
    policy: Rc<Policy>,
    service: RateLimitService,
    namespace: Namespace,
    leases: LeaseStore,
    /// By the rule's index.
    breakers: Vec<CircuitBreaker>,
    /// By the id of the lease, which is also that of the call.
    calls: HashMap<u64, PendingCall>,
}

/// A call under way, and who waits for it.
struct PendingCall {
    claim: Claim,
    batch: Batch,
    waiters: VecDeque<QueuedClaim>,
}

#[derive(Clone, Copy)]
struct QueuedClaim {
    /// `None` for a rule in `observe` mode: the request has gone on, and only its hits are owed.
    request: Option<RequestId>,
    claim: Claim,
    since: Micros,
}

/// The lease is empty, so the service has to be asked.
struct LeaseEmpty {
    /// The last refusal, if it probably still holds.
    likely: Option<Throttle>,
}

impl LeaseClient {
    pub fn new(namespace: &Namespace, policy: &Rc<Policy>, service: &RateLimitService) -> Self {
        Self {
            policy: Rc::clone(policy),
            service: service.clone(),
            namespace: namespace.clone(),
            leases: LeaseStore::new(namespace, policy.tracked_callers),
            breakers: vec![CircuitBreaker::Closed; policy.rate_limits.len()],
            calls: HashMap::new(),
        }
    }

    pub fn domain(&self) -> &str {
        &self.service.domain
    }

    /// `None` if the request now waits for a call.
    pub fn claim(
        &mut self,
        cx: &mut Context,
        claim: Claim,
        request: RequestId,
    ) -> Option<ClaimOutcome> {
        let LeaseEmpty { likely } = match self.try_claim(cx, claim) {
            Ok(outcome) => return Some(outcome),
            Err(empty) => empty,
        };
        let waiter = QueuedClaim {
            request: (claim.mode == Mode::Enforce).then_some(request),
            claim,
            since: cx.now,
        };
        let has_room = self.calls.len() < MAX_CALLS;
        match self.calls.get_mut(&claim.id) {
            Some(pending) => pending.waiters.push_back(waiter),
            None if has_room => self.call_for(cx, [waiter].into()),
            None => return Some(self.on_failure(cx, claim)),
        }
        (claim.mode == Mode::Observe)
            .then(|| likely.map_or(ClaimOutcome::Granted(None), ClaimOutcome::Refused))
    }

    pub fn give_back(&mut self, cx: &Context, grant: Grant) {
        let give_back = |lease: &mut Lease, _| lease.give_back(grant.hits);
        self.leases.update(cx, grant.claim.id, give_back);
    }

    /// A debt is reported at once, so that other proxies see it even if this one gets no more requests.
    pub fn settle(&mut self, cx: &mut Context, grant: &mut Grant, cost: u32) {
        let Grant { claim, hits, .. } = *grant;
        let (window, has_debt) = self.leases.update(cx, claim.id, |lease, now| {
            match cost.checked_sub(hits) {
                Some(more) => lease.overdraw(more, now),
                None => lease.give_back(hits - cost),
            }
            (lease.window(now), lease.has_debt())
        });
        grant.hits = cost;
        grant.status = window.map(|window| claim.status(window));
        if has_debt {
            self.call_for_debt(cx, claim);
        }
    }

    pub fn leave(&mut self, claim: Claim, request: RequestId) {
        if let Some(pending) = self.calls.get_mut(&claim.id) {
            pending
                .waiters
                .retain(|waiter| waiter.request != Some(request));
        }
    }

    /// Returns the outcomes of those who waited. If hits ran short, the rest wait for another call.
    pub fn on_reply(
        &mut self,
        cx: &mut Context,
        limiter: &mut Limiter,
        call: u64,
        reply: &CallReply,
    ) -> Vec<(RequestId, ClaimOutcome)> {
        let Some(pending) = self.calls.get_mut(&call) else {
            return Vec::new();
        };
        let (claim, batch, mut waiters) = (
            pending.claim,
            pending.batch,
            std::mem::take(&mut pending.waiters),
        );
        let answer = QuotaReply::read(reply);
        let has_debt = self.leases.update(cx, call, |lease, now| {
            lease.on_reply(batch, answer.ok(), now);
            lease.has_debt()
        });
        self.note(cx, claim, answer);
        if self.service.on_failure == OnFailure::Allow {
            limiter.set_waived(claim.rule, answer.is_err());
        }
        // The call stays listed until all have been served, so that none of them starts another.
        let outcomes = self.serve(cx, &mut waiters);
        self.calls.remove(&call);
        self.call_for(cx, waiters);
        if has_debt {
            self.call_for_debt(cx, claim);
        }
        outcomes
    }

    fn serve(
        &mut self,
        cx: &mut Context,
        waiters: &mut VecDeque<QueuedClaim>,
    ) -> Vec<(RequestId, ClaimOutcome)> {
        let max_wait = self.service.timeout.saturating_mul(MAX_WAIT_IN_TIMEOUTS);
        let mut outcomes = Vec::new();
        while let Some(&waiter) = waiters.front() {
            let outcome = match self.try_claim(cx, waiter.claim) {
                Ok(outcome) => outcome,
                Err(_) if cx.now.saturating_sub(waiter.since) < max_wait => break,
                Err(_) => self.on_failure(cx, waiter.claim),
            };
            outcomes.extend(waiter.request.map(|request| (request, outcome)));
            waiters.pop_front();
        }
        outcomes
    }

    fn try_claim(&mut self, cx: &mut Context, claim: Claim) -> Result<ClaimOutcome, LeaseEmpty> {
        let (cost, timeout) = (claim.quota.cost, self.service.timeout);
        let may_call_ahead = self.may_call_unawaited(claim);
        let (outcome, ahead) = self.leases.update(cx, claim.id, |lease, now| {
            if lease.spend(cost, now) {
                let status = lease.window(now).map(|window| claim.status(window));
                let ahead = may_call_ahead.then(|| lease.ask_ahead(cost, now, timeout));
                return (Ok(ClaimOutcome::Granted(status)), ahead.flatten());
            }
            let outcome = match claim.refusal(lease, now) {
                Some(throttle) if lease.is_refused(cost, now) => {
                    Ok(ClaimOutcome::Refused(throttle))
                }
                likely => Err(LeaseEmpty { likely }),
            };
            (outcome, None)
        });
        if let Some(batch) = ahead {
            self.call(cx, claim, batch, VecDeque::new());
        }
        match outcome {
            Ok(ClaimOutcome::Granted(_)) => outcome,
            _ if !self.breaker(claim).allows_call(cx.now) => Ok(self.on_failure(cx, claim)),
            _ => outcome,
        }
    }

    /// What `on_failure` makes of a request for which the service cannot be asked.
    fn on_failure(&self, cx: &mut Context, claim: Claim) -> ClaimOutcome {
        let rule = rule_name(&self.policy, claim);
        cx.stats.count(UNCHECKED, &[("rule", rule)]);
        match self.service.on_failure {
            OnFailure::Local | OnFailure::Allow => ClaimOutcome::Unchecked,
            OnFailure::Deny => ClaimOutcome::Refused(claim.throttle(None, SECOND)),
        }
    }

    fn call_for(&mut self, cx: &mut Context, waiters: VecDeque<QueuedClaim>) {
        let Some(&QueuedClaim { claim, .. }) = waiters.front() else {
            return;
        };
        let costs = waiters.iter().map(|waiter| waiter.claim.quota.cost);
        let (needed, timeout) = (costs.fold(0, u32::saturating_add), self.service.timeout);
        let plan = |lease: &mut Lease, now| lease.ask(claim.quota.cost, needed, now, timeout);
        let batch = self.leases.update(cx, claim.id, plan);
        self.call(cx, claim, batch, waiters);
    }

    /// Each reply leads here again, until the debt is repaid or refused, or the service fails.
    fn call_for_debt(&mut self, cx: &mut Context, claim: Claim) {
        let (cost, timeout) = (claim.quota.cost, self.service.timeout);
        let plan = |lease: &mut Lease, now| lease.ask_for_debt(cost, now, timeout);
        if self.may_call_unawaited(claim)
            && let Some(batch) = self.leases.update(cx, claim.id, plan)
        {
            self.call(cx, claim, batch, VecDeque::new());
        }
    }

    /// Whether a call that no request waits for can be made now.
    fn may_call_unawaited(&self, claim: Claim) -> bool {
        !self.breaker(claim).is_open()
            && self.calls.len() < MAX_CALLS
            && !self.calls.contains_key(&claim.id)
    }

    fn breaker(&self, claim: Claim) -> CircuitBreaker {
        self.breakers.get(claim.rule).copied().unwrap_or_default()
    }

    fn call(
        &mut self,
        cx: &mut Context,
        claim: Claim,
        batch: Batch,
        waiters: VecDeque<QueuedClaim>,
    ) {
        if let Some(breaker) = self.breakers.get_mut(claim.rule) {
            breaker.note_call(cx.now, self.service.timeout);
        }
        let call = claim.call(&self.service, rule_name(&self.policy, claim), batch.hits);
        cx.effects.push(Effect::Call(CallId::Quota(claim.id), call));
        self.calls.insert(
            claim.id,
            PendingCall {
                claim,
                batch,
                waiters,
            },
        );
    }

    fn note(&mut self, cx: &mut Context, claim: Claim, answer: Result<QuotaReply, ServiceFault>) {
        let rule = rule_name(&self.policy, claim);
        health::count_call(cx, answer.err());
        let Some(breaker) = self.breakers.get_mut(claim.rule) else {
            return;
        };
        // One late answer is no outage, and would fill the log.
        if answer != Err(ServiceFault::Late) || breaker.is_open() {
            health::publish(cx, &self.namespace, rule, answer.err());
        }
        match answer {
            Ok(_) => *breaker = CircuitBreaker::Closed,
            Err(_) => breaker.note_failure(cx.now),
        }
    }
}

fn rule_name(policy: &Policy, claim: Claim) -> &str {
    let rule = policy.rate_limits.get(claim.rule);
    rule.map_or("", |rule| &rule.name)
}
