//! Takes each request through its fleet rules, and keeps those that must wait.

use std::rc::Rc;

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::claim::Claim;
use super::health;
use super::teller::{Payment, Teller};
use super::{Pass, Verdict};
use crate::policy::{Mode, Policy, Scope};
use crate::rate::Limiter;
use crate::request::Request;
use crate::store::{Namespace, Secret};
use crate::{CallReply, Context, RequestId};

/// One worker's part in the fleet's quotas.
pub struct Quotas {
    policy: Rc<Policy>,
    secret: Secret,
    teller: Teller,
    waiting: HashMap<RequestId, Ticket>,
}

/// A request on its way through its fleet rules.
struct Ticket {
    /// The next is last.
    owed: SmallVec<[Claim; 1]>,
    pass: Pass,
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
            teller: Teller::new(namespace, policy, service),
            waiting: HashMap::new(),
        })
    }

    /// `None` if the request must wait, until [`Self::on_reply`] returns it or it leaves.
    pub fn charge(
        &mut self,
        cx: &mut Context,
        id: RequestId,
        request: &Request,
    ) -> Option<Verdict> {
        let domain = self.teller.domain();
        let rules = self.policy.rate_limits.matching(request);
        let mut owed: SmallVec<_> = rules
            .filter(|(_, rule)| rule.scope == Scope::Fleet)
            .map(|rule| Claim::new(rule, request, domain, self.secret))
            .collect();
        owed.reverse();
        let pass = Pass::default();
        self.advance(cx, id, Ticket { owed, pass }, None)
    }

    /// Takes back the hits of a request that did not reach the service.
    pub fn refund(&mut self, cx: &Context, pass: Pass) {
        for (claim, _) in pass.paid {
            self.teller.give_back(cx, claim);
        }
    }

    /// Forgets a request that ended while it waited.
    pub fn leave(&mut self, cx: &Context, id: RequestId) {
        if let Some(ticket) = self.waiting.remove(&id) {
            if let Some(claim) = ticket.owed.last() {
                self.teller.leave(*claim, id);
            }
            self.refund(cx, ticket.pass);
        }
    }

    /// Returns the requests whose wait is over. `on_failure: allow` acts on the `limiter`.
    pub fn on_reply(
        &mut self,
        cx: &mut Context,
        limiter: &mut Limiter,
        call: u64,
        reply: &CallReply,
    ) -> Vec<(RequestId, Verdict)> {
        let payments = self.teller.on_reply(cx, limiter, call, reply);
        let go_on = |(id, payment)| {
            let ticket = self.waiting.remove(&id)?;
            Some((id, self.advance(cx, id, ticket, Some(payment))?))
        };
        payments.into_iter().filter_map(go_on).collect()
    }

    /// `awaited` is the payment of the next claim, if the request has been waiting for that.
    fn advance(
        &mut self,
        cx: &mut Context,
        id: RequestId,
        mut ticket: Ticket,
        mut awaited: Option<Payment>,
    ) -> Option<Verdict> {
        while let Some(&claim) = ticket.owed.last() {
            let payment = awaited.take().or_else(|| self.teller.pay(cx, claim, id));
            match payment {
                None => {
                    self.waiting.insert(id, ticket);
                    return None;
                }
                Some(Payment::Made(standing)) => ticket.pass.paid.push((claim, standing)),
                Some(Payment::Excused) => {}
                Some(Payment::Refused(_)) if claim.mode == Mode::Observe => {
                    ticket.pass.observed.get_or_insert(claim.rule);
                }
                Some(Payment::Refused(throttle)) => {
                    self.refund(cx, ticket.pass);
                    return Some(Err(throttle));
                }
            }
            ticket.owed.pop();
        }
        Some(Ok(ticket.pass))
    }
}
