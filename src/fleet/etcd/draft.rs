//! A change to the switches, with its audit entries, on its way to becoming one transaction.

use super::config::Config;
use super::format::{self, Document, FormatError, Stamp};
use super::gateway::{self, CallError, Request, Response};
use crate::degrade::{Applied, AuditEntry, Override, Overrides, Write};
use crate::policy::Policy;
use crate::time::Micros;

/// How many switches the audit entry of a repair names.
const NAMED: usize = 10;

/// The switches as etcd had them at one revision, which is 0 if it had none.
pub struct Fetched {
    pub revision: u64,
    pub document: Result<Document, FormatError>,
}

impl Fetched {
    /// From a transaction whose first operation read the switches.
    pub fn of(response: &Response) -> Result<Self, CallError> {
        let stored = response.found(0)?.values.pop();
        Ok(Self {
            revision: stored.as_ref().map_or(0, |it| it.revision),
            document: stored.map_or(Ok(Document::default()), |it| Document::decode(&it.value)),
        })
    }
}

pub struct Draft {
    pub document: Document,
    /// The revision that it was made from.
    pub base: u64,
    entries: Vec<(Stamp, AuditEntry)>,
}

impl Draft {
    /// Begins with what etcd has, and puts back whatever of `known` it has lost.
    pub fn new(fetched: &Fetched, known: &Document, wall: Micros) -> Result<Self, FormatError> {
        let mut document = fetched.document.clone()?;
        let mut lost = document.restore_from(known);
        let mut entries = Vec::new();
        if !lost.is_empty() {
            if lost.len() > NAMED {
                lost.truncate(NAMED);
                lost.push("more".to_owned());
            }
            let reason = format!("etcd had lost the latest order for {}", lost.join(", "));
            let entry =
                AuditEntry::automatic(wall, "etcd".to_owned(), ("behind", "repaired"), reason);
            entries.push((document.next_stamp(wall)?, entry));
        }
        Ok(Self {
            document,
            base: fetched.revision,
            entries,
        })
    }

    pub fn apply(
        &mut self,
        policy: &Policy,
        write: &Write,
        wall: Micros,
    ) -> Result<Applied, FormatError> {
        let switches = write.target.switches(policy);
        let in_force = self.document.overrides().filter(|it| it.is_in_force(wall));
        let mut overrides = Overrides(in_force.collect());
        let mut entry = overrides.apply(policy, write, wall);
        // Proxies may still hold what such an override replaced, so even `auto` is news to them.
        if switches.iter().any(|it| self.document.is_unreadable(it)) {
            entry = Some(write.entry("unreadable", wall));
        }
        if let Some(entry) = &entry {
            let stamp = self.document.next_stamp(wall)?;
            for switch in switches {
                self.document
                    .set(&Override::new(switch, write, wall), stamp);
            }
            self.entries.push((stamp, entry.clone()));
        }
        Ok(Applied::new(policy, write, &overrides, entry.is_some()))
    }

    pub fn has_changes(&self) -> bool {
        !self.entries.is_empty()
    }

    /// `None` if etcd has it all already.
    pub fn commit(&self, config: &Config) -> Option<Request> {
        if !self.has_changes() {
            return None;
        }
        let key = &config.keys.switches;
        let mut puts = vec![gateway::put(key, &self.document.encode(), 0)];
        for (stamp, entry) in &self.entries {
            let entry = format::encode_entry(entry.clone(), &config.profile.name);
            puts.push(gateway::put(&config.keys.audit_entry(*stamp), &entry, 0));
        }
        Some(Request::if_unchanged(key, self.base, puts))
    }
}
