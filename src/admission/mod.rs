//! A request's life, from its headers to its end. [`Worker`] is what the proxy and the simulator
//! drive: `arrival` decides, `ending` releases, and `tick` does what no request asks for.

mod admin;
mod arrival;
mod decision;
mod ending;
mod fleet;
mod pool;
mod pools;
mod rates;
mod request_state;
mod response;
mod tick;
mod traces;

pub use decision::{Action, Decision};
pub use response::ResponseHead;
pub use tick::IDLE_TICK;

use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;

use hashbrown::HashMap;

use pools::Pools;
use request_state::{RequestState, Stage};
use tick::Ticker;

use crate::admin::Tally;
use crate::degrade::Board;
use crate::fleet::etcd;
use crate::fleet::quota::Quotas;
use crate::gate::CallerCounts;
use crate::policy::Policy;
use crate::rate::Limiter;
use crate::signals::Signals;
use crate::store::{Contended, Membership, Namespace};
use crate::time::Micros;
use crate::{CallId, CallReply, Context, Effect, RequestId, Topic};

/// One policy on one of Envoy's threads.
pub struct Worker {
    policy: Rc<Policy>,
    membership: Membership,
    limiter: Limiter,
    quotas: Option<Quotas>,
    etcd: Option<etcd::Client>,
    /// For the admin calls in the outbox, which have no passage.
    admin_replies: HashMap<RequestId, Decision>,
    board: Board,
    signals: Signals,
    /// Only for `/status`, so only if the policy has `admin`.
    tally: Option<Tally>,
    pools: Pools,
    callers: CallerCounts,
    /// Boxed, because V8 calls out of the module to move anything so large.
    requests: HashMap<RequestId, Box<RequestState>>,
    /// Requests that a leaky bucket holds, by when they may go on.
    holds: BTreeSet<(Micros, RequestId)>,
    /// Responses that have begun, oldest first, with when each slot is due back.
    releases: VecDeque<(Micros, RequestId)>,
    /// Paused requests whose wait is over. Envoy hangs a request if another is answered during its
    /// callback, so they are dealt with in a wake of their own.
    outbox: VecDeque<RequestId>,
    is_wake_coming: bool,
    ticker: Ticker,
    has_warned_of_address: bool,
}

impl Worker {
    /// Call at the first request or tick. Configuration also runs for policies that are then
    /// rejected, so it must write nothing shared.
    pub fn join(
        cx: &mut Context,
        policy: Rc<Policy>,
        namespace: Namespace,
        configured_at: Micros,
    ) -> Result<Self, Contended> {
        let membership = Membership::join(cx, &namespace, policy.fingerprint, configured_at)?;
        let mut board = Board::new(&namespace, &policy);
        board.refresh(cx, &policy);
        let limiter = Limiter::new(&namespace, membership.secret(), &policy);
        limiter.announce(cx);
        let mut pools = Pools::new(namespace.clone(), Rc::clone(&policy));
        pools.refresh(cx, membership.me());
        Ok(Self {
            limiter,
            quotas: Quotas::new(cx, &namespace, membership.secret(), &policy),
            etcd: None,
            admin_replies: HashMap::new(),
            signals: Signals::new(&namespace, &policy),
            tally: policy
                .admin
                .is_some()
                .then(|| Tally::new(&namespace, membership.secret())),
            pools,
            callers: CallerCounts::new(namespace),
            requests: HashMap::new(),
            holds: BTreeSet::new(),
            releases: VecDeque::new(),
            outbox: VecDeque::new(),
            is_wake_coming: false,
            ticker: Ticker::start(cx),
            has_warned_of_address: false,
            policy,
            membership,
            board,
        })
    }

    /// Call when the policy is withdrawn, so that the others need not wait for its rows to expire.
    pub fn leave(&mut self, cx: &mut Context) {
        for pool in self.pools.iter_mut().filter(|pool| pool.gate.is_in_use()) {
            pool.gate.rest();
            pool.gate.settle(cx);
        }
        self.membership.leave(cx);
    }

    pub fn policy(&self) -> Rc<Policy> {
        Rc::clone(&self.policy)
    }

    /// Whether the request is paused or with the service, so that its further callbacks matter.
    pub fn follows(&self, id: RequestId) -> bool {
        self.requests.contains_key(&id)
    }

    /// Returns paused requests to resume or answer, at `most` so many. Another wake brings the rest.
    pub fn on_wake(
        &mut self,
        cx: &mut Context,
        topic: Topic,
        most: usize,
    ) -> Vec<(RequestId, Decision)> {
        self.is_wake_coming = true;
        match topic {
            Topic::Outbox => {}
            Topic::Pool(index) => {
                if let Some(pool) = self.pools.get_mut(index) {
                    pool.gate.settle(cx);
                    self.collect_verdicts(cx, index);
                }
            }
            Topic::Switches => self.catch_up(cx),
        }
        let mut decided = Vec::new();
        while decided.len() < most
            && let Some(id) = self.outbox.pop_front()
        {
            // Its client may have left since.
            if let Some(state) = self.requests.remove(&id) {
                decided.push((id, self.carry_on(cx, id, state)));
            } else {
                decided.extend(self.admin_replies.remove_entry(&id));
            }
        }
        self.is_wake_coming = false;
        self.wake_for_outbox(cx);
        decided
    }

    pub fn on_call_reply(&mut self, cx: &mut Context, call: CallId, reply: CallReply) {
        match call {
            CallId::Signal(index) => self.signals.on_call_reply(cx, index, &reply),
            CallId::Quota(call) => self.on_quota_reply(cx, call, &reply),
            CallId::Etcd(link) => self.on_etcd_reply(cx, link, reply),
        }
    }

    fn post(&mut self, cx: &mut Context, id: RequestId) {
        self.outbox.push_back(id);
        self.wake_for_outbox(cx);
    }

    fn wake_for_outbox(&mut self, cx: &mut Context) {
        if !self.outbox.is_empty() && !std::mem::replace(&mut self.is_wake_coming, true) {
            cx.effects.push(Effect::Wake {
                mailbox: self.membership.me().mailbox,
                topic: Topic::Outbox,
            });
        }
    }

    /// Moves the waiters that a pool's gate has decided on to the outbox.
    fn collect_verdicts(&mut self, cx: &mut Context, pool: u32) {
        while let Some((id, verdict)) = self
            .pools
            .get_mut(pool)
            .and_then(|pool| pool.gate.next_verdict())
        {
            if let Some(state) = self.requests.get_mut(&id) {
                state.stage = Stage::Decided(verdict);
                self.post(cx, id);
            }
        }
    }

    /// Lets a pool's readings turn triggers on, with `arriving` more requests in flight.
    fn notice(&mut self, cx: &mut Context, pool: u32, arriving: u32) {
        let Some(pool) = self
            .pools
            .get(pool)
            .filter(|_| self.membership.is_in_charge())
        else {
            return;
        };
        let mut view = pool.view();
        view.readings.in_flight = view.readings.in_flight.saturating_add(arriving);
        if self.board.notice(cx, &self.policy, &view) {
            self.membership.wake_others(cx);
        }
    }
}
