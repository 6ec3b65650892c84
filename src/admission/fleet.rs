//! With etcd, the switches are the fleet's, and admin calls wait for it.

use super::Worker;
use super::admin::conclude;
use crate::fleet::etcd::{Client, Local, Profile};
use crate::{CallReply, Context, RequestId};

impl Worker {
    /// Call after [`Self::join`]. `profile` is asked only if the policy names an etcd.
    pub fn connect_to_etcd(&mut self, cx: &mut Context, profile: impl FnOnce() -> Profile) {
        if let Some(etcd) = &self.policy.fleet.etcd {
            let (namespace, secret) = (self.pools.namespace(), self.membership.secret());
            let client = Client::new(namespace, secret, etcd, profile());
            Client::announce(cx);
            self.board.stagger = client.stagger();
            self.etcd = Some(client);
        }
    }

    /// Whether this is an admin call that the worker has yet to answer. Any other response to it
    /// must be held back.
    pub fn owes_reply(&self, id: RequestId) -> bool {
        let etcd = self.etcd.as_ref();
        etcd.is_some_and(|etcd| etcd.is_waiting(id) || self.admin_replies.contains_key(&id))
    }

    pub(super) fn on_etcd_reply(&mut self, cx: &mut Context, link: u64, reply: CallReply) {
        let Some(etcd) = &mut self.etcd else { return };
        let mut local = Local::new(&self.policy, &mut self.board);
        let replies = etcd.on_call_reply(cx, &mut local, link, reply);
        if local.has_changed {
            self.membership.wake_others(cx);
        }
        for (id, reply) in replies {
            self.admin_replies.insert(id, conclude(cx, Ok(reply)));
            self.post(cx, id);
        }
    }
}
