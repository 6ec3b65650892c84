//! How hard a signal presses on a switch.

use super::overrides::Position;
use crate::control::{Health, Reason};
use crate::policy::{Limit, Pool, Signal, Trigger};
use crate::time::{Micros, SECOND};

/// A pool's load across the whole proxy. At an arrival, the counts include that arrival.
#[derive(Clone, Copy, Debug, Default)]
pub struct Readings {
    pub limit: u32,
    pub queue_size: u32,
    pub in_flight: u32,
    pub queue_depth: u32,
    pub queue_delay: Micros,
    /// The limit is the service's capacity, not a probe on the way up.
    pub overloaded: bool,
    pub health: Health,
}

#[derive(Clone, Copy)]
pub struct PoolView<'a> {
    pub name: &'a str,
    pub policy: &'a Pool,
    pub readings: Readings,
    /// Where an operator has put it.
    pub position: Position,
    /// The controller's, for its limit.
    pub reason: Reason,
    /// The request at hand is for an endpoint that had no part in the pool's overload.
    pub is_unaffected: bool,
}

impl PoolView<'_> {
    /// The policy's, unless an operator has overruled it.
    pub fn limit(&self) -> Limit {
        match self.position {
            Position::Bypass => Limit::None,
            Position::Pinned(limit) => Limit::Fixed(limit),
            _ => self.policy.limit,
        }
    }

    /// Such a pool is `overloaded` only once its service is proven full, never in a burst.
    pub(super) fn has_auto_limit(&self) -> bool {
        matches!(self.limit(), Limit::Auto { .. })
    }
}

impl Readings {
    /// `None` for a figure that rests on too few requests, and for an outside signal.
    pub(super) fn value(&self, signal: &Signal) -> Option<f64> {
        let health = &self.health;
        Some(match signal {
            Signal::QueueDepth => self.queue_depth.into(),
            Signal::QueueDelay => self.queue_delay as f64,
            Signal::InFlight => self.in_flight.into(),
            Signal::LatencyP95 => health.confirmed_latency(health.latency_p95)? as f64,
            Signal::LatencyP99 => health.confirmed_latency(health.latency_p99)? as f64,
            Signal::ShedRatio => health.confirmed_shed_ratio()?,
            Signal::ErrorRatio => health.confirmed_error_ratio()?,
            Signal::Outside(_) => return None,
        })
    }

    /// How long pressure must last before it is more than a burst. A slow service takes several of
    /// its own latencies to work one off.
    pub(super) fn burst_length(&self) -> Micros {
        let latencies = self.health.latency_p95.saturating_mul(4);
        latencies.clamp(2 * SECOND, 30 * SECOND)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pressure {
    /// At `enter` or past it.
    High,
    Between,
    /// At `exit` or past it, or unknown.
    Low,
}

/// The share of refusals at which a full pool is under pressure, however short its queue.
const HEAVY_SHEDDING: f64 = 0.1;

impl Pressure {
    pub fn on(trigger: &Trigger, value: Option<f64>) -> Self {
        let Some(value) = value else {
            return Self::Low;
        };
        let sign = if trigger.enter < trigger.exit {
            -1.0
        } else {
            1.0
        };
        if sign * value >= sign * trigger.enter {
            Self::High
        } else if sign * value <= sign * trigger.exit {
            Self::Low
        } else {
            Self::Between
        }
    }

    /// The default brownout's measure, which scales with the limit.
    pub fn relative_to_limit(pool: &PoolView) -> Self {
        let load = &pool.readings;
        if matches!(pool.limit(), Limit::None) {
            return Self::Low;
        }
        let reserve = pool.policy.reserve.of(load.limit);
        let slots = load.limit.saturating_sub(reserve).max(1);
        let full = slots - slots / 20;
        // A short timeout keeps the queue shallow in any overload.
        let is_full = load.in_flight >= full || pool.has_auto_limit();
        let shedding = is_full && load.health.confirmed_shed_ratio() >= Some(HEAVY_SHEDDING);
        let (high, low) = if load.queue_size == 0 {
            (
                load.in_flight >= full || shedding,
                load.in_flight <= slots - slots / 10,
            )
        } else {
            // Chance alone queues about the square root of the limit at a healthy service.
            let deep = (slots / 4 + 2 * slots.isqrt()).min(load.queue_size - load.queue_size / 4);
            (
                load.queue_depth >= deep || shedding,
                load.queue_depth <= deep / 2,
            )
        };
        match (high && load.overloaded, low) {
            (true, _) => Self::High,
            (false, true) => Self::Low,
            (false, false) => Self::Between,
        }
    }
}

/// The lowest threshold on each of a pool's signals, so that a calm arrival costs the same whatever
/// the number of triggers. Only outside signals are watched as they fall.
#[derive(Default)]
pub(super) struct Thresholds(Vec<(Signal, f64)>);

impl Thresholds {
    pub fn add(&mut self, trigger: &Trigger) {
        match self.0.iter_mut().find(|known| known.0 == trigger.signal) {
            Some((_, level)) => *level = level.min(trigger.enter),
            None if matches!(trigger.signal, Signal::Outside(_)) => {}
            None => self.0.push((trigger.signal, trigger.enter)),
        }
    }

    pub fn reached_by(&self, readings: &Readings) -> bool {
        let mut levels = self.0.iter();
        levels.any(|(signal, level)| readings.value(signal) >= Some(*level))
    }
}
