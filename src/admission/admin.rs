//! Admin calls. They take no slot and no quota, so they are answered however full the pools are.

use hashbrown::HashMap;

use super::switches::Switches;
use super::{Action, Decision};
use crate::admin::{
    self, Counters, Fleet, Known, Operation, PendingWrite, Problem, Route, StatusSources, api,
};
use crate::fleet::etcd::{Client, LocalSwitches, Profile};
use crate::fleet::quota;
use crate::membership::Membership;
use crate::policy::{Policy, Token};
use crate::pool::Pools;
use crate::reply::Reply;
use crate::request::Request;
use crate::store::{Namespace, Secret};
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
    fleet: Option<Fleet>,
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
        let fleet = policy.fleet.etcd.as_ref().map(|etcd| {
            let client = Client::new(cx, namespace, secret, etcd, profile());
            switches.table.stagger = client.stagger();
            Fleet::new(client)
        });
        Self {
            fleet,
            replies: HashMap::new(),
        }
    }

    /// `None` for a request that is not an admin call.
    pub fn answer(
        &mut self,
        cx: &mut Context,
        subject: Subject,
        id: RequestId,
        request: &Request,
    ) -> Option<Decision> {
        let call = admin::call_of(subject.policy, request)?;
        subject.switches.table.refresh(cx, subject.policy);
        subject.pools.refresh(cx, subject.membership.me());
        let known = Known {
            policy: subject.policy,
            pools: &|| Vec::from_iter(subject.pools.iter().map(|pool| pool.name.clone())),
            overrides: subject.switches.table.overrides(),
        };
        let operation = match call.route(&known, request) {
            Ok(Route::Write(pending)) => return Some(Action::ReadBody(Box::new(pending)).into()),
            Ok(Route::Page(page)) => return Some(conclude(cx, page)),
            Ok(Route::Status(viewer)) => Operation::Status(subject.status(cx, viewer).into()),
            Ok(Route::Audit) => {
                Operation::Audit(subject.switches.table.audit_trail().read(cx.store))
            }
            Err(problem) => return Some(conclude(cx, problem.reply())),
        };
        Some(self.submit(cx, subject, id, operation))
    }

    /// Follows [`Action::ReadBody`], with the whole body or with why there is none to be had.
    pub fn on_body(
        &mut self,
        cx: &mut Context,
        subject: Subject,
        id: RequestId,
        pending: &PendingWrite,
        body: Result<Vec<u8>, Problem>,
    ) -> Decision {
        match body.and_then(|body| pending.complete(&body)) {
            Ok(write) => self.submit(cx, subject, id, Operation::Write(write)),
            Err(problem) => conclude(cx, problem.reply()),
        }
    }

    /// Gives the calls that now have a reply to [take](Self::take_reply).
    pub fn on_etcd_reply(
        &mut self,
        cx: &mut Context,
        subject: Subject,
        session: u64,
        reply: CallReply,
    ) -> Vec<RequestId> {
        let Some(fleet) = &mut self.fleet else {
            return Vec::new();
        };
        let mut local = LocalSwitches::new(subject.policy, &mut subject.switches.table);
        let replies = fleet.on_call_reply(cx, &mut local, session, reply);
        if local.has_changed {
            subject.membership.wake_others(cx);
        }
        let keep = |(id, reply)| {
            self.replies.insert(id, conclude(cx, reply));
            id
        };
        replies.into_iter().map(keep).collect()
    }

    pub fn take_reply(&mut self, id: RequestId) -> Option<Decision> {
        self.replies.remove(&id)
    }

    /// Whether this is a call that has yet to be answered.
    pub fn owes_reply(&self, id: RequestId) -> bool {
        let fleet = self.fleet.as_ref();
        fleet.is_some_and(|fleet| fleet.is_waiting(id) || self.replies.contains_key(&id))
    }

    /// The leader's work: follows etcd.
    pub fn lead(&mut self, cx: &mut Context) {
        if let Some(fleet) = &mut self.fleet {
            fleet.client.lead(cx);
        }
    }

    fn submit(
        &mut self,
        cx: &mut Context,
        subject: Subject,
        id: RequestId,
        operation: Operation,
    ) -> Decision {
        if let Some(fleet) = &mut self.fleet {
            let reply = fleet.submit(cx, id, operation);
            return reply.map_or(Action::Pause.into(), |reply| conclude(cx, reply));
        }
        let is_write = matches!(operation, Operation::Write(_));
        let reply = operation.answer_locally(cx, subject.policy, &mut subject.switches.table);
        if is_write {
            subject.membership.wake_others(cx);
        }
        conclude(cx, reply)
    }
}

impl Subject<'_> {
    fn status(&self, cx: &mut Context, viewer: &Token) -> api::Status {
        self.pools.iter().for_each(|pool| pool.refresh(cx));
        let namespace = self.pools.namespace();
        let sources = StatusSources {
            namespace,
            policy: self.policy,
            table: &self.switches.table,
            signals: self.switches.signals.values(),
            counters: &Counters::new(namespace, self.membership.secret()),
            quota_faults: &quota::faults(cx.store, namespace, self.policy),
            pools: &Vec::from_iter(self.pools.iter().map(|pool| (pool.index, pool.view()))),
        };
        sources.status(cx, viewer)
    }
}

fn conclude(cx: &mut Context, reply: Reply) -> Decision {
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
