//! One set of overrides for many proxies, kept in etcd.
//!
//! Each proxy's leader polls (`poller`), and any worker reads or writes on demand (`queue`). Both
//! bring what they read into the proxy's `replica`, and from there into its switch table. No
//! request to the service ever waits for etcd.

mod config;
mod draft;
mod format;
mod gateway;
mod operation;
mod poller;
mod profile;
mod queue;
mod registration;
mod replica;
mod schedule;
mod session;
mod stats;
mod sync_state;
#[cfg(test)]
mod tests;
mod write;

pub use format::ListedProxy;
pub use operation::{Listing, Operation, Outcome};
pub use profile::Profile;
pub use replica::LocalSwitches;
pub use write::{Committed, WriteError};

use config::Config;
use poller::Poller;
use queue::RequestQueue;
use replica::Replica;
use sync_state::SyncState;

use crate::degrade::Stagger;
use crate::policy::Etcd;
use crate::store::{Namespace, Secret, Store};
use crate::{CallReply, Context, RequestId};

/// One worker's client.
pub struct Client {
    config: Config,
    poller: Poller,
    queue: RequestQueue,
}

impl Client {
    pub fn new(
        cx: &mut Context,
        namespace: &Namespace,
        secret: Secret,
        etcd: &Etcd,
        profile: Profile,
    ) -> Self {
        stats::announce(cx);
        Self {
            config: Config::new(namespace, secret, etcd, profile),
            poller: Poller::new(),
            queue: RequestQueue::new(),
        }
    }

    pub fn prefix(&self) -> &str {
        &self.config.etcd.prefix
    }

    /// This proxy's delay in the fleet's recovery.
    pub fn stagger(&self) -> Stagger {
        Stagger::at(self.config.lease as u16)
    }

    /// This proxy as it is now. Its entry in etcd can be a second old.
    pub fn this_proxy(&self, store: &dyn Store) -> ListedProxy {
        ListedProxy {
            name: self.config.profile.name.clone(),
            id: self.config.id(),
            revision: Replica::read(store, &self.config).revision,
        }
    }

    /// Why the proxy is not in step with etcd, as of its last poll.
    pub fn problem(&self, store: &dyn Store) -> Option<String> {
        let state = SyncState::read(store, &self.config);
        state.problem().map(str::to_owned)
    }

    /// The leader's work, every 100 ms.
    pub fn lead(&mut self, cx: &mut Context) {
        self.poller.advance(cx, &self.config);
    }

    /// `None` if the outcome will come from [`Self::on_call_reply`].
    pub fn submit(
        &mut self,
        cx: &mut Context,
        id: RequestId,
        operation: Operation,
    ) -> Option<Outcome> {
        self.queue.submit(cx, &self.config, id, operation)
    }

    /// Returns the operations that have ended.
    pub fn on_call_reply(
        &mut self,
        cx: &mut Context,
        switches: &mut LocalSwitches,
        session: u64,
        reply: CallReply,
    ) -> Vec<(RequestId, Outcome)> {
        if session == RequestQueue::SESSION {
            return self.queue.on_reply(cx, &self.config, switches, reply);
        }
        self.poller.on_reply(cx, &self.config, switches, reply);
        Vec::new()
    }
}
