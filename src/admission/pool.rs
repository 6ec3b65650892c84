//! One worker's handle on a pool: its gate, and the loop that sets the gate's limits.

use std::rc::Rc;

use super::request_state::Slot;
use super::response::StatusSampler;
use crate::control::{
    Controller, Grace, Guidance, Health, Label, Meter, Moment, Occupancy, Parameters, Setting,
    Stamp,
};
use crate::degrade::{self, PoolView, Readings};
use crate::gate::{Gate, Limits, PerClass};
use crate::policy::{self, Class, Mode, Order, Policy};
use crate::request::Request;
use crate::store::{self, Member, Membership, Namespace, Secret};
use crate::telemetry::SeriesId;
use crate::time::{MILLISECOND, Micros, SECOND};
use crate::{Context, Topic};

/// How often a pool in which nothing happens is steered, until it goes to sleep.
const QUIET_INTERVAL: Micros = 250 * MILLISECOND;
/// After this long with no request, a pool gives back its spare slots and costs nothing.
const SLEEP_AFTER: Micros = 2 * SECOND;

pub struct Pool {
    pub name: String,
    pub policy: policy::Pool,
    pub gate: Gate,
    pub statuses: StatusSampler,
    pub grace: Grace,
    /// The stats of its ordinary requests, once they have been needed.
    pub served: PerClass<Option<SeriesId>>,
    latency: Option<SeriesId>,
    meter: Meter,
    controller_key: String,
    /// The fingerprint of the whole policy.
    fingerprint: u64,
    lowest_in_flight_trigger: Option<u32>,
    parameters: Rc<Parameters>,
    /// What the controller said when this worker last reported to it, and when that was.
    health: Health,
    guidance: Guidance,
    reported_at: Micros,
    /// Whether the meter has been told anything since `steered_at`.
    has_news: bool,
    news_at: Micros,
    steered_at: Option<Micros>,
}

impl Pool {
    pub fn new(
        namespace: &Namespace,
        whole: &Policy,
        index: u32,
        name: String,
        me: Member,
    ) -> Self {
        let named = whole.pools.iter().find(|pool| pool.name == name);
        let policy = named.unwrap_or(&whole.default_pool).clone();
        // A limit that was never enforced says little about one that is.
        let controller = match policy.mode {
            Mode::Enforce => "controller.7",
            Mode::Observe => "observer.7",
        };
        Self {
            gate: Gate::new(namespace.key("gate.2", &name), Topic::Pool(index), me),
            statuses: StatusSampler::default(),
            grace: Grace::default(),
            served: PerClass([None; _]),
            latency: None,
            meter: Meter::default(),
            controller_key: namespace.key(controller, &name),
            fingerprint: whole.fingerprint,
            lowest_in_flight_trigger: degrade::lowest_in_flight_trigger(whole, &policy),
            parameters: Rc::clone(&whole.parameters),
            health: Health::default(),
            guidance: Guidance::default(),
            reported_at: 0,
            has_news: false,
            news_at: 0,
            steered_at: None,
            name,
            policy,
        }
    }

    pub fn meter(&mut self) -> &mut Meter {
        self.has_news = true;
        &mut self.meter
    }

    pub fn label(&self, request: &Request, secret: Secret) -> Label {
        let caller = || (request.caller().id(secret) as u16).max(1);
        Label {
            endpoint: request.endpoint(secret),
            caller: if self.is_strained() { caller() } else { 0 },
        }
    }

    /// Whether the automatic limit has noticed anything, which then costs more for each request.
    pub fn is_strained(&self) -> bool {
        self.guidance.is_strained
    }

    /// Takes a slot if one is free, or if the limit is not meant for this request.
    pub fn try_enter(&mut self, cx: &mut Context, class: Class, label: Label) -> bool {
        let treatment = self.guidance.treatments.of(label.endpoint);
        let is_behind = self.gate.snapshot().is_behind(class);
        if treatment.passes(0, is_behind) {
            self.gate.try_pass(cx, treatment.is_counted())
        } else {
            self.gate.try_enter(cx, class)
        }
    }

    /// A request that holds a slot goes on to the service.
    pub fn forward(
        &mut self,
        cx: &mut Context,
        label: Label,
        has_body: bool,
        waited: Micros,
    ) -> Stamp {
        let is_uncounted = !self.guidance.treatments.of(label.endpoint).is_counted();
        let mut stamp = self
            .meter()
            .forward(cx.rng.u32(..), label, is_uncounted, waited);
        if !has_body {
            self.meter.start(&mut stamp, cx.now);
        }
        self.gate.uncounted = self.meter.uncounted();
        stamp
    }

    pub fn release(&mut self, cx: &mut Context, slot: Slot) {
        self.meter()
            .finish(slot.stamp, cx.now, slot.responded_at, slot.ending);
        if let Some(responded_at) = slot.responded_at {
            self.record_latency(cx, responded_at.saturating_sub(slot.forwarded_at));
        }
        self.gate.uncounted = self.meter.uncounted();
        self.gate.release(cx);
    }

    fn record_latency(&mut self, cx: &mut Context, latency: Micros) {
        let labels = [("pool", self.name.as_str())];
        let find = || cx.stats.histogram("spillway_latency_ms", &labels);
        let series = *self.latency.get_or_insert_with(find);
        cx.stats.record(series, latency / MILLISECOND);
    }

    pub fn view(&self) -> PoolView<'_> {
        let snapshot = self.gate.snapshot();
        let readings = Readings {
            limit: snapshot.limits.limit,
            queue_size: snapshot.limits.queue_size,
            in_flight: snapshot.in_flight,
            queue_depth: snapshot.queue_depth,
            queue_delay: snapshot.queue_delay,
            overloaded: snapshot.limits.is_overloaded != 0,
            health: self.health,
        };
        PoolView {
            name: &self.name,
            policy: &self.policy,
            readings,
            is_unaffected: false,
        }
    }

    /// The same, for the marks of one request.
    pub fn view_for(&self, label: Label) -> PoolView<'_> {
        PoolView {
            is_unaffected: self.guidance.treatments.was_unaffected(label.endpoint),
            ..self.view()
        }
    }

    /// Brings [`Self::view`] up to date, for a worker that may have no part in the pool.
    pub fn look(&mut self, cx: &mut Context) {
        self.gate.look(cx);
        let (bytes, _) = cx.store.read(&self.controller_key).unwrap_or_default();
        self.health = Controller::from_bytes(&bytes).health(cx.now);
        self.publish(cx);
    }

    /// Counts what is in flight afresh, if one more could set off a trigger.
    pub fn look_if_watched(&mut self, cx: &Context) -> bool {
        let is_watched = self.lowest_in_flight_trigger.is_some() && !self.gate.has_spare(cx.now);
        if is_watched {
            self.gate.look(cx);
        }
        is_watched
    }

    pub fn is_busy(&self) -> bool {
        self.has_news || self.gate.has_waiters()
    }

    pub fn is_asleep(&self) -> bool {
        self.steered_at.is_none()
    }

    /// Whether any worker had requests in it when it was last seen.
    pub fn is_occupied(&self) -> bool {
        let snapshot = self.gate.snapshot();
        snapshot.in_flight > 0 || snapshot.queue_depth > 0
    }

    pub fn is_due(&self, now: Micros) -> bool {
        self.is_busy()
            || self
                .steered_at
                .is_some_and(|at| now.saturating_sub(at) >= QUIET_INTERVAL)
    }

    /// Reports to the shared controller, and passes its setting on to the gate.
    pub fn steer(&mut self, cx: &mut Context, membership: &Membership, proxy_delay: Micros) {
        let now = cx.now;
        let has_news = std::mem::take(&mut self.has_news) || self.is_asleep();
        if has_news {
            self.news_at = now;
        }
        let is_quiet = now.saturating_sub(self.news_at) >= SLEEP_AFTER;
        if is_quiet {
            self.gate.rest();
        }
        self.gate.look(cx);
        let epoch = membership.epoch();
        let limits = self.gate.snapshot().limits;
        let may_step = limits.are_open_to(self.fingerprint, epoch, now);
        let is_due = has_news
            || limits.policy != self.fingerprint
            || now.saturating_sub(self.reported_at) >= self.guidance.report_interval;
        let setting = is_due
            .then(|| self.report(cx, may_step, proxy_delay))
            .flatten();
        self.meter.age(now, self.guidance.long_running_after);
        self.gate.uncounted = self.meter.uncounted();
        let offer = setting.map(|setting| self.limits(setting, epoch, now));
        self.gate.renew(cx, membership.me(), offer);
        self.let_through(cx);
        let is_needed = self.gate.is_in_use() || (membership.is_leader() && self.is_occupied());
        self.steered_at = (is_needed || !is_quiet).then_some(now);
        self.publish(cx);
    }

    fn report(&mut self, cx: &mut Context, may_step: bool, proxy_delay: Micros) -> Option<Setting> {
        self.reported_at = cx.now;
        let report = self.meter.report(cx.now, proxy_delay);
        let snapshot = self.gate.snapshot();
        let moment = Moment {
            now: cx.now,
            wall: cx.wall,
            occupancy: Occupancy {
                in_flight: snapshot.in_flight,
                uncounted: snapshot.uncounted,
                waiting: snapshot.queue_depth,
                longest_wait: snapshot.queue_delay,
            },
        };
        let (policy, parameters) = (&self.policy, &*self.parameters);
        let stepped = store::update(cx.store, &self.controller_key, |bytes| {
            let mut controller = Controller::from_bytes(bytes);
            let before = controller.reason();
            controller.absorb(policy, parameters, &report);
            let setting = may_step.then(|| controller.step(policy, parameters, moment));
            let change = Some(controller.reason()).filter(|now| now.state() != before.state());
            let news = (
                controller.health(moment.now),
                controller.guidance(policy, parameters),
            );
            (
                Some(controller.as_bytes().to_vec()),
                (setting, change, news),
            )
        });
        let (setting, change, news) = stepped.ok()?;
        (self.health, self.guidance) = news;
        if let Some(reason) = change {
            let (name, state) = (self.name.escape_debug(), reason.state().name());
            cx.log(
                log::Level::Debug,
                format!("pool {name} is {state}: {reason}"),
            );
        }
        setting
    }

    /// Sends on the waiters that nothing gives a reason to hold any longer.
    fn let_through(&mut self, cx: &mut Context) {
        let (snapshot, treatments, now) = (self.gate.snapshot(), &self.guidance.treatments, cx.now);
        self.gate.let_through(cx, |waiter| {
            let waited = now.saturating_sub(waiter.since);
            // A client that names its deadline keeps two thirds of the time for the service.
            let is_urgent = waiter
                .deadline
                .is_some_and(|at| 2 * waited >= at.saturating_sub(now));
            let waited = if is_urgent { Micros::MAX } else { waited };
            treatments
                .of(waiter.endpoint)
                .passes(waited, snapshot.is_behind(waiter.class))
        });
    }

    fn limits(&self, setting: Setting, epoch: u64, now: Micros) -> Limits {
        let queue = &self.policy.queue;
        // The policy's bounds are on waits that end in a refusal. A test has its own.
        let may_refuse = setting.may_refuse;
        let size = queue.size.filter(|_| may_refuse);
        let timeout = queue.timeout.filter(|_| may_refuse);
        let ordinary_limit = setting
            .limit
            .saturating_sub(self.policy.reserve.of(setting.limit));
        Limits {
            policy: self.fingerprint,
            epoch,
            set_at: now,
            limit: setting.limit,
            ordinary_limit,
            max: setting.max,
            watched_from: self.lowest_in_flight_trigger.unwrap_or(u32::MAX),
            may_refuse: may_refuse.into(),
            queue_size: size.unwrap_or(setting.queue_size),
            queue_bytes: queue.max_bytes,
            queue_timeout: timeout.unwrap_or(setting.queue_timeout),
            critical_timeout: timeout.unwrap_or(setting.critical_timeout),
            standing_after: match queue.order {
                Order::Adaptive => setting.standing_after,
                Order::Fifo => Micros::MAX,
            },
            is_overloaded: setting.overloaded.into(),
        }
    }

    fn publish(&self, cx: &mut Context) {
        let snapshot = self.gate.snapshot();
        let labels = &[("pool", self.name.as_str())];
        // No limit reads as 0, since an earlier policy's figure cannot be deleted.
        let limit = Some(snapshot.limits.limit).filter(|&limit| limit < u32::MAX);
        cx.stats
            .gauge("spillway_limit", labels, limit.map_or(0, u64::from));
        cx.stats
            .gauge("spillway_in_flight", labels, snapshot.in_flight.into());
        cx.stats
            .gauge("spillway_queue_depth", labels, snapshot.queue_depth.into());
    }
}
