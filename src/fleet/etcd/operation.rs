//! What can be asked of etcd on demand, and how it can end.

use super::config::Config;
use super::format::{self, ListedProxy};
use super::gateway::{self, CallError, Request, Response};
use super::replica::LocalSwitches;
use super::write::{Committed, WriteAttempt, WriteError, WriteStep};
use crate::Context;
use crate::degrade::{AuditEntry, Write};

const MAX_PROXIES_LISTED: usize = 2_000;
const MAX_ENTRIES_READ: usize = 200;

pub enum Operation {
    ListProxies,
    ReadAudit,
    Write(Box<WriteAttempt>),
}

/// A read's error says why it failed.
pub enum Outcome {
    Proxies(Result<Listing<ListedProxy>, String>),
    /// Newest first, in etcd's order, whatever the writers' clocks said.
    Audit(Result<Listing<AuditEntry>, String>),
    Write(Result<Committed, WriteError>),
}

/// The first values of a folder.
pub struct Listing<T> {
    pub items: Vec<T>,
    /// Those among them that this release cannot read.
    pub unreadable: usize,
    /// Of the whole folder.
    pub count: u64,
}

pub(super) enum Progress {
    Next(Request),
    Done(Outcome),
}

impl Operation {
    pub fn write(write: Write) -> Self {
        Self::Write(Box::new(WriteAttempt::new(write)))
    }

    pub(super) fn first_request(&self, config: &Config) -> Request {
        Request::all(vec![match self {
            Self::ListProxies => gateway::list(&config.keys.proxies, MAX_PROXIES_LISTED),
            Self::ReadAudit => gateway::list(&config.keys.audit, MAX_ENTRIES_READ),
            Self::Write(_) => gateway::get(&config.keys.switches),
        }])
    }

    pub(super) fn advance(
        &mut self,
        cx: &mut Context,
        config: &Config,
        switches: &mut LocalSwitches,
        response: &Response,
    ) -> Result<Progress, CallError> {
        Ok(Progress::Done(match self {
            Self::ListProxies => Outcome::Proxies(Ok(listing(response, format::decode_proxy)?)),
            Self::ReadAudit => Outcome::Audit(Ok(listing(response, format::decode_entry)?)),
            Self::Write(attempt) => match attempt.advance(cx, config, switches, response)? {
                WriteStep::Send(request) => return Ok(Progress::Next(request)),
                WriteStep::Done(result) => Outcome::Write(result),
            },
        }))
    }

    pub(super) fn fail(self, error: &CallError) -> Outcome {
        match &self {
            Self::Write(attempt) if attempt.is_sent() && !error.changed_nothing() => {
                Outcome::Write(Err(WriteError::InDoubt(error.to_string())))
            }
            _ => self.refuse(error.to_string()),
        }
    }

    /// For an operation that etcd is sure not to have run.
    pub(super) fn refuse(self, why: String) -> Outcome {
        match self {
            Self::ListProxies => Outcome::Proxies(Err(why)),
            Self::ReadAudit => Outcome::Audit(Err(why)),
            Self::Write(_) => Outcome::Write(Err(WriteError::NotStored(why))),
        }
    }
}

fn listing<T>(
    response: &Response,
    decode: fn(&[u8]) -> Option<T>,
) -> Result<Listing<T>, CallError> {
    let found = response.found(0)?;
    let items = Vec::from_iter(found.values.iter().filter_map(|it| decode(&it.value)));
    Ok(Listing {
        unreadable: found.values.len() - items.len(),
        count: found.count,
        items,
    })
}
