//! Turns what a pool's requests experience into its limit and its queue's defaults.
//!
//! Each worker keeps a [`Meter`]. On its tick it folds the meter's [`Report`] into the pool's
//! shared [`Controller`] and steps it, which gives the [`Setting`] that the gate enforces.

mod aimd;
mod auto;
mod health;
mod load;
mod long_running;
mod meter;
mod patience;
mod queue;
mod reason;
pub mod streams;
#[cfg(test)]
mod tests;
mod treatment;

use bytemuck::{Pod, Zeroable};

use crate::policy::{Limit, Mode, Parameters, Pool};
use crate::time::{MILLISECOND, Micros, SECOND, as_seconds};
use aimd::Aimd;
use auto::Auto;
pub use health::Health;
use health::Recent;
use load::{Capacity, Load};
pub use meter::{Ending, Label, Meter, Report, Stamp};
use meter::{Sample, Start};
use queue::Backlog;
pub use reason::{Measurement, Reason, State};
pub use streams::Streams;
pub use treatment::{Treatment, Treatments};

/// A pool that has not been stepped for this long has no requests.
pub(super) const IDLE_AFTER: Micros = 2 * SECOND;
/// A worker with nothing to report steps the controller this often in a service time, and at least this often.
const IDLE_REPORTS: (u64, Micros) = (4, 200 * MILLISECOND);

/// The gate's counts for the whole proxy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Occupancy {
    /// May lag by a tick while the pool is far from its limit.
    pub in_flight: u32,
    /// The part of that which does not count in the limit.
    pub uncounted: u32,
    pub waiting: u32,
    pub longest_wait: Micros,
}

#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub now: Micros,
    pub wall: Micros,
    pub occupancy: Occupancy,
}

/// What the gate enforces. The queue's figures apply where the policy gives none.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Setting {
    pub limit: u32,
    /// Its [`Reason::state`] is the pool's.
    pub reason: Reason,
    /// Not even a request that the limit is not meant for passes this.
    pub max: u32,
    pub may_refuse: bool,
    pub queue_size: u32,
    pub queue_timeout: Micros,
    pub critical_timeout: Micros,
    /// The mean time for which a request holds a slot.
    pub service_time: Micros,
    /// A queue that has not been empty for this long is a standing one.
    pub standing_after: Micros,
    /// The limit is the service's capacity, and more arrives than it can do.
    pub overloaded: bool,
}

/// What each worker needs to know of the controller. The default limits and counts every request.
#[derive(Clone, Copy, Debug)]
pub struct Guidance {
    pub treatments: Treatments,
    /// Whether the pool is not calm, so that callers and traces matter.
    pub is_strained: bool,
    /// In `observe` mode, by class from the highest: the share that `auto` would shed.
    pub excess: [f32; 4],
    pub long_running_after: Micros,
    /// How long a worker with nothing to report may leave the controller alone.
    pub report_interval: Micros,
}

impl Default for Guidance {
    fn default() -> Self {
        Self {
            treatments: Treatments::default(),
            is_strained: false,
            excess: [0.0; 4],
            long_running_after: Micros::MAX,
            report_interval: 0,
        }
    }
}

/// A pool's shared record. All zeroes is a new one.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Controller {
    recent: Recent,
    backlog: Backlog,
    aimd: Aimd,
    load: Load,
    stepped_at: Micros,
    /// Of the last worker that reported.
    proxy_delay: Micros,
    /// The limit of the last step.
    limit: u32,
    /// Since the last step: requests that came, that went on to the service, and that were shed or left.
    /// Exempt ones are left out.
    arrived: u32,
    forwarded: u32,
    shed: u32,
    /// Last, since its end may be left out.
    auto: Auto,
}

/// What a controller is told at each step.
#[derive(Clone, Copy, Debug)]
struct Tick<'a> {
    parameters: &'a Parameters,
    now: Micros,
    wall: Micros,
    /// Since the last step, as are `arrived` and `forwarded`.
    elapsed: Micros,
    arrived: u32,
    forwarded: u32,
    /// Whether any request was refused or left the queue.
    has_lost: bool,
    /// Those that count in the limit.
    in_flight: u32,
    /// The others, such as those that newer requests have long overtaken.
    uncounted: u32,
    waiting: u32,
    longest_wait: Micros,
    proxy_delay: Micros,
    /// Whether the limit is keeping requests from the service, or would if it were enforced.
    is_binding: bool,
}

impl Tick<'_> {
    /// How many would be in flight with no limit.
    fn demand(&self) -> u32 {
        self.in_flight.saturating_add(self.waiting)
    }

    fn seconds_since(&self, instant: Micros) -> f64 {
        as_seconds(self.now.saturating_sub(instant))
    }
}

/// The range that a policy allows an adaptive limit.
#[derive(Clone, Copy, Debug)]
struct Bounds {
    min: u32,
    max: u32,
}

impl Bounds {
    fn confine(self, limit: f64) -> f64 {
        limit.min(self.max.into()).max(self.min.into())
    }
}

impl Controller {
    /// What is missing at the end is zero.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let mut controller = Self::zeroed();
        if let Some(start) = bytemuck::bytes_of_mut(&mut controller).get_mut(..bytes.len()) {
            start.copy_from_slice(bytes);
        }
        controller
    }

    /// A calm pool has under a quarter of the bytes.
    pub fn as_bytes(&self) -> &[u8] {
        let used = size_of::<Self>() - self.auto.unused_bytes();
        bytemuck::bytes_of(self).get(..used).unwrap_or_default()
    }

    pub fn absorb(&mut self, pool: &Pool, parameters: &Parameters, report: &Report) {
        let counted = |count: u32| count.saturating_sub(report.uncounted);
        self.arrived = self.arrived.saturating_add(counted(report.arrived));
        self.forwarded = self.forwarded.saturating_add(counted(report.forwarded));
        self.shed = self
            .shed
            .saturating_add(report.shed)
            .saturating_add(report.abandoned.len() as u32);
        self.proxy_delay = report.proxy_delay;
        self.recent.absorb(report);
        if matches!(pool.limit, Limit::Auto { .. }) {
            self.auto
                .absorb(parameters, report, pool.mode == Mode::Observe);
        }
        if report.shed > 0 {
            self.backlog.note_shed(report.at);
        }
        for &waited in &report.abandoned {
            self.backlog.note_abandoned(waited);
        }
        for sample in report.telling_samples().filter(|it| !it.start.is_uncounted) {
            self.backlog.absorb(sample);
            self.aimd.absorb(sample);
        }
    }

    pub fn step(&mut self, pool: &Pool, parameters: &Parameters, moment: Moment) -> Setting {
        let tick = self.tick(parameters, moment);
        // A controller that is not in use is kept new, for a later policy that picks it.
        if !matches!(pool.limit, Limit::Auto { .. }) {
            self.auto = Auto::zeroed();
        }
        if !matches!(pool.limit, Limit::Aimd { .. }) {
            self.aimd = Aimd::zeroed();
        }
        let (limit, max) = match pool.limit {
            Limit::Auto { min, max } => {
                let limit = match pool.mode {
                    Mode::Enforce => self.auto.step(Bounds { min, max }, &tick),
                    Mode::Observe => self.auto.observe(Bounds { min, max }, &tick),
                };
                (limit, self.auto.ceiling(Bounds { min, max }))
            }
            Limit::Aimd {
                min,
                max,
                latency_target,
            } => {
                let limit = self.aimd.step(Bounds { min, max }, latency_target, &tick);
                (limit, limit)
            }
            Limit::Fixed(limit) => (limit, limit),
            Limit::None => (u32::MAX, u32::MAX),
        };
        self.limit = limit;
        let reason = self.reason_under(pool, moment.occupancy.in_flight);
        let capacity = match reason {
            Reason::Unlimited => Capacity::Unlimited,
            // At `max` the limit is a policy's too.
            Reason::SetByPolicy => Capacity::Slots(max),
            Reason::OverTarget => Capacity::Slots(limit),
            _ => self.auto.capacity(),
        };
        self.load.step(&tick, capacity, self.backlog.service_time());
        self.backlog.step(&tick, limit, max, reason)
    }

    /// For the limit of the last step.
    pub fn reason_under(&self, pool: &Pool, in_flight: u32) -> Reason {
        match pool.limit {
            Limit::Auto { max, .. } => {
                let (reason, is_at_max) = (self.auto.reason(), self.limit.max(in_flight) >= max);
                match is_at_max && !reason.state().is_proven() {
                    true => Reason::SetByPolicy,
                    false => reason,
                }
            }
            Limit::Aimd { .. } => self.aimd.reason(),
            Limit::Fixed(_) => Reason::SetByPolicy,
            Limit::None => Reason::Unlimited,
        }
    }

    /// `auto`'s own, whatever its bounds are.
    pub fn reason(&self) -> Reason {
        self.auto.reason()
    }

    pub fn guidance(&self, pool: &Pool, parameters: &Parameters) -> Guidance {
        let (in_a_service_time, longest) = IDLE_REPORTS;
        let guidance = match pool.limit {
            Limit::Auto { .. } => self.auto.guidance(parameters),
            _ => Guidance::default(),
        };
        Guidance {
            report_interval: (self.backlog.service_time() / in_a_service_time).min(longest),
            ..guidance
        }
    }

    /// Demand over capacity, shed requests included; 0 while the capacity is unknown.
    pub fn load_percent(&self, now: Micros) -> u64 {
        self.load.percent(now)
    }

    pub fn health(&self, now: Micros) -> Health {
        self.recent.health(now)
    }

    fn tick<'a>(&mut self, parameters: &'a Parameters, moment: Moment) -> Tick<'a> {
        let Moment {
            now,
            wall,
            occupancy,
        } = moment;
        let in_flight = occupancy.in_flight.saturating_sub(occupancy.uncounted);
        let has_shed = std::mem::take(&mut self.shed) > 0;
        // With most slots free it is `per_caller` that refuses, or a burst that is already over.
        let is_crowded = in_flight >= self.limit / 2;
        // An observed pool goes past its limit where an enforced one would queue.
        let is_past_limit = in_flight > self.limit && self.limit > 0;
        let elapsed = now.saturating_sub(self.stepped_at);
        self.stepped_at = self.stepped_at.max(now);
        Tick {
            parameters,
            now: self.stepped_at,
            wall,
            elapsed,
            arrived: std::mem::take(&mut self.arrived),
            forwarded: std::mem::take(&mut self.forwarded),
            has_lost: has_shed,
            in_flight,
            uncounted: occupancy.uncounted,
            waiting: occupancy.waiting,
            longest_wait: occupancy.longest_wait,
            proxy_delay: self.proxy_delay,
            is_binding: occupancy.waiting > 0 || (has_shed && is_crowded) || is_past_limit,
        }
    }
}
