//! Any worker's part: the admin calls that need etcd, one after another.

use std::collections::VecDeque;

use super::errand::{Errand, Progress};
use super::gateway::{Fault, Request};
use super::health::Health;
use super::link::Link;
use super::{Local, Site};
use crate::reply::Reply;
use crate::time::{Micros, SECOND};
use crate::{CallReply, Context, RequestId};

/// A write waits for a quorum's disks, and is in doubt if it is given up.
const CALL_TIMEOUT: Micros = 3 * SECOND;
/// An older token may be from before a restore of etcd, and cost the operator a timeout.
const TOKEN_IDLE_LIMIT: Micros = 5 * SECOND;
/// Reads stop far sooner, so that no number of viewers keeps an operator out.
const MAX_WAITING_FOR_READ: usize = 16;
const MAX_WAITING_FOR_WRITE: usize = 256;

pub struct Desk {
    link: Link,
    last_reply: Micros,
    /// The first is under way.
    waiting: VecDeque<Ticket>,
}

struct Ticket {
    id: RequestId,
    errand: Errand,
    request: Request,
}

impl Desk {
    pub const LINK: u64 = 1;

    pub fn new() -> Self {
        Self {
            link: Link::new(Self::LINK, CALL_TIMEOUT),
            last_reply: 0,
            waiting: VecDeque::new(),
        }
    }

    pub fn is_waiting(&self, id: RequestId) -> bool {
        self.waiting.iter().any(|ticket| ticket.id == id)
    }

    /// `None` if the reply has to wait for etcd.
    pub fn submit(
        &mut self,
        cx: &mut Context,
        site: &Site,
        id: RequestId,
        errand: Errand,
    ) -> Option<Reply> {
        let room = match (&errand, Health::read(cx.store, site)) {
            // etcd may be back already.
            (Errand::Write(_), _) => MAX_WAITING_FOR_WRITE,
            (_, Health::Down(problem)) => return Some(errand.without_etcd(cx, site, &problem)),
            _ => MAX_WAITING_FOR_READ,
        };
        if self.waiting.len() >= room {
            return Some(errand.without_etcd(cx, site, "too many calls are waiting for etcd"));
        }
        if cx.now.saturating_sub(self.last_reply) > TOKEN_IDLE_LIMIT {
            self.link.forget_token();
        }
        self.waiting.push_back(Ticket {
            id,
            request: errand.first_request(site),
            errand,
        });
        self.advance(cx, site);
        None
    }

    /// Returns the admin calls that can now be answered.
    pub fn on_reply(
        &mut self,
        cx: &mut Context,
        site: &Site,
        local: &mut Local,
        reply: CallReply,
    ) -> Vec<(RequestId, Reply)> {
        self.last_reply = cx.now;
        let mut replies = Vec::new();
        if let Some(answer) = self.link.receive(cx, site, reply)
            && let Some(mut ticket) = self.waiting.pop_front()
        {
            let progress = answer.and_then(|it| ticket.errand.advance(cx, site, local, &it));
            super::count_call(cx, progress.as_ref().err());
            match progress {
                Ok(Progress::Next(request)) => {
                    self.waiting.push_front(Ticket { request, ..ticket })
                }
                Ok(Progress::Done(reply)) => replies.push((ticket.id, reply)),
                Err(fault) => {
                    replies.push((ticket.id, ticket.errand.fail(cx, site, &fault)));
                    replies.extend(self.give_up(cx, site, &fault));
                }
            }
        }
        self.advance(cx, site);
        replies
    }

    /// Those that wait would otherwise each sit through a timeout of their own.
    fn give_up(&mut self, cx: &Context, site: &Site, fault: &Fault) -> Vec<(RequestId, Reply)> {
        if !matches!(fault, Fault::Silence | Fault::Login(_)) {
            return Vec::new();
        }
        self.link.forget_token();
        let refuse = |it: Ticket| (it.id, it.errand.fail(cx, site, fault));
        self.waiting.drain(..).map(refuse).collect()
    }

    fn advance(&mut self, cx: &mut Context, site: &Site) {
        if let Some(ticket) = self.waiting.front().filter(|_| !self.link.is_busy()) {
            self.link.send(cx, site, &ticket.request);
        }
    }
}
