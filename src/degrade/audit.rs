//! Who changed what, when and why.

use std::fmt;
use std::time::{Duration, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::Context;
use crate::store::{self, Namespace, Store};
use crate::time::{Micros, SECOND};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AuditEntry {
    /// RFC 3339 in UTC, of fixed width, so that it sorts as text.
    pub time: String,
    /// A token's name, or `spillway`.
    pub who: String,
    pub automatic: bool,
    /// `features/NAME`, `groups/NAME`, `pools/NAME`, `brownout`, `shed` or `shed/RULE`.
    pub switch: String,
    /// The pool whose signal made the change.
    pub pool: Option<String>,
    pub before: String,
    pub after: String,
    pub reason: String,
    pub expires: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum EntryKind {
    Automatic,
    PoolState,
    Operator,
}

impl AuditEntry {
    fn kind(&self) -> EntryKind {
        match self.automatic {
            false => EntryKind::Operator,
            true if self.pool.is_some() && self.switch.starts_with("pools/") => {
                EntryKind::PoolState
            }
            true => EntryKind::Automatic,
        }
    }

    /// Adds `more` by their times, and leaves `entries` in the order that they have.
    pub(crate) fn merge(entries: &mut Vec<Self>, more: impl IntoIterator<Item = Self>) {
        for entry in more {
            let place = entries.partition_point(|other| other.time <= entry.time);
            entries.insert(place, entry);
        }
    }

    pub(crate) fn automatic(
        wall: Micros,
        switch: String,
        (before, after): (&str, &str),
        reason: String,
    ) -> Self {
        Self {
            time: timestamp(wall),
            who: "spillway".to_owned(),
            automatic: true,
            switch,
            pool: None,
            before: before.to_owned(),
            after: after.to_owned(),
            reason,
            expires: None,
        }
    }
}

impl fmt::Display for AuditEntry {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}", self.switch)?;
        if let Some(pool) = self
            .pool
            .as_ref()
            .filter(|_| self.kind() != EntryKind::PoolState)
        {
            write!(out, " in pool {pool}")?;
        }
        write!(out, ": {} -> {} by {}", self.before, self.after, self.who)?;
        if let Some(expires) = &self.expires {
            write!(out, " until {expires}")?;
        }
        // Quoted and escaped, so that a reason cannot pass for a line of its own.
        write!(out, ": {:?}", self.reason)
    }
}

pub fn timestamp(wall: Micros) -> String {
    /// The formatter fails after the year 9999.
    const LATEST: Micros = 253_402_300_799 * SECOND;
    let time = UNIX_EPOCH + Duration::from_micros(wall.min(LATEST));
    humantime::format_rfc3339_micros(time).to_string()
}

/// How many entries of each kind are kept.
const KEPT: usize = 200;

/// The latest entries, as lines of JSON. Each kind has a record of its own, so that no number of
/// one kind pushes another out.
pub struct AuditTrail {
    keys: [(EntryKind, String); 3],
}

impl AuditTrail {
    pub(super) fn new(namespace: &Namespace) -> Self {
        let kinds = [
            (EntryKind::Automatic, "automatic"),
            (EntryKind::PoolState, "pools"),
            (EntryKind::Operator, "operator"),
        ];
        Self {
            keys: kinds.map(|(kind, name)| (kind, namespace.key("audit.1", name))),
        }
    }

    /// Logs the entries and keeps them.
    pub fn record(&self, cx: &mut Context, entries: &[AuditEntry]) {
        // Envoy under Istio logs nothing below warnings.
        for entry in entries {
            cx.log(log::Level::Warn, entry.to_string());
        }
        for (kind, key) in &self.keys {
            let mut lines = Vec::new();
            for entry in entries.iter().filter(|it| it.kind() == *kind) {
                lines.extend(serde_json::to_vec(entry).unwrap_or_default());
                lines.push(b'\n');
            }
            let append = |old: &[u8]| (Some(last_lines(&[old, &lines].concat())), ());
            if !lines.is_empty() && store::update(cx.store, key, append).is_err() {
                let line = "the audit trail was busy, so the entries above are only in this log";
                cx.log(log::Level::Error, line.to_owned());
            }
        }
    }

    /// Oldest first.
    pub fn read(&self, store: &dyn Store) -> Vec<AuditEntry> {
        let mut entries = Vec::new();
        for (_, key) in &self.keys {
            let (bytes, _) = store.read(key).unwrap_or_default();
            let lines = bytes.split(|byte| *byte == b'\n');
            let stored = lines.flat_map(serde_json::from_slice);
            if entries.is_empty() {
                entries.extend(stored);
            } else {
                AuditEntry::merge(&mut entries, stored);
            }
        }
        entries
    }
}

fn last_lines(text: &[u8]) -> Vec<u8> {
    let lines = text.split_inclusive(|byte| *byte == b'\n');
    let surplus = lines.clone().count().saturating_sub(KEPT);
    lines.skip(surplus).flatten().copied().collect()
}
