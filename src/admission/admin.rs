//! Admin calls. They take no slot and no quota, so they are answered however full the pools are.

use serde_json::Value;

use super::pool::Pool;
use super::{Action, Decision, Worker};
use crate::admin::{self, Ask, Intent, Problem, Status, Tally};
use crate::degrade::{Orders, Write};
use crate::fleet::etcd::Errand;
use crate::fleet::quota;
use crate::policy::Token;
use crate::reply::Reply;
use crate::request::Request;
use crate::{Context, RequestId};

impl Worker {
    /// `None` for a request that is not an admin call.
    pub(super) fn answer_admin(
        &mut self,
        cx: &mut Context,
        id: RequestId,
        request: &Request,
    ) -> Option<Decision> {
        self.policy.admin.as_ref()?;
        let policy = self.policy();
        let errand = match admin::route(&policy, request)? {
            Ok(Ask::Write(intent)) => return Some(unlogged(Action::ReadBody(Box::new(intent)))),
            Ok(Ask::Page(page)) => return Some(conclude(cx, Ok(page))),
            Ok(Ask::Status(viewer)) => Errand::Status(self.status(cx, viewer)),
            Ok(Ask::Audit) => Errand::Audit(self.board.trail().read(cx.store)),
            Err(problem) => return Some(conclude(cx, Err(problem))),
        };
        Some(self.attend_to(cx, id, errand))
    }

    /// Follows [`Action::ReadBody`], with the whole body or with why there is none to be had.
    pub fn on_admin_body(
        &mut self,
        cx: &mut Context,
        id: RequestId,
        intent: &Intent,
        body: Result<Vec<u8>, Problem>,
    ) -> Decision {
        match body.and_then(|body| intent.complete(&body)) {
            Ok(write) => self.attend_to(cx, id, Errand::write(write)),
            Err(problem) => conclude(cx, Err(problem)),
        }
    }

    pub(super) fn count_throttled(&mut self, request: &Request, rule: usize) {
        if let Some((tally, limit)) = self.tally.as_mut().zip(self.policy.rate_limits.get(rule)) {
            tally.count_throttled(request.caller(), rule, &limit.name);
        }
    }

    fn attend_to(&mut self, cx: &mut Context, id: RequestId, errand: Errand) -> Decision {
        let answer = match (&mut self.etcd, errand) {
            (Some(etcd), errand) => match etcd.submit(cx, id, errand) {
                Some(reply) => Ok(reply),
                None => return unlogged(Action::Pause),
            },
            (None, Errand::Status(status)) => Ok(admin::json_reply(&status)),
            (None, Errand::Audit(trail)) => Ok(admin::json_reply(&admin::audit_document(&trail))),
            (None, Errand::Write(change)) => self.carry_out(cx, &change.write),
        };
        conclude(cx, answer)
    }

    fn carry_out(&mut self, cx: &mut Context, write: &Write) -> Result<Reply, Problem> {
        let (policy, wall) = (&self.policy, cx.wall);
        let apply = |orders: &mut Orders| Vec::from_iter(orders.apply(policy, write, wall));
        let entries = self.board.edit_orders(cx, policy, apply);
        let entries = entries.map_err(|_| Problem::new(503, "the switches are busy; try again"))?;
        self.membership.wake_others(cx);
        let receipt = admin::receipt(policy, write, self.board.orders(), entries.first());
        Ok(admin::json_reply(&receipt))
    }

    fn status(&mut self, cx: &mut Context, viewer: &Token) -> Value {
        self.board.refresh(cx, &self.policy);
        self.pools.refresh(cx, self.membership.me());
        self.pools.iter_mut().for_each(|pool| pool.look(cx));
        let pools = self
            .pools
            .indexes()
            .filter_map(|index| self.pools.get(index));
        let status = Status {
            policy: &self.policy,
            board: &self.board,
            signals: self.signals.values(),
            tally: &Tally::new(self.pools.namespace(), self.membership.secret()),
            quota_faults: &quota::faults(cx.store, self.pools.namespace(), &self.policy),
            pools: &pools.map(Pool::view).collect::<Vec<_>>(),
        };
        status.document(cx, viewer)
    }
}

pub(super) fn conclude(cx: &mut Context, answer: Result<Reply, Problem>) -> Decision {
    let reply = answer.unwrap_or_else(|problem| problem.reply());
    let outcome = match reply.status {
        200 => "ok",
        401 | 403 => "denied",
        500.. => "failed",
        _ => "invalid",
    };
    cx.stats
        .count("spillway_admin_requests_total", &[("outcome", outcome)]);
    unlogged(Action::Reply(reply))
}

fn unlogged(action: Action) -> Decision {
    Decision {
        action,
        log_fields: Vec::new(),
    }
}
