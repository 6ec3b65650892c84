//! An operator's write: read the switches, change them, and store them unless another came first.

use serde_json::Value;

use super::draft::{Draft, Sighting};
use super::errand::Progress;
use super::format::{Document, Flaw};
use super::gateway::{Answer, Fault};
use super::replica::Replica;
use super::{Local, Site};
use crate::Context;
use crate::admin::{self, Problem, json_reply};
use crate::degrade::Write;
use crate::json::{joined, object};
use crate::reply::Reply;

/// Each lost try is another operator's write that went through.
const MAX_TRIES: u32 = 100;

pub struct Change {
    pub write: Write,
    tries: u32,
    /// What the transaction under way would store, and the receipt for that.
    sent: Option<(Document, Value)>,
}

impl Change {
    pub(super) fn new(write: Write) -> Self {
        Self {
            write,
            tries: 0,
            sent: None,
        }
    }

    pub(super) fn is_sent(&self) -> bool {
        self.sent.is_some()
    }

    /// Takes the answer to the first read, or to a transaction.
    pub(super) fn advance(
        &mut self,
        cx: &mut Context,
        site: &Site,
        local: &mut Local,
        answer: &Answer,
    ) -> Result<Progress, Fault> {
        if let Some((document, receipt)) = self.sent.take_if(|_| answer.succeeded()) {
            let stored = Sighting {
                revision: answer.revision(),
                document: Ok(document),
            };
            return Ok(conclude(cx, site, local, &stored, receipt));
        }
        let sighting = Sighting::of(answer)?;
        self.tries += 1;
        if self.tries > MAX_TRIES {
            return Ok(Progress::Done(Self::refused(
                "other writes kept coming first",
            )));
        }
        let attempt = self.attempt(cx, site, local, &sighting);
        Ok(attempt.unwrap_or_else(|flaw| {
            Progress::Done(Self::refused(&format!("{} {flaw}", site.keys.switches)))
        }))
    }

    fn attempt(
        &mut self,
        cx: &mut Context,
        site: &Site,
        local: &mut Local,
        sighting: &Sighting,
    ) -> Result<Progress, Flaw> {
        let known = Replica::read(cx.store, site).document;
        let mut draft = Draft::new(sighting, &known, cx.wall)?;
        let (orders, entry) = draft.apply(local.policy, &self.write, cx.wall)?;
        let receipt = admin::receipt(local.policy, &self.write, &orders, entry.as_ref());
        let Some(commit) = draft.commit(site) else {
            return Ok(conclude(cx, site, local, sighting, receipt));
        };
        self.sent = Some((draft.document, receipt));
        Ok(Progress::Next(commit))
    }

    pub(super) fn refused(why: &str) -> Reply {
        let problem = Problem::new(503, format!("nothing was changed: {why}"));
        problem.reply_with(object!({"changed": false}))
    }

    pub(super) fn in_doubt(fault: &Fault) -> Reply {
        let detail = format!(
            "the write was sent, and may or may not have been stored: {fault}. If it was, every \
             proxy will apply it. Repeat it, which is safe, or read the audit trail"
        );
        Problem::new(503, detail).reply_with(object!({"changed": Value::Null}))
    }
}

/// The operator's next request must meet the new state, on this proxy at least.
fn conclude(
    cx: &mut Context,
    site: &Site,
    local: &mut Local,
    stored: &Sighting,
    receipt: Value,
) -> Progress {
    // After a lost race, the leader's next poll applies it.
    let _ = Replica::adopt(cx, site, local, stored);
    let scope = object!({"scope": "fleet", "revision": stored.revision});
    Progress::Done(json_reply(&joined(receipt, scope)))
}
