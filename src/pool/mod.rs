//! One worker's part of a pool: its gate, what it measures, and the loop that sets the gate's limits.
//!
//! A request deals with its pool through a [`Permit`].

mod agenda;
mod control_loop;
mod counts;
mod permit;
mod response;
mod stats;
mod table;

pub use permit::{Entry, Permit};
pub use response::ResponseHead;
pub use table::Pools;

use std::cell::{Cell, RefCell};

use control_loop::ControlLoop;
use counts::Counts;
use response::StatusSampler;
use stats::PoolStats;

use crate::control::{Meter, Streams};
use crate::degrade::{PoolView, Position, Readings};
use crate::gate::{Gate, Verdict};
use crate::membership::{Member, Membership};
use crate::policy::{self, Class, Policy};
use crate::store::Namespace;
use crate::telemetry::SeriesId;
use crate::time::Micros;
use crate::{Context, RequestId, Topic};

pub struct Pool {
    /// A hash of its name.
    pub index: u32,
    pub name: String,
    pub policy: policy::Pool,
    /// Whether it is on the agenda.
    is_stirred: Cell<bool>,
    /// Borrowed only within one method of this module, which calls nothing that can reach a pool.
    parts: RefCell<Parts>,
}

struct Parts {
    position: Position,
    gate: Gate,
    meter: Meter,
    control: ControlLoop,
    counts: Counts,
    statuses: StatusSampler,
    streams: Streams,
    stats: PoolStats,
}

impl Pool {
    fn new(namespace: &Namespace, whole: &Policy, index: u32, name: String, me: Member) -> Self {
        let named = whole.pools.iter().find(|pool| pool.name == name);
        let policy = named.unwrap_or(&whole.default_pool).clone();
        let parts = Parts {
            position: Position::Auto,
            gate: Gate::new(namespace.key("gate.3", &name), Topic::Pool(index), me),
            meter: Meter::default(),
            control: ControlLoop::new(namespace, whole, &policy, &name),
            counts: Counts::new(namespace.clone()),
            statuses: StatusSampler::default(),
            streams: Streams::default(),
            stats: PoolStats::default(),
        };
        Self {
            index,
            name,
            policy,
            is_stirred: Cell::new(false),
            parts: RefCell::new(parts),
        }
    }

    /// Follows an operator from the next [`Self::step`] on. Says whether that is a change.
    fn overrule(&self, position: Position) -> bool {
        let parts = &mut *self.parts.borrow_mut();
        let has_changed = std::mem::replace(&mut parts.position, position) != position;
        if has_changed {
            parts.control.set_policy(position.applied_to(&self.policy));
        }
        has_changed
    }

    /// The pool as this worker last saw it.
    pub fn view(&self) -> PoolView<'_> {
        let parts = self.parts.borrow();
        let snapshot = parts.gate.snapshot();
        let readings = Readings {
            limit: snapshot.limits.limit,
            queue_size: snapshot.limits.queue_size,
            in_flight: snapshot.in_flight,
            queue_depth: snapshot.queue_depth,
            queue_delay: snapshot.queue_delay,
            overloaded: snapshot.limits.is_overloaded != 0,
            health: parts.control.health,
        };
        PoolView {
            name: &self.name,
            policy: &self.policy,
            readings,
            position: parts.position,
            reason: parts.control.reason,
            is_unaffected: false,
        }
    }

    /// Brings [`Self::view`] up to date, for a worker that may have no part in the pool.
    pub fn refresh(&self, cx: &mut Context) {
        let parts = &mut *self.parts.borrow_mut();
        parts.gate.look(cx);
        parts.control.refresh(cx, parts.gate.snapshot().in_flight);
        let (snapshot, load) = (parts.gate.snapshot(), parts.control.load_percent);
        parts.stats.forget_gauges();
        parts.stats.set_gauges(cx, &self.name, &snapshot, load);
    }

    /// Counts what is in flight afresh if one more could set off a trigger, and says whether it did.
    pub fn refresh_if_watched(&self, cx: &Context) -> bool {
        let parts = &mut *self.parts.borrow_mut();
        let is_watched = parts.control.is_watched() && !parts.gate.has_spare(cx.now);
        if is_watched {
            parts.gate.look(cx);
        }
        is_watched
    }

    /// The series that counts its ordinary requests of one class. `find` is asked once.
    pub fn served_series(&self, class: Class, find: impl FnOnce() -> SeriesId) -> SeriesId {
        let known = self.parts.borrow().stats.served[class];
        let series = known.unwrap_or_else(find);
        self.parts.borrow_mut().stats.served[class] = Some(series);
        series
    }

    pub fn is_busy(&self) -> bool {
        let parts = self.parts.borrow();
        parts.meter.has_news() || parts.gate.has_waiters()
    }

    /// A pool that has had no request for a while costs nothing, and has no limits in force.
    pub fn is_asleep(&self) -> bool {
        self.parts.borrow().control.is_asleep()
    }

    /// Whether any worker had requests in it when it was last seen.
    pub fn is_occupied(&self) -> bool {
        self.parts.borrow().gate.snapshot().is_occupied()
    }

    /// For how long no worker had used it when it was last seen.
    fn idle_for(&self, now: Micros) -> Micros {
        let snapshot = self.parts.borrow().gate.snapshot();
        u64::from(!snapshot.is_occupied()) * now.saturating_sub(snapshot.limits.set_at)
    }

    /// Of its next step.
    fn due_at(&self) -> Micros {
        let due_at = self.parts.borrow().control.due_at.unwrap_or(Micros::MAX);
        if self.is_busy() { 0 } else { due_at }
    }

    /// Reports to the shared controller, and passes its setting on to the gate.
    pub fn step(&self, cx: &mut Context, membership: &Membership, proxy_delay: Micros) {
        let parts = &mut *self.parts.borrow_mut();
        let (gate, meter) = (&mut parts.gate, &mut parts.meter);
        parts.control.step(cx, membership, gate, meter, proxy_delay);
        parts.counts.retry_writes(cx, membership);
        parts
            .stats
            .set_gauges(cx, &self.name, &gate.snapshot(), parts.control.load_percent);
    }

    /// Acts on what another worker has granted or asked for.
    pub fn settle(&self, cx: &mut Context) {
        self.parts.borrow_mut().gate.settle(cx);
    }

    pub fn has_verdicts(&self) -> bool {
        self.parts.borrow().gate.has_verdicts()
    }

    /// The end of a wait that any of the calls before may have brought.
    pub fn next_verdict(&self) -> Option<(RequestId, Verdict)> {
        self.parts.borrow_mut().gate.next_verdict()
    }

    /// Gives spare slots back, so that the other workers need not wait for them to expire.
    pub fn leave(&self, cx: &mut Context) {
        let gate = &mut self.parts.borrow_mut().gate;
        if gate.is_in_use() {
            gate.rest();
            gate.settle(cx);
        }
    }
}
