//! A worker's operations on etcd, which run one after another.

use std::collections::VecDeque;

use super::config::Config;
use super::gateway::{CallError, Request};
use super::operation::{Operation, Outcome, Progress};
use super::replica::LocalSwitches;
use super::session::Session;
use super::stats::count_call;
use super::sync_state::SyncState;
use crate::time::{Micros, SECOND};
use crate::{CallReply, Context, RequestId};

/// A write waits for a quorum's disks, and is in doubt if it is given up.
const CALL_TIMEOUT: Micros = 3 * SECOND;
/// An older token may be from before a restore of etcd, and cost the operator a timeout.
const TOKEN_IDLE_LIMIT: Micros = 5 * SECOND;
/// Reads stop far sooner, so that no number of viewers keeps an operator out.
const MAX_WAITING_FOR_READ: usize = 16;
const MAX_WAITING_FOR_WRITE: usize = 256;

pub struct RequestQueue {
    session: Session,
    last_reply: Micros,
    /// The first is under way.
    waiting: VecDeque<Waiting>,
}

struct Waiting {
    id: RequestId,
    operation: Operation,
    request: Request,
}

impl RequestQueue {
    pub const SESSION: u64 = 1;

    pub fn new() -> Self {
        Self {
            session: Session::new(Self::SESSION, CALL_TIMEOUT),
            last_reply: 0,
            waiting: VecDeque::new(),
        }
    }

    /// `None` if the outcome has to wait for etcd.
    pub fn submit(
        &mut self,
        cx: &mut Context,
        config: &Config,
        id: RequestId,
        operation: Operation,
    ) -> Option<Outcome> {
        let room = match (&operation, SyncState::read(cx.store, config)) {
            // etcd may be back already.
            (Operation::Write(_), _) => MAX_WAITING_FOR_WRITE,
            (_, SyncState::Down(problem)) => return Some(operation.refuse(problem)),
            _ => MAX_WAITING_FOR_READ,
        };
        if self.waiting.len() >= room {
            return Some(operation.refuse("too many calls are waiting for etcd".to_owned()));
        }
        if cx.now.saturating_sub(self.last_reply) > TOKEN_IDLE_LIMIT {
            self.session.forget_token();
        }
        self.waiting.push_back(Waiting {
            id,
            request: operation.first_request(config),
            operation,
        });
        self.advance(cx, config);
        None
    }

    /// Returns the operations that have ended.
    pub fn on_reply(
        &mut self,
        cx: &mut Context,
        config: &Config,
        switches: &mut LocalSwitches,
        reply: CallReply,
    ) -> Vec<(RequestId, Outcome)> {
        self.last_reply = cx.now;
        let mut ended = Vec::new();
        if let Some(response) = self.session.receive(cx, config, reply)
            && let Some(mut first) = self.waiting.pop_front()
        {
            let progress =
                response.and_then(|it| first.operation.advance(cx, config, switches, &it));
            count_call(cx, progress.as_ref().err());
            match progress {
                Ok(Progress::Next(request)) => {
                    self.waiting.push_front(Waiting { request, ..first })
                }
                Ok(Progress::Done(outcome)) => ended.push((first.id, outcome)),
                Err(error) => {
                    ended.push((first.id, first.operation.fail(&error)));
                    ended.extend(self.give_up(&error));
                }
            }
        }
        self.advance(cx, config);
        ended
    }

    /// Those that wait would otherwise each sit through a timeout of their own.
    fn give_up(&mut self, error: &CallError) -> Vec<(RequestId, Outcome)> {
        if !matches!(error, CallError::Unreachable(_) | CallError::Login(_)) {
            return Vec::new();
        }
        self.session.forget_token();
        let refuse = |it: Waiting| (it.id, it.operation.fail(error));
        self.waiting.drain(..).map(refuse).collect()
    }

    fn advance(&mut self, cx: &mut Context, config: &Config) {
        if let Some(first) = self.waiting.front().filter(|_| !self.session.is_busy()) {
            self.session.send(cx, config, &first.request);
        }
    }
}
