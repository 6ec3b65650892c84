//! On each tick: from what a worker has measured, through the shared controller, to the gate's limits.

use std::rc::Rc;

use crate::Context;
use crate::control::{
    Controller, Guidance, Health, Label, Meter, Moment, Occupancy, Reason, Report, Setting, State,
};
use crate::degrade;
use crate::gate::{Gate, Limits, PerClass, Snapshot};
use crate::membership::Membership;
use crate::policy::{self, Class, Mode, Order, Parameters, Policy};
use crate::store::{self, Namespace};
use crate::time::{MILLISECOND, Micros, SECOND};

/// How often a pool in which nothing happens is stepped, until it goes to sleep.
const QUIET_INTERVAL: Micros = 250 * MILLISECOND;
/// A pool that is calm and empty has nothing to time, so it is left alone for this long after its
/// last request. The controller takes a break of [`SLEEP_AFTER`] for the end of all that it knew.
const EMPTY_INTERVAL: Micros = SLEEP_AFTER - 2 * QUIET_INTERVAL;
/// That holds only up to this service time. A step's arrivals count as spread over it, so with a
/// slower service a long step would hide the start of a surge that a short one shows.
const QUICK_SERVICE: Micros = QUIET_INTERVAL / 5;
/// After this long with no request, a pool gives back its spare slots and costs nothing.
const SLEEP_AFTER: Micros = 2 * SECOND;

pub struct ControlLoop {
    key: String,
    name: String,
    /// As an operator may have overruled it.
    pub policy: policy::Pool,
    /// Of the whole policy.
    fingerprint: u64,
    lowest_in_flight_trigger: Option<u32>,
    parameters: Rc<Parameters>,
    /// What the controller said when this worker last reported to it, and when that was.
    pub health: Health,
    pub reason: Reason,
    pub load_percent: u64,
    pub guidance: Guidance,
    reported_at: Micros,
    /// When the meter last had anything to report.
    news_at: Micros,
    /// Of the next step, if nothing happens. `None` while the pool is asleep.
    pub due_at: Option<Micros>,
}

impl ControlLoop {
    pub fn new(namespace: &Namespace, whole: &Policy, policy: &policy::Pool, name: &str) -> Self {
        // A limit that was never enforced says little about one that is.
        let kind = match policy.mode {
            Mode::Enforce => "controller.11",
            Mode::Observe => "observer.11",
        };
        Self {
            key: namespace.key(kind, name),
            name: name.to_owned(),
            policy: policy.clone(),
            fingerprint: whole.fingerprint,
            lowest_in_flight_trigger: degrade::lowest_in_flight_trigger(whole, policy),
            parameters: Rc::clone(&whole.parameters),
            health: Health::default(),
            reason: Reason::Calm,
            load_percent: 0,
            guidance: Guidance::default(),
            reported_at: 0,
            news_at: 0,
            due_at: None,
        }
    }

    /// Whether a trigger watches the number in flight.
    pub fn is_watched(&self) -> bool {
        self.lowest_in_flight_trigger.is_some()
    }

    pub fn is_asleep(&self) -> bool {
        self.due_at.is_none()
    }

    /// Frees the controller's record. Envoy cannot delete its key.
    pub fn forget(&self, cx: &Context) {
        let _ = store::update(cx.store, &self.key, |_| (Some(Vec::new()), ()));
    }

    /// Reads the controller without reporting to it.
    pub fn refresh(&mut self, cx: &Context, in_flight: u32) {
        let (bytes, _) = cx.store.read(&self.key).unwrap_or_default();
        let controller = Controller::from_bytes(&bytes);
        self.health = controller.health(cx.now);
        self.load_percent = controller.load_percent(cx.now);
        self.reason = controller.reason_under(&self.policy, in_flight);
    }

    /// The next step sets the limits by it.
    pub fn set_policy(&mut self, policy: policy::Pool) {
        (self.policy, self.reported_at) = (policy, 0);
    }

    pub fn step(
        &mut self,
        cx: &mut Context,
        membership: &Membership,
        gate: &mut Gate,
        meter: &mut Meter,
        proxy_delay: Micros,
    ) {
        let (now, epoch) = (cx.now, membership.epoch());
        let has_news = meter.has_news() || self.is_asleep();
        if has_news {
            self.news_at = now;
        }
        let is_quiet = now.saturating_sub(self.news_at) >= SLEEP_AFTER;
        if is_quiet {
            gate.rest();
        }
        gate.look(cx);
        let snapshot = gate.snapshot();
        let may_step = snapshot.limits.are_open_to(self.fingerprint, epoch, now);
        let is_due = has_news
            || snapshot.limits.policy != self.fingerprint
            || now.saturating_sub(self.reported_at) >= self.guidance.report_interval;
        let report = is_due.then(|| meter.report(now, proxy_delay));
        let setting = report.and_then(|report| self.report(cx, &report, &snapshot, may_step));
        meter.age(now, self.guidance.long_running_after);
        gate.uncounted = meter.uncounted();
        let offer = setting.map(|setting| self.limits(setting, epoch, now));
        gate.renew(cx, membership.me(), offer);
        self.let_through(cx, gate);
        let is_needed =
            gate.is_in_use() || (membership.is_leader() && gate.snapshot().is_occupied());
        let is_calm = self.reason.state() == State::Open && !self.guidance.is_strained;
        let mut due_at = now + QUIET_INTERVAL;
        let snapshot = gate.snapshot();
        let is_quick = snapshot.limits.service_time <= QUICK_SERVICE;
        if is_calm && is_quick && !snapshot.is_occupied() {
            due_at = due_at.max(self.news_at + EMPTY_INTERVAL);
        }
        self.due_at = (is_needed || !is_quiet).then_some(due_at);
    }

    fn report(
        &mut self,
        cx: &mut Context,
        report: &Report,
        snapshot: &Snapshot,
        may_step: bool,
    ) -> Option<Setting> {
        self.reported_at = cx.now;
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
        let stepped = store::update(cx.store, &self.key, |bytes| {
            let mut controller = Controller::from_bytes(bytes);
            let before = controller.reason();
            controller.absorb(policy, parameters, report);
            let setting = may_step.then(|| controller.step(policy, parameters, moment));
            let change = Some(controller.reason()).filter(|now| now.state() != before.state());
            let news = (
                controller.health(moment.now),
                controller.reason_under(policy, snapshot.in_flight),
                controller.load_percent(moment.now),
                controller.guidance(policy, parameters),
            );
            (
                Some(controller.as_bytes().to_vec()),
                (setting, change, news),
            )
        });
        let (setting, change, news) = stepped.ok()?;
        (self.health, self.reason, self.load_percent, self.guidance) = news;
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
    fn let_through(&self, cx: &mut Context, gate: &mut Gate) {
        let (snapshot, treatments, now) = (gate.snapshot(), &self.guidance.treatments, cx.now);
        gate.let_through(cx, |waiter| {
            let waited = now.saturating_sub(waiter.since);
            // A client that names its deadline keeps two thirds of the time for the service.
            let is_urgent = waiter
                .deadline
                .is_some_and(|at| 2 * waited >= at.saturating_sub(now));
            let waited = if is_urgent { Micros::MAX } else { waited };
            treatments
                .of(Label::new(waiter.flow.endpoint, waiter.flow.caller))
                .passes(waited, snapshot.is_behind(waiter.class))
        });
    }

    fn limits(&self, setting: Setting, epoch: u64, now: Micros) -> Limits {
        let queue = &self.policy.queue;
        // The policy's bounds are on waits that end in a refusal. A test has its own.
        let may_refuse = setting.may_refuse;
        let size = queue.size.filter(|_| may_refuse);
        let timeout = |class| {
            let usual = match class {
                Class::Critical => setting.critical_timeout,
                _ => setting.queue_timeout,
            };
            PerClass(queue.timeouts)[class]
                .filter(|_| may_refuse)
                .unwrap_or(usual)
        };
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
            timeouts: PerClass(Class::ALL.map(timeout)),
            service_time: setting.service_time,
            standing_after: match queue.order {
                Order::Adaptive => setting.standing_after,
                Order::Fifo => Micros::MAX,
            },
            is_overloaded: setting.overloaded.into(),
        }
    }
}
