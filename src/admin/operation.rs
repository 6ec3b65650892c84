//! An admin call that has been checked, and its answer from this proxy alone.

use super::api::{Audit, Receipt, Scope, Status};
use super::reply::{Problem, json_reply};
use crate::Context;
use crate::degrade::{Applied, AuditEntry, Overrides, SwitchTable, Target, Write, timestamp};
use crate::policy::Policy;
use crate::reply::Reply;

pub enum Operation {
    Status(Box<Status>),
    /// The proxy's own audit trail.
    Audit(Vec<AuditEntry>),
    Write(Write),
}

impl Operation {
    /// After a write, the caller wakes the other workers.
    pub fn answer_locally(
        self,
        cx: &mut Context,
        policy: &Policy,
        table: &mut SwitchTable,
    ) -> Reply {
        match self {
            Self::Status(status) => json_reply(&status),
            Self::Audit(entries) => json_reply(&Audit {
                entries,
                ..Audit::default()
            }),
            Self::Write(write) => {
                let wall = cx.wall;
                let apply = |all: &mut Overrides| Vec::from_iter(all.apply(policy, &write, wall));
                let Ok(entries) = table.edit_overrides(cx, policy, apply) else {
                    return Problem::new(503, "the switches are busy; try again").reply();
                };
                let applied = Applied::new(policy, &write, table.overrides(), !entries.is_empty());
                json_reply(&receipt(&write, applied))
            }
        }
    }
}

pub(super) fn receipt(write: &Write, applied: Applied) -> Receipt {
    let position = Some(write.position.name().to_owned());
    let (state, class) = match write.target {
        Target::Shed => (None, position),
        _ => (position, None),
    };
    Receipt {
        switch: write.target.path(),
        state,
        class,
        limit: write.position.limit(),
        changed: applied.has_changed,
        expires: applied.expires_at.map(timestamp),
        scope: Scope::Proxy,
        revision: None,
    }
}
