//! Admin calls on a proxy with etcd. Each waits for etcd, and its answer speaks for the fleet.

use hashbrown::HashMap;

use super::api::{self, Audit, AuditEntry, FleetStatus, Receipt, Scope, Status};
use super::operation::{Operation, receipt};
use super::reply::{Problem, json_reply};
use crate::degrade::Write;
use crate::fleet::etcd::{
    self, Client, Committed, ListedProxy, Listing, LocalSwitches, Outcome, WriteError,
};
use crate::reply::Reply;
use crate::{CallReply, Context, RequestId};

pub struct Fleet {
    pub client: Client,
    waiting: HashMap<RequestId, Operation>,
}

impl Fleet {
    pub fn new(client: Client) -> Self {
        Self {
            client,
            waiting: HashMap::new(),
        }
    }

    /// `None` if the reply will come from [`Self::on_call_reply`].
    pub fn submit(
        &mut self,
        cx: &mut Context,
        id: RequestId,
        operation: Operation,
    ) -> Option<Reply> {
        let needed = match &operation {
            Operation::Status(_) => etcd::Operation::ListProxies,
            Operation::Audit(_) => etcd::Operation::ReadAudit,
            Operation::Write(write) => etcd::Operation::write(write.clone()),
        };
        self.waiting.insert(id, operation);
        let outcome = self.client.submit(cx, id, needed)?;
        self.answer(cx, id, outcome)
    }

    pub fn is_waiting(&self, id: RequestId) -> bool {
        self.waiting.contains_key(&id)
    }

    /// Returns the admin calls that can now be answered.
    pub fn on_call_reply(
        &mut self,
        cx: &mut Context,
        switches: &mut LocalSwitches,
        session: u64,
        reply: CallReply,
    ) -> Vec<(RequestId, Reply)> {
        let ended = self.client.on_call_reply(cx, switches, session, reply);
        let answer = |(id, outcome)| Some((id, self.answer(cx, id, outcome)?));
        ended.into_iter().filter_map(answer).collect()
    }

    fn answer(&mut self, cx: &Context, id: RequestId, outcome: Outcome) -> Option<Reply> {
        Some(match (self.waiting.remove(&id)?, outcome) {
            (Operation::Status(own), Outcome::Proxies(listed)) => json_reply(&Status {
                scope: Scope::Fleet,
                fleet: Some(self.status(cx, listed)),
                ..*own
            }),
            (Operation::Audit(own), Outcome::Audit(stored)) => json_reply(&audit(own, stored)),
            (Operation::Write(write), Outcome::Write(result)) => write_reply(&write, result),
            _ => return None,
        })
    }

    /// This proxy comes first in the list.
    fn status(&self, cx: &Context, listed: Result<Listing<ListedProxy>, String>) -> FleetStatus {
        let me = self.client.this_proxy(cx.store);
        let (my_id, revision) = (me.id.clone(), me.revision);
        let (others, proxy_count, problem) = match listed {
            Ok(it) => (
                it.items,
                Some(it.count.max(1)),
                self.client.problem(cx.store),
            ),
            Err(problem) => (Vec::new(), None, Some(problem)),
        };
        let others = others.into_iter().filter(|it| it.id != my_id);
        let proxies = std::iter::once(me).chain(others).map(|it| api::Proxy {
            is_self: it.id == my_id,
            name: it.name,
            id: it.id,
            revision: it.revision,
        });
        FleetStatus {
            revision,
            etcd: api::Etcd {
                prefix: self.client.prefix().to_owned(),
                up: problem.is_none(),
                problem,
            },
            proxies: proxies.collect(),
            proxy_count,
        }
    }
}

/// The fleet's entries take the place of the operators' entries in the proxy's `own` trail.
fn audit(own: Vec<AuditEntry>, stored: Result<Listing<AuditEntry>, String>) -> Audit {
    let stored = match stored {
        Ok(stored) => stored,
        Err(problem) => {
            return Audit {
                entries: own,
                scope: Some(Scope::Proxy),
                problem: Some(problem),
                ..Audit::default()
            };
        }
    };
    let mut entries = stored.items;
    entries.reverse();
    AuditEntry::merge(&mut entries, own.into_iter().filter(|it| it.automatic));
    Audit {
        entries,
        scope: Some(Scope::Fleet),
        problem: None,
        stored: Some(stored.count),
        unreadable: Some(stored.unreadable),
    }
}

fn write_reply(write: &Write, result: Result<Committed, WriteError>) -> Reply {
    match result {
        Ok(Committed { applied, revision }) => json_reply(&Receipt {
            scope: Scope::Fleet,
            revision: Some(revision),
            ..receipt(write, applied)
        }),
        Err(WriteError::NotStored(why)) => {
            Problem::unconfirmed(Some(false), format!("nothing was changed: {why}")).reply()
        }
        Err(WriteError::InDoubt(why)) => {
            let detail = format!(
                "the write was sent, and may or may not have been stored: {why}. If it was, every \
                 proxy will apply it. Repeat it, which is safe, or read the audit trail"
            );
            Problem::unconfirmed(None, detail).reply()
        }
    }
}
