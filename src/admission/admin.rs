//! Admin calls. They take no slot and no quota, so they are answered however full the pools are.

use hashbrown::HashMap;
use serde_json::Value;

use super::switches::Switches;
use super::{Action, Decision};
use crate::admin::{self, Ask, Intent, Problem, Status, Tally};
use crate::degrade::{Orders, Write};
use crate::fleet::etcd::{Client, Errand, Local, Profile};
use crate::fleet::quota;
use crate::policy::{Policy, Token};
use crate::pool::Pools;
use crate::reply::Reply;
use crate::request::Request;
use crate::store::{Membership, Namespace, Secret};
use crate::{CallReply, Context, RequestId};

/// The parts of a worker that an admin call reads or changes.
pub struct Subject<'a> {
    pub policy: &'a Policy,
    pub membership: &'a Membership,
    pub pools: &'a mut Pools,
    pub switches: &'a mut Switches,
}

pub struct AdminApi {
    /// With etcd, the switches are the fleet's, and admin calls wait for it.
    etcd: Option<Client>,
    /// For the calls that are in the outbox.
    replies: HashMap<RequestId, Decision>,
}

impl AdminApi {
    /// `profile` is asked only if the policy names an etcd.
    pub fn new(
        cx: &mut Context,
        (namespace, secret): (&Namespace, Secret),
        policy: &Policy,
        switches: &mut Switches,
        profile: impl FnOnce() -> Profile,
    ) -> Self {
        let etcd = policy.fleet.etcd.as_ref().map(|etcd| {
            let client = Client::new(namespace, secret, etcd, profile());
            Client::announce(cx);
            switches.table.stagger = client.stagger();
            client
        });
        Self {
            etcd,
            replies: HashMap::new(),
        }
    }

    /// `None` for a request that is not an admin call.
    pub fn answer(
        &mut self,
        cx: &mut Context,
        mut subject: Subject,
        id: RequestId,
        request: &Request,
    ) -> Option<Decision> {
        let errand = match admin::route(subject.policy, request)? {
            Ok(Ask::Write(intent)) => return Some(Action::ReadBody(Box::new(intent)).into()),
            Ok(Ask::Page(page)) => return Some(conclude(cx, Ok(page))),
            Ok(Ask::Status(viewer)) => Errand::Status(subject.status(cx, viewer)),
            Ok(Ask::Audit) => Errand::Audit(subject.switches.table.trail().read(cx.store)),
            Err(problem) => return Some(conclude(cx, Err(problem))),
        };
        Some(self.attend_to(cx, subject, id, errand))
    }

    /// Follows [`Action::ReadBody`], with the whole body or with why there is none to be had.
    pub fn on_body(
        &mut self,
        cx: &mut Context,
        subject: Subject,
        id: RequestId,
        intent: &Intent,
        body: Result<Vec<u8>, Problem>,
    ) -> Decision {
        match body.and_then(|body| intent.complete(&body)) {
            Ok(write) => self.attend_to(cx, subject, id, Errand::write(write)),
            Err(problem) => conclude(cx, Err(problem)),
        }
    }

    /// Gives the calls that now have a reply to [take](Self::take_reply).
    pub fn on_etcd_reply(
        &mut self,
        cx: &mut Context,
        subject: Subject,
        link: u64,
        reply: CallReply,
    ) -> Vec<RequestId> {
        let Some(etcd) = &mut self.etcd else {
            return Vec::new();
        };
        let mut local = Local::new(subject.policy, &mut subject.switches.table);
        let replies = etcd.on_call_reply(cx, &mut local, link, reply);
        if local.has_changed {
            subject.membership.wake_others(cx);
        }
        let keep = |(id, reply)| {
            self.replies.insert(id, conclude(cx, Ok(reply)));
            id
        };
        replies.into_iter().map(keep).collect()
    }

    pub fn take_reply(&mut self, id: RequestId) -> Option<Decision> {
        self.replies.remove(&id)
    }

    /// Whether this is a call that has yet to be answered.
    pub fn owes_reply(&self, id: RequestId) -> bool {
        let etcd = self.etcd.as_ref();
        etcd.is_some_and(|etcd| etcd.is_waiting(id) || self.replies.contains_key(&id))
    }

    /// The leader's work: follows etcd.
    pub fn lead(&mut self, cx: &mut Context) {
        if let Some(etcd) = &mut self.etcd {
            etcd.lead(cx);
        }
    }

    fn attend_to(
        &mut self,
        cx: &mut Context,
        mut subject: Subject,
        id: RequestId,
        errand: Errand,
    ) -> Decision {
        let answer = match (&mut self.etcd, errand) {
            (Some(etcd), errand) => match etcd.submit(cx, id, errand) {
                Some(reply) => Ok(reply),
                None => return Action::Pause.into(),
            },
            (None, Errand::Status(status)) => Ok(admin::json_reply(&status)),
            (None, Errand::Audit(trail)) => Ok(admin::json_reply(&admin::audit_document(&trail))),
            (None, Errand::Write(change)) => subject.carry_out(cx, &change.write),
        };
        conclude(cx, answer)
    }
}

impl Subject<'_> {
    fn carry_out(&mut self, cx: &mut Context, write: &Write) -> Result<Reply, Problem> {
        let (policy, table, wall) = (self.policy, &mut self.switches.table, cx.wall);
        let apply = |orders: &mut Orders| Vec::from_iter(orders.apply(policy, write, wall));
        let entries = table.edit_orders(cx, policy, apply);
        let entries = entries.map_err(|_| Problem::new(503, "the switches are busy; try again"))?;
        self.membership.wake_others(cx);
        let receipt = admin::receipt(policy, write, table.orders(), entries.first());
        Ok(admin::json_reply(&receipt))
    }

    fn status(&mut self, cx: &mut Context, viewer: &Token) -> Value {
        self.switches.table.refresh(cx, self.policy);
        self.pools.refresh(cx, self.membership.me());
        self.pools.iter().for_each(|pool| pool.refresh(cx));
        let namespace = self.pools.namespace();
        let status = Status {
            policy: self.policy,
            board: &self.switches.table,
            signals: self.switches.signals.values(),
            tally: &Tally::new(namespace, self.membership.secret()),
            quota_faults: &quota::faults(cx.store, namespace, self.policy),
            pools: &Vec::from_iter(self.pools.iter().map(|pool| pool.view())),
        };
        status.document(cx, viewer)
    }
}

fn conclude(cx: &mut Context, answer: Result<Reply, Problem>) -> Decision {
    let reply = answer.unwrap_or_else(|problem| problem.reply());
    let outcome = match reply.status {
        200 => "ok",
        401 | 403 => "denied",
        500.. => "failed",
        _ => "invalid",
    };
    cx.stats
        .count("spillway_admin_requests_total", &[("outcome", outcome)]);
    Action::Reply(reply).into()
}
