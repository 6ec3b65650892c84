//! The admin calls that need etcd, and their replies with and without it.

use serde_json::Value;

use super::change::Change;
use super::gateway::{self, Answer, Fault, Found, Request};
use super::health::Health;
use super::replica::Replica;
use super::{Local, Site, format};
use crate::Context;
use crate::admin::{self, json_reply};
use crate::degrade::{Entry, Write};
use crate::json::{joined, object};
use crate::reply::Reply;

const MAX_PROXIES_LISTED: usize = 2_000;
const MAX_ENTRIES_READ: usize = 200;

pub enum Errand {
    /// The proxy's own status, which is to get the list of proxies.
    Status(Value),
    /// The proxy's own trail, whose operators' entries are to give way to the fleet's.
    Audit(Vec<Entry>),
    Write(Box<Change>),
}

pub enum Progress {
    Next(Request),
    Done(Reply),
}

impl Errand {
    pub fn write(write: Write) -> Self {
        Self::Write(Box::new(Change::new(write)))
    }

    pub(super) fn first_request(&self, site: &Site) -> Request {
        Request::all(vec![match self {
            Self::Status(_) => gateway::list(&site.keys.proxies, MAX_PROXIES_LISTED),
            Self::Audit(_) => gateway::list(&site.keys.audit, MAX_ENTRIES_READ),
            Self::Write(_) => gateway::get(&site.keys.switches),
        }])
    }

    pub(super) fn advance(
        &mut self,
        cx: &mut Context,
        site: &Site,
        local: &mut Local,
        answer: &Answer,
    ) -> Result<Progress, Fault> {
        let document = match self {
            Self::Write(change) => return change.advance(cx, site, local, answer),
            Self::Audit(own) => fleet_audit(own, &answer.found(0)?),
            Self::Status(own) => {
                let listed = answer.found(0)?;
                status(cx, site, own.take(), Ok(&listed))
            }
        };
        Ok(Progress::Done(json_reply(&document)))
    }

    pub(super) fn fail(self, cx: &Context, site: &Site, fault: &Fault) -> Reply {
        match &self {
            Self::Write(change) if change.is_sent() && !fault.changed_nothing() => {
                Change::in_doubt(fault)
            }
            _ => self.without_etcd(cx, site, &fault.to_string()),
        }
    }

    pub(super) fn without_etcd(self, cx: &Context, site: &Site, problem: &str) -> Reply {
        json_reply(&match self {
            Self::Write(_) => return Change::refused(problem),
            Self::Status(own) => status(cx, site, own, Err(problem)),
            Self::Audit(own) => {
                let origin = object!({"scope": "proxy", "problem": problem});
                joined(admin::audit_document(&own), origin)
            }
        })
    }
}

fn status(cx: &Context, site: &Site, own: Value, listed: Result<&Found, &str>) -> Value {
    let revision = Replica::read(cx.store, site).revision;
    let health = Health::read(cx.store, site);
    let problem = listed.err().or(health.problem());
    let fleet = object!({
        "scope": "fleet",
        "revision": revision,
        "etcd": object!({"prefix": site.etcd.prefix, "up": problem.is_none(), "problem": problem}),
        "proxies": proxies(site, revision, listed.ok()),
        "proxy_count": listed.ok().map(|it| it.count.max(1)),
    });
    joined(own, fleet)
}

/// This proxy comes first, and as it is now: its entry in etcd can be a second old.
fn proxies(site: &Site, revision: u64, listed: Option<&Found>) -> Value {
    let my_id = site.id();
    let row = |name: &str, id: &str, revision: u64| {
        let is_me = id == my_id;
        object!({"name": name, "id": id, "revision": revision, "self": is_me})
    };
    let stored = listed.into_iter().flat_map(|it| &it.values);
    let others = stored
        .filter_map(|it| format::decode_proxy(&it.value))
        .filter(|(_, id, _)| *id != my_id)
        .map(|(name, id, revision)| row(&name, &id, revision));
    let me = row(&site.profile.name, &my_id, revision);
    std::iter::once(me).chain(others).collect()
}

/// Oldest first. The fleet's entries keep etcd's order, whatever their writers' clocks said.
fn fleet_audit(own: &[Entry], stored: &Found) -> Value {
    let oldest_first = stored.values.iter().rev();
    let mut entries = Vec::from_iter(oldest_first.filter_map(|it| format::decode_entry(&it.value)));
    let unreadable = stored.values.len() - entries.len();
    for entry in own.iter().filter(|it| it.automatic) {
        let place = entries.partition_point(|other| other.time <= entry.time);
        entries.insert(place, entry.clone());
    }
    let origin = object!({"scope": "fleet", "stored": stored.count, "unreadable": unreadable});
    joined(admin::audit_document(&entries), origin)
}
