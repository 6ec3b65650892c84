//! An operator's write: read the overrides, change them, and store them unless another came first.

use super::config::Config;
use super::draft::{Draft, Fetched};
use super::format::{Document, FormatError};
use super::gateway::{CallError, Request, Response};
use super::replica::{LocalSwitches, Replica};
use crate::Context;
use crate::degrade::{Applied, Write};

/// Each lost try is another operator's write that went through.
const MAX_TRIES: u32 = 100;

/// A write that etcd holds, and that this proxy has applied.
pub struct Committed {
    pub applied: Applied,
    pub revision: u64,
}

/// Each says why.
pub enum WriteError {
    NotStored(String),
    /// It was sent, and etcd did not confirm it.
    InDoubt(String),
}

pub struct WriteAttempt {
    write: Write,
    tries: u32,
    /// What the transaction under way would store.
    sent: Option<(Document, Applied)>,
}

pub enum WriteStep {
    Send(Request),
    Done(Result<Committed, WriteError>),
}

impl WriteAttempt {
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

    /// Takes the response to the first read, or to a transaction.
    pub(super) fn advance(
        &mut self,
        cx: &mut Context,
        config: &Config,
        switches: &mut LocalSwitches,
        response: &Response,
    ) -> Result<WriteStep, CallError> {
        if let Some((document, applied)) = self.sent.take_if(|_| response.succeeded()) {
            let stored = Fetched {
                revision: response.revision(),
                document: Ok(document),
            };
            return Ok(finish(cx, config, switches, &stored, applied));
        }
        let fetched = Fetched::of(response)?;
        let refused = |why| WriteStep::Done(Err(WriteError::NotStored(why)));
        self.tries += 1;
        if self.tries > MAX_TRIES {
            return Ok(refused("other writes kept coming first".to_owned()));
        }
        let step = self.try_on(cx, config, switches, &fetched);
        Ok(step.unwrap_or_else(|error| refused(format!("{} {error}", config.keys.switches))))
    }

    fn try_on(
        &mut self,
        cx: &mut Context,
        config: &Config,
        switches: &mut LocalSwitches,
        fetched: &Fetched,
    ) -> Result<WriteStep, FormatError> {
        let known = Replica::read(cx.store, config).document;
        let mut draft = Draft::new(fetched, &known, cx.wall)?;
        let applied = draft.apply(switches.policy, &self.write, cx.wall)?;
        let Some(commit) = draft.commit(config) else {
            return Ok(finish(cx, config, switches, fetched, applied));
        };
        self.sent = Some((draft.document, applied));
        Ok(WriteStep::Send(commit))
    }
}

/// The operator's next request must meet the new state, on this proxy at least.
fn finish(
    cx: &mut Context,
    config: &Config,
    switches: &mut LocalSwitches,
    stored: &Fetched,
    applied: Applied,
) -> WriteStep {
    // After a lost race, the leader's next poll applies it.
    let _ = Replica::adopt(cx, config, switches, stored);
    let revision = stored.revision;
    WriteStep::Done(Ok(Committed { applied, revision }))
}
