//! One set of switches for many proxies, kept in etcd.
//!
//! Each proxy's leader polls (`follower`) and any worker takes admin calls (`desk`). Both bring what
//! they read into the proxy's `replica`, and from there onto its board. No request of a caller ever
//! waits for etcd.

mod change;
mod desk;
mod draft;
mod errand;
mod follower;
mod format;
mod gateway;
mod health;
mod link;
mod presence;
mod profile;
mod replica;
mod schedule;
#[cfg(test)]
mod tests;

pub use errand::Errand;
pub use profile::Profile;

use std::hash::{Hash, Hasher};

use desk::Desk;
use follower::Follower;
use format::Keys;
use gateway::Fault;
use health::SERVICE;

use crate::degrade::{Board, Stagger};
use crate::policy::{Etcd, Policy};
use crate::reply::Reply;
use crate::store::{Namespace, Secret};
use crate::{CallReply, Context, RequestId};

const CALLS: &str = "spillway_fleet_calls_total";

/// One worker's client.
pub struct Client {
    site: Site,
    follower: Follower,
    desk: Desk,
}

/// Where things are, in etcd and in shared data, and who this proxy is.
struct Site {
    etcd: Etcd,
    keys: Keys,
    profile: Profile,
    /// The same for all of the proxy's workers, so that a new leader carries on with it.
    lease: u64,
    replica_key: String,
    health_key: String,
}

impl Site {
    fn id(&self) -> String {
        format!("{:016x}", self.lease)
    }
}

/// The proxy's own switches, which a reply from etcd may change.
pub struct Local<'a> {
    policy: &'a Policy,
    board: &'a mut Board,
    /// If so, the caller wakes the other workers.
    pub has_changed: bool,
}

impl<'a> Local<'a> {
    pub fn new(policy: &'a Policy, board: &'a mut Board) -> Self {
        Self {
            policy,
            board,
            has_changed: false,
        }
    }
}

impl Client {
    pub fn new(namespace: &Namespace, secret: Secret, etcd: &Etcd, profile: Profile) -> Self {
        // Another cluster or prefix is another fleet, which must not be repaired from this one.
        let fleet = format!("{}:{}{}", etcd.cluster.len(), etcd.cluster, etcd.prefix);
        let mut hasher = secret.hasher();
        fleet.hash(&mut hasher);
        let mut site = Site {
            keys: Keys::under(&etcd.prefix),
            etcd: etcd.clone(),
            profile,
            // A lease's id is a positive `i64`.
            lease: (hasher.finish() >> 1).max(1),
            replica_key: namespace.key("etcd-replica.1", &fleet),
            health_key: namespace.key("etcd-health.1", &fleet),
        };
        if site.profile.name.is_empty() {
            site.profile.name = site.id();
        }
        Self {
            site,
            follower: Follower::new(),
            desk: Desk::new(),
        }
    }

    /// Makes its counters exist, so that the first failure shows in a rate.
    pub fn announce(cx: &mut Context) {
        for outcome in ["ok", "failed"] {
            cx.stats.add(CALLS, &[SERVICE, ("outcome", outcome)], 0);
        }
    }

    /// This proxy's turn in the fleet's recovery.
    pub fn stagger(&self) -> Stagger {
        Stagger::at(self.site.lease as u16)
    }

    /// The leader's work, every 100 ms.
    pub fn lead(&mut self, cx: &mut Context) {
        self.follower.advance(cx, &self.site);
    }

    /// `None` if the reply will come from [`Self::on_call_reply`].
    pub fn submit(&mut self, cx: &mut Context, id: RequestId, errand: Errand) -> Option<Reply> {
        self.desk.submit(cx, &self.site, id, errand)
    }

    pub fn is_waiting(&self, id: RequestId) -> bool {
        self.desk.is_waiting(id)
    }

    /// Returns the admin calls that can now be answered.
    pub fn on_call_reply(
        &mut self,
        cx: &mut Context,
        local: &mut Local,
        link: u64,
        reply: CallReply,
    ) -> Vec<(RequestId, Reply)> {
        if link == Desk::LINK {
            return self.desk.on_reply(cx, &self.site, local, reply);
        }
        self.follower.on_reply(cx, &self.site, local, reply);
        Vec::new()
    }
}

fn count_call(cx: &mut Context, fault: Option<&Fault>) {
    let outcome = fault.map_or("ok", |_| "failed");
    cx.stats.count(CALLS, &[SERVICE, ("outcome", outcome)]);
}
