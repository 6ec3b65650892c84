//! Takes each request through its fleet rules, and keeps those that must wait.

use std::rc::Rc;

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::claim::Claim;
use super::health;
use super::lease_client::{ClaimOutcome, LeaseClient};
use super::{FleetReceipt, Grant, QuotaVerdict};
use crate::policy::{Mode, Policy, Scope};
use crate::rate::Limiter;
use crate::request::Request;
use crate::store::{Namespace, Secret};
use crate::{CallReply, Context, RequestId};

/// One worker's part in the fleet's quotas.
pub struct Quotas {
    policy: Rc<Policy>,
    secret: Secret,
    client: LeaseClient,
    waiting: HashMap<RequestId, PendingClaims>,
}

/// A request on its way through its fleet rules.
struct PendingClaims {
    /// The next is last.
    remaining: SmallVec<[Claim; 1]>,
    receipt: FleetReceipt,
}

impl Quotas {
    /// `None` if the policy names no rate limit service.
    pub fn new(
        cx: &mut Context,
        namespace: &Namespace,
        secret: Secret,
        policy: &Rc<Policy>,
    ) -> Option<Self> {
        let service = policy.fleet.rate_limit_service.as_ref()?;
        health::announce(cx, namespace, policy);
        Some(Self {
            policy: Rc::clone(policy),
            secret,
            client: LeaseClient::new(namespace, policy, service),
            waiting: HashMap::new(),
        })
    }

    /// `None` if the request must wait, until [`Self::on_reply`] returns it or it leaves.
    pub fn charge(
        &mut self,
        cx: &mut Context,
        id: RequestId,
        request: &Request,
    ) -> Option<QuotaVerdict> {
        let domain = self.client.domain();
        let rules = self.policy.rate_limits.matching(request);
        let mut remaining: SmallVec<_> = rules
            .filter(|(_, rule)| rule.scope == Scope::Fleet)
            .map(|rule| Claim::new(rule, request, domain, self.secret))
            .collect();
        remaining.reverse();
        let receipt = FleetReceipt::default();
        self.advance(cx, id, PendingClaims { remaining, receipt }, None)
    }

    /// Takes back the hits of a request that did not reach the service.
    pub fn refund(&mut self, cx: &Context, receipt: FleetReceipt) {
        for grant in receipt.grants {
            self.client.give_back(cx, grant);
        }
    }

    /// Replaces what the request took under `rule` by its real `cost`.
    pub fn settle(&mut self, cx: &mut Context, receipt: &mut FleetReceipt, rule: usize, cost: u32) {
        for grant in &mut receipt.grants {
            if grant.claim.rule == rule && grant.hits != cost {
                self.client.settle(cx, grant, cost);
            }
        }
    }

    /// Forgets a request that ended while it waited.
    pub fn leave(&mut self, cx: &Context, id: RequestId) {
        if let Some(claims) = self.waiting.remove(&id) {
            if let Some(claim) = claims.remaining.last() {
                self.client.leave(*claim, id);
            }
            self.refund(cx, claims.receipt);
        }
    }

    /// Returns the requests whose wait is over. `on_failure: allow` acts on the `limiter`.
    pub fn on_reply(
        &mut self,
        cx: &mut Context,
        limiter: &mut Limiter,
        call: u64,
        reply: &CallReply,
    ) -> Vec<(RequestId, QuotaVerdict)> {
        let outcomes = self.client.on_reply(cx, limiter, call, reply);
        let go_on = |(id, outcome)| {
            let claims = self.waiting.remove(&id)?;
            Some((id, self.advance(cx, id, claims, Some(outcome))?))
        };
        outcomes.into_iter().filter_map(go_on).collect()
    }

    /// `awaited` is the outcome of the next claim, if the request has been waiting for that.
    fn advance(
        &mut self,
        cx: &mut Context,
        id: RequestId,
        mut claims: PendingClaims,
        mut awaited: Option<ClaimOutcome>,
    ) -> Option<QuotaVerdict> {
        while let Some(&claim) = claims.remaining.last() {
            let outcome = awaited.take().or_else(|| self.client.claim(cx, claim, id));
            match outcome {
                None => {
                    self.waiting.insert(id, claims);
                    return None;
                }
                Some(ClaimOutcome::Granted(status)) => claims.receipt.grants.push(Grant {
                    claim,
                    hits: claim.quota.cost,
                    status,
                }),
                Some(ClaimOutcome::Unchecked) => {}
                Some(ClaimOutcome::Refused(_)) if claim.mode == Mode::Observe => {
                    claims.receipt.observed.get_or_insert(claim.rule);
                }
                Some(ClaimOutcome::Refused(throttle)) => {
                    self.refund(cx, claims.receipt);
                    return Some(Err(throttle));
                }
            }
            claims.remaining.pop();
        }
        Some(Ok(claims.receipt))
    }
}
