//! One policy on one of Envoy's threads. [`Worker`] hands each callback to the parts that it
//! concerns, and `lifecycle` says what then happens to a request.

mod admin;
mod chain;
mod decision;
mod lifecycle;
mod rates;
mod recorder;
mod schedule;
mod state;
mod switches;
mod ticker;

pub use decision::{Action, Decision};
pub use lifecycle::Event;
pub use ticker::IDLE_TICK;

use std::rc::Rc;

use admin::{AdminApi, Subject};
use lifecycle::{Lifecycle, Stage};
use rates::RateLimits;
use recorder::Recorder;
use schedule::{Outbox, Timers};
use state::RequestState;
use switches::Switches;
use ticker::{BUSY_TICK, DOZE_AFTER, DOZING_TICK};

use crate::admin::{PendingWrite, Problem};
use crate::fleet::etcd::Profile;
use crate::ids::{IdMap, id_map};
use crate::membership::Membership;
use crate::policy::Policy;
use crate::pool::{Permit, Pool, Pools};
use crate::request::Request;
use crate::store::{Contended, Namespace};
use crate::time::Micros;
use crate::{CallId, CallReply, Context, RequestId, Topic};

pub struct Worker {
    policy: Rc<Policy>,
    membership: Membership,
    /// Those that are paused, with the service or being refused. Boxed, because V8 calls out of the module to move
    /// anything so large.
    requests: IdMap<Box<(Stage, RequestState)>>,
    pools: Pools,
    switches: Switches,
    rates: RateLimits,
    admin: AdminApi,
    recorder: Recorder,
    outbox: Outbox,
    timers: Timers,
}

impl Worker {
    /// Call at the first request or tick. Configuration also runs for policies that are then
    /// rejected, so it must write nothing shared.
    pub fn join(
        cx: &mut Context,
        policy: Rc<Policy>,
        namespace: &Namespace,
        configured_at: Micros,
        profile: impl FnOnce() -> Profile,
    ) -> Result<Self, Contended> {
        let membership = Membership::join(cx, namespace, policy.fingerprint, configured_at)?;
        let secret = membership.secret();
        let mut switches = Switches::new(cx, namespace, Rc::clone(&policy));
        // Its mailbox opens only after this call, and a wake for a change until then would be lost.
        membership.wake_self(cx);
        let mut pools = Pools::new(namespace.clone(), Rc::clone(&policy));
        pools.follow(switches.table.overrides());
        pools.refresh(cx, membership.me());
        Ok(Self {
            requests: id_map(),
            rates: RateLimits::new(cx, namespace, secret, Rc::clone(&policy)),
            admin: AdminApi::new(cx, (namespace, secret), &policy, &mut switches, profile),
            recorder: Recorder::new(namespace, secret, &policy),
            outbox: Outbox::default(),
            timers: Timers::start(cx),
            policy,
            membership,
            pools,
            switches,
        })
    }

    /// Call when the policy is withdrawn, so that the others need not wait for its rows to expire.
    pub fn leave(&mut self, cx: &mut Context) {
        self.pools.iter().for_each(|pool| pool.leave(cx));
        self.membership.leave(cx);
    }

    /// Whether the time of the request's next event matters. `None` if the event itself does not.
    pub fn needs_time_for(&self, id: RequestId) -> Option<bool> {
        Some(!matches!(self.requests.get(&id)?.0, Stage::Refused))
    }

    /// Whether this is an admin call that has yet to be answered.
    pub fn owes_reply(&self, id: RequestId) -> bool {
        self.admin.owes_reply(id)
    }

    pub fn on_request(
        &mut self,
        cx: &mut Context,
        id: RequestId,
        request: &Request,
    ) -> Option<Decision> {
        self.membership.note_request(cx);
        self.timers.ticker.hurry(cx);
        if self.policy.admin.is_some() {
            let (admin, subject) = self.admin();
            if let Some(answer) = admin.answer(cx, subject, id, request) {
                self.follow_overrides(cx);
                return Some(answer);
            }
        }
        let state = RequestState::new(id, &self.policy, request, cx.now);
        self.requests.insert(id, Box::new((Stage::Arrived, state)));
        self.on_event(cx, id, Event::Headers(request))
    }

    /// Moves a request on, and then the waiters that this has freed or displaced.
    pub fn on_event(&mut self, cx: &mut Context, id: RequestId, event: Event) -> Option<Decision> {
        let (decision, pool) = self.advance(cx, id, event)?;
        if let Some(pool) = pool {
            self.collect_verdicts(cx, &pool);
        }
        decision
    }

    /// Follows [`Action::ReadBody`], with the whole body or with why there is none to be had.
    pub fn on_admin_body(
        &mut self,
        cx: &mut Context,
        id: RequestId,
        pending: &PendingWrite,
        body: Result<Vec<u8>, Problem>,
    ) -> Decision {
        let (admin, subject) = self.admin();
        let decision = admin.on_body(cx, subject, id, pending, body);
        self.follow_overrides(cx);
        decision
    }

    /// Returns paused requests to resume or answer, at `most` so many. Another wake brings the rest.
    pub fn on_wake(
        &mut self,
        cx: &mut Context,
        topic: Topic,
        most: usize,
    ) -> Vec<(RequestId, Decision)> {
        self.outbox.open();
        match topic {
            Topic::Outbox => {}
            Topic::Pool(index) => {
                if let Some(pool) = self.pools.get(index).cloned() {
                    pool.settle(cx);
                    self.collect_verdicts(cx, &pool);
                }
            }
            Topic::Switches => self.catch_up(cx),
        }
        let mut decided = Vec::new();
        while decided.len() < most
            && let Some(id) = self.outbox.take()
        {
            // There is none if its client has left since.
            let decision = self.on_event(cx, id, Event::Resumed);
            decided.extend(Some(id).zip(decision.or_else(|| self.admin.take_reply(id))));
        }
        self.outbox.wake(cx, &self.membership);
        decided
    }

    pub fn on_call_reply(&mut self, cx: &mut Context, call: CallId, reply: CallReply) {
        match call {
            CallId::Signal(index) => self.switches.signals.on_call_reply(cx, index, &reply),
            CallId::Quota(call) => {
                for (id, verdict) in self.rates.on_reply(cx, call, &reply) {
                    self.on_event(cx, id, Event::QuotaVerdict(Box::new(verdict)));
                }
            }
            CallId::Etcd(link) => {
                let (admin, subject) = self.admin();
                for id in admin.on_etcd_reply(cx, subject, link, reply) {
                    self.outbox.post(cx, &self.membership, id);
                }
                self.follow_overrides(cx);
            }
        }
    }

    /// What no request asks for: timers, the pools' limits, and recovery while the proxy is idle.
    pub fn on_tick(&mut self, cx: &mut Context) {
        let now = cx.now;
        self.timers.ticker.before_tick(now);
        if self.membership.is_beat_due(now) {
            self.catch_up(cx);
        }
        while let Some(id) = self.timers.take_ended_hold(now) {
            self.outbox.post(cx, &self.membership, id);
        }
        self.timers
            .sort_releases(|id| self.requests.contains_key(&id));
        while let Some(id) = self.timers.take_due_release(now) {
            self.on_event(cx, id, Event::SlotDue);
        }
        self.switches.signals.share(cx);
        self.recorder.share(cx, &self.pools);
        let mut is_busy = true;
        if self.timers.ticker.pools.is_due(now) {
            let due = self.pools.due(now);
            is_busy = due.iter().any(|pool| pool.is_busy());
            self.step_pools(cx, due);
        }
        if self.membership.is_leader() && self.timers.ticker.duties.is_due(now) {
            self.lead(cx);
        }
        // The last wake may have gone to a worker that took the mailbox during a stall.
        self.outbox.wake(cx, &self.membership);
        let hold = self.timers.next_hold_ends().unwrap_or(Micros::MAX);
        let delay = self.tick_period(is_busy, now).min(hold.saturating_sub(now));
        self.timers.ticker.after_tick(cx, delay);
    }

    /// Also gives the request's pool, if this has ended any waits in it.
    fn advance(
        &mut self,
        cx: &mut Context,
        id: RequestId,
        event: Event,
    ) -> Option<(Option<Decision>, Option<Rc<Pool>>)> {
        let (stage, state) = &mut **self.requests.get_mut(&id)?;
        let mut lifecycle = Lifecycle {
            cx,
            policy: &self.policy,
            membership: &self.membership,
            pools: &mut self.pools,
            switches: &mut self.switches,
            rates: &mut self.rates,
            recorder: &mut self.recorder,
            outbox: &mut self.outbox,
            timers: &mut self.timers,
            decision: None,
        };
        *stage = lifecycle.advance(state, std::mem::replace(stage, Stage::Ended), event);
        let pool = state.permit.as_ref().map(Permit::pool);
        let pool = pool.inspect(|pool| lifecycle.pools.stir(pool));
        let pool = pool.filter(|pool| pool.has_verdicts()).cloned();
        if matches!(stage, Stage::Ended) {
            self.requests.remove(&id);
        }
        Some((lifecycle.decision, pool))
    }

    fn collect_verdicts(&mut self, cx: &mut Context, pool: &Pool) {
        while let Some((id, verdict)) = pool.next_verdict() {
            self.advance(cx, id, Event::QueueVerdict(verdict));
        }
    }

    fn admin(&mut self) -> (&mut AdminApi, Subject<'_>) {
        let subject = Subject {
            policy: &self.policy,
            membership: &self.membership,
            pools: &mut self.pools,
            switches: &mut self.switches,
        };
        (&mut self.admin, subject)
    }

    fn tick_period(&self, is_busy: bool, now: Micros) -> Micros {
        let may_doze = || {
            !self.membership.is_leader()
                && self.membership.quiet_for(now) > DOZE_AFTER
                && self.pools.iter().all(|pool| pool.is_asleep())
        };
        match is_busy {
            true => BUSY_TICK,
            false if may_doze() => DOZING_TICK,
            false => IDLE_TICK,
        }
    }

    /// Reads again what other workers may have changed.
    fn catch_up(&mut self, cx: &mut Context) {
        let was_in_charge = self.membership.is_in_charge();
        self.membership.refresh(cx);
        self.switches.table.refresh(cx, &self.policy);
        self.follow_overrides(cx);
        if self.membership.is_leader() {
            self.pools.refresh(cx, self.membership.me());
        }
        if self.membership.is_in_charge() && !was_in_charge {
            let awake = self.pools.iter().filter(|pool| !pool.is_asleep());
            self.step_pools(cx, awake.cloned().collect());
        }
    }

    fn step_pools(&mut self, cx: &mut Context, pools: Vec<Rc<Pool>>) {
        for pool in pools {
            self.pools.stir(&pool);
            pool.step(cx, &self.membership, self.timers.ticker.lateness);
            self.collect_verdicts(cx, &pool);
            self.switches.notice(cx, &self.membership, &pool, 0);
            self.switches.log_pool(cx, &self.membership, &pool);
        }
    }

    /// Call after whatever may have changed the switch table.
    fn follow_overrides(&mut self, cx: &mut Context) {
        if self.switches.table.take_pool_changes() {
            let changed = self.pools.follow(self.switches.table.overrides());
            self.step_pools(cx, changed);
        }
    }

    /// What a proxy does once, whichever worker has the traffic.
    fn lead(&mut self, cx: &mut Context) {
        // A pool may have no worker of this policy: a dead worker leaves its gauges standing, and
        // the waiters of an old policy must get the new one's limit.
        for pool in self.pools.sweep() {
            pool.refresh(cx);
            if pool.is_asleep() && pool.is_occupied() {
                self.pools.stir(&pool);
                pool.step(cx, &self.membership, self.timers.ticker.lateness);
            }
            self.switches
                .table
                .current()
                .set_brownout_gauge(cx, &self.policy, &pool.view());
            self.switches.log_pool(cx, &self.membership, &pool);
            self.pools.close_if_idle(cx, self.membership.me(), &pool);
            if self.pools.get(pool.index).is_none() {
                self.recorder.forget(cx, &pool);
            }
        }
        self.admin.lead(cx);
        self.switches.lead(cx, &self.membership, &mut self.pools);
        self.follow_overrides(cx);
    }
}
