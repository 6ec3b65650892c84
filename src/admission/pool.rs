//! One worker's handle on a pool: its gate, and the loop that sets the gate's terms.

use super::response::StatusSampler;
use crate::control::{Controller, Grace, Health, Meter, Occupancy, Setting};
use crate::degrade::{self, PoolView, Readings};
use crate::gate::{Gate, PerClass, Terms};
use crate::policy::{self, Mode, Order, Policy};
use crate::store::{self, Member, Namespace, Roster};
use crate::telemetry::SeriesId;
use crate::time::{MILLISECOND, Micros, SECOND};
use crate::{Topic, Turn};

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
    health: Health,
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
            Mode::Enforce => "controller.6",
            Mode::Observe => "observer.6",
        };
        Self {
            gate: Gate::new(namespace.key("gate.1", &name), Topic::Pool(index), me),
            statuses: StatusSampler::default(),
            grace: Grace::default(),
            served: PerClass([None; _]),
            latency: None,
            meter: Meter::default(),
            controller_key: namespace.key(controller, &name),
            fingerprint: whole.fingerprint,
            lowest_in_flight_trigger: degrade::lowest_in_flight_trigger(whole, &policy),
            health: Health::default(),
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

    pub fn record_latency(&mut self, turn: &mut Turn, latency: Micros) {
        let labels = [("pool", self.name.as_str())];
        let find = || turn.stats.histogram("spillway_latency_ms", &labels);
        let series = *self.latency.get_or_insert_with(find);
        turn.stats.record(series, latency / MILLISECOND);
    }

    pub fn view(&self) -> PoolView<'_> {
        let sight = self.gate.sight();
        let readings = Readings {
            limit: sight.terms.limit,
            queue_size: sight.terms.queue_size,
            in_flight: sight.in_flight,
            queue_depth: sight.queue_depth,
            queue_delay: sight.queue_delay,
            overloaded: sight.terms.is_overloaded != 0,
            health: self.health,
        };
        PoolView {
            name: &self.name,
            policy: &self.policy,
            readings,
        }
    }

    /// Brings [`Self::view`] up to date, for a worker that may have no part in the pool.
    pub fn look(&mut self, turn: &mut Turn) {
        self.gate.look(turn);
        let (bytes, _) = turn.store.read(&self.controller_key).unwrap_or_default();
        self.health = Controller::from_bytes(&bytes).health(turn.now);
        self.publish(turn);
    }

    /// Counts what is in flight afresh, if one more could set off a trigger.
    pub fn look_if_watched(&mut self, turn: &Turn) -> bool {
        let is_watched = self.lowest_in_flight_trigger.is_some() && !self.gate.has_spare(turn.now);
        if is_watched {
            self.gate.look(turn);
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
        let sight = self.gate.sight();
        sight.in_flight > 0 || sight.queue_depth > 0
    }

    pub fn is_due(&self, now: Micros) -> bool {
        self.is_busy()
            || self
                .steered_at
                .is_some_and(|at| now.saturating_sub(at) >= QUIET_INTERVAL)
    }

    /// Reports to the shared controller, and passes its setting on to the gate.
    pub fn steer(&mut self, turn: &mut Turn, roster: &Roster) {
        let now = turn.now;
        if std::mem::take(&mut self.has_news) || self.is_asleep() {
            self.news_at = now;
        }
        let is_quiet = now.saturating_sub(self.news_at) >= SLEEP_AFTER;
        if is_quiet {
            self.gate.rest();
        }
        self.gate.look(turn);
        let mandate = roster.mandate();
        let may_step = self
            .gate
            .sight()
            .terms
            .are_open_to(self.fingerprint, mandate, now);
        let setting = self.report(turn, may_step);
        let offer = setting.map(|setting| self.terms(setting, mandate, now));
        self.gate.renew(turn, roster.me(), offer);
        let is_needed = self.gate.is_in_use() || (roster.is_leader() && self.is_occupied());
        self.steered_at = (is_needed || !is_quiet).then_some(now);
        self.publish(turn);
    }

    fn report(&mut self, turn: &Turn, may_step: bool) -> Option<Setting> {
        let report = self.meter.report(turn.now);
        let sight = self.gate.sight();
        let occupancy = Occupancy {
            in_flight: sight.in_flight,
            waiting: sight.queue_depth,
        };
        let stepped = store::update(turn.store, &self.controller_key, |bytes| {
            let mut controller = Controller::from_bytes(bytes);
            controller.absorb(&report);
            let setting = may_step
                .then(|| controller.step(&self.policy.limit, turn.now, turn.wall, occupancy));
            (
                Some(controller.as_bytes().to_vec()),
                (setting, controller.health(turn.now)),
            )
        });
        let (setting, health) = stepped.ok()?;
        self.health = health;
        setting
    }

    fn terms(&self, setting: Setting, mandate: u64, now: Micros) -> Terms {
        let queue = &self.policy.queue;
        let ordinary_limit = setting
            .limit
            .saturating_sub(self.policy.reserve.of(setting.limit));
        Terms {
            policy: self.fingerprint,
            mandate,
            set_at: now,
            limit: setting.limit,
            ordinary_limit,
            exact_by: ordinary_limit.min(self.lowest_in_flight_trigger.unwrap_or(u32::MAX)),
            queue_size: queue.size.unwrap_or(setting.queue_size),
            queue_bytes: queue.max_bytes,
            queue_timeout: queue.timeout.unwrap_or(setting.queue_timeout),
            standing_after: match queue.order {
                Order::Adaptive => setting.standing_after,
                Order::Fifo => Micros::MAX,
            },
            is_overloaded: setting.overloaded.into(),
        }
    }

    fn publish(&self, turn: &mut Turn) {
        let sight = self.gate.sight();
        let labels = &[("pool", self.name.as_str())];
        // No limit reads as 0, since an earlier policy's figure cannot be deleted.
        let limit = Some(sight.terms.limit).filter(|&limit| limit < u32::MAX);
        turn.stats
            .gauge("spillway_limit", labels, limit.map_or(0, u64::from));
        turn.stats
            .gauge("spillway_in_flight", labels, sight.in_flight.into());
        turn.stats
            .gauge("spillway_queue_depth", labels, sight.queue_depth.into());
    }
}
