//! The requests that a worker has to come back to, at once or at a later time.

use std::collections::{BTreeSet, VecDeque};

use super::ticker::{IDLE_TICK, Ticker};
use crate::membership::Membership;
use crate::time::Micros;
use crate::{Context, Effect, RequestId, Topic};

/// Paused requests whose wait is over. Envoy hangs a request if another is answered during its
/// callback, so they are dealt with in a wake of their own.
#[derive(Default)]
pub struct Outbox {
    requests: VecDeque<RequestId>,
    is_wake_coming: bool,
}

impl Outbox {
    pub fn post(&mut self, cx: &mut Context, membership: &Membership, id: RequestId) {
        self.requests.push_back(id);
        if !self.is_wake_coming {
            self.wake(cx, membership);
        }
    }

    /// Until the next [`Self::wake`], what is posted is taken in this callback.
    pub fn open(&mut self) {
        self.is_wake_coming = true;
    }

    pub fn take(&mut self) -> Option<RequestId> {
        self.requests.pop_front()
    }

    /// Has the worker woken, if any request is left.
    pub fn wake(&mut self, cx: &mut Context, membership: &Membership) {
        self.is_wake_coming = !self.requests.is_empty();
        if self.is_wake_coming {
            cx.effects.push(Effect::Wake {
                mailbox: membership.me().mailbox,
                topic: Topic::Outbox,
            });
        }
    }
}

pub struct Timers {
    pub ticker: Ticker,
    /// Requests that a leaky bucket holds, by when they may go on.
    holds: BTreeSet<(Micros, RequestId)>,
    /// Responses that have begun, by when each slot is due back. Most end at once, so they are
    /// sorted only if they outlast a tick.
    releases: BTreeSet<(Micros, RequestId)>,
    new_releases: Vec<(Micros, RequestId)>,
}

impl Timers {
    pub fn start(cx: &mut Context) -> Self {
        Self {
            ticker: Ticker::start(cx),
            holds: BTreeSet::new(),
            releases: BTreeSet::new(),
            new_releases: Vec::new(),
        }
    }

    pub fn hold(&mut self, cx: &mut Context, until: Micros, id: RequestId) {
        self.holds.insert((until, id));
        self.ticker.tick_by(cx, until);
    }

    pub fn cancel_hold(&mut self, until: Micros, id: RequestId) {
        self.holds.remove(&(until, id));
    }

    pub fn next_hold_ends(&self) -> Option<Micros> {
        self.holds.first().map(|(until, _)| *until)
    }

    pub fn take_ended_hold(&mut self, now: Micros) -> Option<RequestId> {
        self.next_hold_ends().filter(|until| *until <= now)?;
        self.holds.pop_first().map(|(_, id)| id)
    }

    pub fn release_at(&mut self, at: Micros, id: RequestId) {
        self.new_releases.push((at, id));
    }

    /// Call on each tick.
    pub fn sort_releases(&mut self, goes_on: impl Fn(RequestId) -> bool) {
        let lasting = self.new_releases.drain(..).filter(|&(_, id)| goes_on(id));
        self.releases.extend(lasting);
    }

    /// A little early, so that streams do not each need a tick of their own.
    pub fn take_due_release(&mut self, now: Micros) -> Option<RequestId> {
        self.releases
            .first()
            .filter(|(at, _)| *at <= now + IDLE_TICK)?;
        self.releases.pop_first().map(|(_, id)| id)
    }
}
