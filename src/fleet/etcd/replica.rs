//! The last that a proxy knew of the fleet's switches. Its workers share it, and it outlives an
//! outage, a reload, and an etcd that has lost its data.

use super::config::Config;
use super::draft::{Draft, Fetched};
use super::format::{Document, FormatError};
use crate::Context;
use crate::degrade::{AuditEntry, Override, Overrides, SwitchTable, timestamp};
use crate::policy::Policy;
use crate::store::{self, Contended, Store};
use crate::time::Micros;

/// The proxy's own switches, which a reply from etcd may change.
pub struct LocalSwitches<'a> {
    pub policy: &'a Policy,
    pub table: &'a mut SwitchTable,
    /// If so, the caller wakes the other workers.
    pub has_changed: bool,
}

impl<'a> LocalSwitches<'a> {
    pub fn new(policy: &'a Policy, table: &'a mut SwitchTable) -> Self {
        Self {
            policy,
            table,
            has_changed: false,
        }
    }
}

#[derive(Default)]
pub struct Replica {
    /// The revision in etcd that it reflects.
    pub revision: u64,
    /// Has only readable overrides.
    pub document: Document,
}

impl Replica {
    pub fn read(store: &dyn Store, config: &Config) -> Self {
        Self::decode(&store.read(&config.replica_key).unwrap_or_default().0)
    }

    /// Brings the replica and the proxy's switches up to date with etcd. Returns the draft that
    /// would bring etcd up to date with them.
    pub fn adopt(
        cx: &mut Context,
        config: &Config,
        switches: &mut LocalSwitches,
        fetched: &Fetched,
    ) -> Result<Result<Draft, FormatError>, Contended> {
        let (store, wall) = (cx.store, cx.wall);
        let draft = store::update(store, &config.replica_key, |old| {
            let mut replica = Self::decode(old);
            let draft = Draft::new(fetched, &replica.document, wall);
            if let Ok(draft) = &draft {
                replica.document.learn(&draft.document);
                // Otherwise etcd went back, or a newer reply overtook this one.
                if !draft.has_changes() {
                    replica.revision = fetched.revision;
                }
            }
            (Some(replica.encode()).filter(|new| new != old), draft)
        })?;
        if draft.is_ok() {
            // Read on each try, so that a worker that read earlier cannot undo another's.
            let follow =
                |overrides: &mut Overrides| Self::read(store, config).apply_to(overrides, wall);
            let entries = switches.table.edit_overrides(cx, switches.policy, follow)?;
            switches.has_changed |= !entries.is_empty();
        }
        Ok(draft)
    }

    /// Makes the proxy's overrides those of the fleet, and returns an entry for each change.
    fn apply_to(&self, overrides: &mut Overrides, wall: Micros) -> Vec<AuditEntry> {
        let before = std::mem::take(overrides);
        let mut entries = Vec::new();
        for fleet in self.document.overrides() {
            match before.get(&fleet.switch) {
                // It keeps its deadline, which this proxy has put a little after the expiry.
                Some(held) if held.is_same_as(&fleet) => overrides.0.push(held.clone()),
                held if fleet.is_in_force(wall) || held.is_some() => {
                    entries.push(entry_for(&fleet, &before, wall));
                    overrides.0.extend(fleet.is_in_force(wall).then_some(fleet));
                }
                _ => {}
            }
        }
        for held in &before.0 {
            if self.document.get(&held.switch).is_none() {
                let change = (
                    &*held.state.to_string(),
                    overrides.position(&held.switch).name(),
                );
                let reason = "the fleet has no such order".to_owned();
                entries.push(AuditEntry::automatic(
                    wall,
                    held.switch.clone(),
                    change,
                    reason,
                ));
            }
        }
        entries
    }

    fn decode(bytes: &[u8]) -> Self {
        let (revision, document) = bytes.split_first_chunk().unwrap_or((&[0; 8], &[]));
        Self {
            revision: u64::from_le_bytes(*revision),
            document: Document::decode(document).unwrap_or_default(),
        }
    }

    fn encode(&self) -> Vec<u8> {
        let document = serde_json::to_vec(&self.document.encode()).unwrap_or_default();
        [&self.revision.to_le_bytes()[..], &document].concat()
    }
}

fn entry_for(fleet: &Override, before: &Overrides, wall: Micros) -> AuditEntry {
    let change = (
        &*before.position(&fleet.switch).to_string(),
        &*fleet.state.to_string(),
    );
    AuditEntry {
        who: fleet.who.clone(),
        automatic: false,
        expires: fleet.expires_at().map(timestamp),
        ..AuditEntry::automatic(wall, fleet.switch.clone(), change, fleet.reason.clone())
    }
}
