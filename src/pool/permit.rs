//! A request's dealings with its pool. However the request ends, its slot is released once.

use std::hash::{Hash, Hasher};
use std::ops::ControlFlow;
use std::rc::Rc;

use smallvec::SmallVec;

use super::response::{ResponseHead, grpc_ending};
use super::{Parts, Pool};
use crate::Context;
use crate::control::{Ending, Label, Stamp, State, streams};
use crate::degrade::PoolView;
use crate::gate::{Flow, PerClass, Place, ShedReason, Waiter};
use crate::membership::Membership;
use crate::policy::{Class, Limit, Mode, Release};
use crate::request::{Attribute, Attributes, Request};
use crate::store::Secret;
use crate::time::{MILLISECOND, Micros};

/// Requests of one trace that may be in flight on that ground. A client can repeat its trace id.
const MOST_OF_A_TRACE: u32 = 8;

pub struct Permit {
    pool: Rc<Pool>,
    label: Label,
    is_near_limit: bool,
    /// Known if the request waited, or may soon have others wait behind it. Once it holds a slot, kept
    /// only if that is charged to it.
    flow: Option<Flow>,
    /// Its entries in the counts of callers and traces.
    counted_as: SmallVec<[u64; 2]>,
    /// The key of its trace, until that is among them.
    trace: Option<u64>,
    /// From when the request goes to the service until it is released.
    slot: Option<Slot>,
    /// Of a stream that has given its slot back.
    stream: Option<Box<Stamp>>,
}

struct Slot {
    stamp: Stamp,
    forwarded_at: Micros,
    responded_at: Option<Micros>,
    /// What it counts as if it ends now.
    ending: Ending,
}

/// What came of asking for a slot.
#[derive(Clone, Copy)]
pub enum Entry {
    Granted,
    /// It has no place in `observe` mode.
    Queued(Option<Place>),
    Refused(ShedReason),
}

impl Permit {
    /// It holds nothing yet.
    pub fn new(pool: Rc<Pool>, request: &Request, secret: Secret, now: Micros) -> Self {
        let parts = pool.parts.borrow();
        let endpoint = parts.streams.endpoint(request.endpoint(secret));
        // Callers and traces cost host calls, so they are followed only while the pool is not calm.
        let is_strained = parts.control.guidance.is_strained;
        let is_near_limit = is_strained || !parts.gate.has_spare(now);
        // A calm, open pool makes nobody wait for long, so its slots need not be charged.
        let is_charged =
            is_strained || (is_near_limit && parts.control.reason.state() != State::Open);
        drop(parts);
        let trace = is_strained.then(|| request.trace_id()).flatten();
        let flow = is_charged.then(|| flow(&pool, request, endpoint, secret));
        Self {
            label: match flow.filter(|_| is_strained) {
                Some(flow) => Label {
                    is_traced: trace.is_some(),
                    ..Label::new(endpoint, flow.caller)
                },
                None => Label {
                    endpoint,
                    ..Label::default()
                },
            },
            is_near_limit,
            flow,
            counted_as: SmallVec::new(),
            trace: trace.map(|id| key(secret, (pool.index, id))),
            slot: None,
            stream: None,
            pool,
        }
    }

    pub fn pool(&self) -> &Rc<Pool> {
        &self.pool
    }

    /// Meaningful until it is forwarded.
    pub fn is_near_limit(&self) -> bool {
        self.is_near_limit || self.flow.is_some()
    }

    pub fn endpoint(&self) -> u32 {
        self.label.endpoint
    }

    /// What the queue needs to know of the request. It can cost a host call.
    pub fn flow(&self, request: &Request, secret: Secret) -> Flow {
        let find = || flow(&self.pool, request, self.label.endpoint, secret);
        self.flow.unwrap_or_else(find)
    }

    /// The pool, for the marks of this request.
    pub fn view(&self) -> PoolView<'_> {
        let view = self.pool.view();
        let treatments = &self.pool.parts.borrow().control.guidance.treatments;
        PoolView {
            is_unaffected: treatments.was_unaffected(self.label),
            ..view
        }
    }

    /// Counts the request for `per_caller`, unless its caller is at that cap.
    pub fn count_caller(
        &mut self,
        cx: &Context,
        membership: &Membership,
        caller: impl FnOnce(&Self) -> u32,
    ) -> bool {
        let cap = self.pool.parts.borrow().control.policy.per_caller;
        cap.is_none_or(|cap| {
            let caller = key(membership.secret(), (self.pool.index, caller(self)));
            let counts = &mut self.pool.parts.borrow_mut().counts;
            let is_counted = counts.try_add(cx, membership, caller, cap);
            self.counted_as.extend(is_counted.then_some(caller));
            is_counted
        })
    }

    /// Takes a slot or joins the queue. `waiter` is asked only for a wait, as it can cost a host call.
    pub fn acquire(
        &mut self,
        cx: &mut Context,
        membership: &Membership,
        class: Class,
        waiter: impl FnOnce(&Self) -> Waiter,
    ) -> Entry {
        if self.try_acquire(cx, class) {
            return Entry::Granted;
        }
        let count = |key| self.pool.parts.borrow().counts.recent(cx, key);
        let of_trace = self.trace.and_then(count);
        self.label.is_later_call = of_trace.is_some();
        if of_trace > Some(0) && self.join_trace(cx, membership) {
            return Entry::Granted;
        }
        let mut waiter = waiter(self);
        // A task that was let in at the margin must not fall out when the margin moves.
        if self.label.is_later_call {
            waiter.cohort /= 2;
        }
        self.flow = Some(waiter.flow);
        match self.pool.parts.borrow_mut().gate.wait(cx, waiter) {
            ControlFlow::Break(Ok(())) => Entry::Granted,
            ControlFlow::Break(Err(reason)) => Entry::Refused(reason),
            ControlFlow::Continue(place) => Entry::Queued(Some(place)),
        }
    }

    pub fn is_observed(&self) -> bool {
        self.pool.policy.mode == Mode::Observe
    }

    /// In `observe` mode: takes a slot whatever the limit, and says what enforcing would have done.
    pub fn force_acquire(&mut self, cx: &mut Context, class: Class) -> Entry {
        let Parts {
            gate,
            meter,
            control,
            ..
        } = &mut *self.pool.parts.borrow_mut();
        meter.arrive(class);
        gate.force_acquire(cx);
        let snapshot = gate.snapshot();
        let excess = PerClass(control.guidance.excess)[class];
        // An automatic limit makes no request wait for long until the service is proven full.
        let limit = match control.policy.limit {
            Limit::Auto { max, .. } => max,
            _ => snapshot.limits.limit_for(class),
        };
        if excess > 0.0 && cx.rng.f32() < excess {
            Entry::Refused(ShedReason::QueueFull)
        } else if snapshot.in_flight <= limit {
            Entry::Granted
        } else if snapshot.limits.queue_size == 0 {
            Entry::Refused(ShedReason::Limit)
        } else {
            Entry::Queued(None)
        }
    }

    /// The request has waited so long, and its wait is over.
    pub fn end_wait(&self, cx: &mut Context, waited: Micros) {
        let labels = [("pool", self.pool.name.as_str())];
        cx.stats
            .sample("spillway_queue_wait_ms", &labels, waited / MILLISECOND);
    }

    /// Its client has left the queue.
    pub fn leave_queue(&self, cx: &mut Context, place: Place, waited: Micros) {
        let Parts { gate, meter, .. } = &mut *self.pool.parts.borrow_mut();
        gate.stop_waiting(cx, place);
        meter.leave_queue(waited);
    }

    /// Its client has left between the grant of a slot and its use.
    pub fn return_grant(&self, cx: &mut Context) {
        self.pool.parts.borrow_mut().gate.release(cx);
    }

    pub fn shed(&self) {
        self.pool.parts.borrow_mut().meter.shed();
    }

    /// The request has been granted a slot, and goes on to the service.
    pub fn forward(
        &mut self,
        cx: &mut Context,
        membership: &Membership,
        has_body: bool,
        waited: Micros,
    ) {
        self.count_trace(cx, membership);
        let parts = &mut *self.pool.parts.borrow_mut();
        let treatment = parts.control.guidance.treatments.of(self.label);
        let meter = &mut parts.meter;
        let mut stamp = meter.forward(cx.rng.u32(..), self.label, !treatment.is_counted(), waited);
        if !has_body {
            meter.start(&mut stamp, cx.now);
        }
        parts.gate.uncounted = meter.uncounted();
        self.flow = self.flow.filter(|_| treatment.is_counted());
        if let Some(flow) = self.flow {
            parts.gate.start_charging(flow);
        }
        self.slot = Some(Slot {
            stamp,
            forwarded_at: cx.now,
            responded_at: None,
            ending: Ending::Abandoned,
        });
    }

    /// The request's body is complete, so the service's time begins.
    pub fn end_upload(&mut self, now: Micros) {
        if let Some(slot) = &mut self.slot {
            let meter = &mut self.pool.parts.borrow_mut().meter;
            meter.start(&mut slot.stamp, now);
        }
    }

    /// The response has begun. Gives the time at which the slot is due back if it goes on.
    pub fn respond(
        &mut self,
        now: Micros,
        head: &dyn ResponseHead,
        is_grpc: bool,
        is_upgrade: bool,
    ) -> Option<Micros> {
        let (slot, parts) = (self.slot.as_mut()?, &mut *self.pool.parts.borrow_mut());
        let grpc_ending = is_grpc.then(|| grpc_ending(head)).flatten();
        let is_strained = parts.control.guidance.is_strained;
        let http_ending = || parts.statuses.ending(head, now, is_strained);
        slot.ending = match grpc_ending.unwrap_or_else(http_ending) {
            Ending::Served if is_upgrade => Ending::Ignored,
            ending => ending,
        };
        slot.responded_at = Some(now);
        match self.pool.policy.release {
            _ if is_upgrade => Some(now),
            Release::Headers => Some(now),
            Release::Auto if streams::is_of_streams(self.label.endpoint) => None,
            Release::Soon | Release::Auto => Some(now + parts.streams.grace()),
            Release::End => None,
        }
    }

    /// A gRPC call that fails after its headers says so here.
    pub fn read_trailers(&mut self, trailers: &dyn ResponseHead) {
        if let Some(slot) = &mut self.slot {
            slot.ending = grpc_ending(trailers).unwrap_or(slot.ending);
        }
    }

    /// The response has outlasted its grace, and goes on without a slot.
    pub fn begin_stream(&mut self, cx: &mut Context, membership: &Membership) {
        let may_be_work =
            |it: &&Slot| it.ending == Ending::Served && self.pool.policy.release == Release::Auto;
        if let Some(slot) = self.slot.as_ref().filter(may_be_work) {
            self.stream = Some(Box::new(slot.stamp));
            self.pool
                .parts
                .borrow_mut()
                .streams
                .begin(self.label.endpoint);
        }
        self.release(cx, membership);
    }

    /// What it would count as if it ended now. `None` unless it holds a slot.
    pub fn ending(&self) -> Option<Ending> {
        self.slot.as_ref().map(|slot| slot.ending)
    }

    /// The response has ended, or broken off.
    pub fn finish(&mut self, cx: &mut Context, membership: &Membership, exchange: &dyn Attributes) {
        let is_whole = || {
            let flags = exchange.get(Attribute::ResponseFlags);
            flags.into_iter().flatten().all(|byte| byte == 0)
        };
        if let Some(stamp) = self.stream.take().filter(|_| is_whole()) {
            let parts = &mut *self.pool.parts.borrow_mut();
            parts.streams.end(self.label.endpoint);
            parts.meter.end_stream(*stamp, cx.now);
        }
        if let Some(slot) = self.slot.as_mut().filter(|it| it.ending == Ending::Served) {
            if streams::is_of_streams(self.label.endpoint) {
                slot.ending = if is_whole() {
                    slot.ending
                } else {
                    Ending::Abandoned
                };
            } else if matches!(self.pool.policy.release, Release::Soon | Release::Auto) {
                let may_be_work = self.pool.policy.release == Release::Auto;
                let responded_at = slot.responded_at.filter(|_| may_be_work);
                let [duration, body] = [slot.forwarded_at, responded_at.unwrap_or(cx.now)]
                    .map(|since| cx.now.saturating_sub(since));
                let parts = &mut *self.pool.parts.borrow_mut();
                if parts.streams.learn(self.label.endpoint, duration, body) {
                    parts.meter.end_stream(slot.stamp, cx.now);
                }
            }
        }
        self.release(cx, membership);
    }

    /// Gives back whatever it still holds.
    pub fn release(&mut self, cx: &mut Context, membership: &Membership) {
        let parts = &mut *self.pool.parts.borrow_mut();
        while let Some(key) = self.counted_as.pop() {
            parts.counts.remove(cx, membership, key);
        }
        if let Some(slot) = self.slot.take() {
            (parts.meter).finish(slot.stamp, cx.now, slot.responded_at, slot.ending);
            if let Some(responded_at) = slot.responded_at {
                let latency = responded_at.saturating_sub(slot.forwarded_at);
                parts.stats.record_latency(cx, &self.pool.name, latency);
            }
            if let Some(flow) = self.flow {
                parts.gate.stop_charging(flow);
            }
            parts.gate.uncounted = parts.meter.uncounted();
            parts.gate.release(cx);
        }
    }

    /// Takes a slot if one is free, or if the limit is not meant for this request.
    fn try_acquire(&self, cx: &mut Context, class: Class) -> bool {
        let parts = &mut *self.pool.parts.borrow_mut();
        parts.meter.arrive(class);
        let treatment = parts.control.guidance.treatments.of(self.label);
        if treatment.passes(0, parts.gate.snapshot().is_behind(class)) {
            parts.gate.try_pass(cx, treatment.is_counted())
        } else {
            parts.gate.try_enter(cx, class)
        }
    }

    /// A service that calls itself must not have its inner calls wait behind the outer ones, which
    /// hold their slots until those are answered. So a request whose trace has a slot goes past the limit.
    fn join_trace(&mut self, cx: &mut Context, membership: &Membership) -> bool {
        self.count_trace(cx, membership) && self.pool.parts.borrow_mut().gate.try_pass(cx, true)
    }

    /// Notes that the request's trace has a slot. Says whether it did, which it does not past the bound.
    fn count_trace(&mut self, cx: &Context, membership: &Membership) -> bool {
        let key = self.trace.take().filter(|&key| {
            let counts = &mut self.pool.parts.borrow_mut().counts;
            counts.try_add(cx, membership, key, MOST_OF_A_TRACE)
        });
        self.counted_as.extend(key);
        key.is_some()
    }
}

fn key(secret: Secret, parts: impl Hash) -> u64 {
    let mut hasher = secret.hasher();
    parts.hash(&mut hasher);
    hasher.finish()
}

fn flow(pool: &Pool, request: &Request, endpoint: u32, secret: Secret) -> Flow {
    let weight = pool.policy.weights.first(request).map(|(_, it)| *it);
    Flow {
        caller: request.caller().id(secret) as u32,
        endpoint,
        weight: weight.map_or(Flow::USUAL_WEIGHT, |it| {
            (it * f64::from(Flow::USUAL_WEIGHT)).round() as u32
        }),
    }
}
