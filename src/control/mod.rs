//! Turns what a pool's requests experience into its limit and its queue's defaults.
//!
//! Each worker keeps a [`Meter`]. On its tick it folds the meter's [`Report`] into the pool's
//! shared [`Controller`] and steps it, which gives the [`Setting`] that the gate enforces.

mod aimd;
mod auto;
mod grace;
mod health;
mod meter;
mod queue;
#[cfg(test)]
mod tests;

use bytemuck::{Pod, Zeroable};

use crate::policy::Limit;
use crate::time::Micros;
use aimd::Aimd;
use auto::Auto;
pub use grace::Grace;
pub use health::Health;
use health::Recent;
use meter::Sample;
pub use meter::{Ending, Meter, Report, Stamp};
use queue::Backlog;

/// The gate's counts for the whole proxy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Occupancy {
    /// May lag by a tick while the pool is far from its limit.
    pub in_flight: u32,
    pub waiting: u32,
}

/// What the gate enforces. The queue's figures apply where the policy gives none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Setting {
    pub limit: u32,
    pub queue_size: u32,
    pub queue_timeout: Micros,
    /// A queue that has not been empty for this long is served newest first.
    pub standing_after: Micros,
    /// The limit is the service's capacity, and not a step on the way up.
    pub overloaded: bool,
}

/// A pool's shared record. All zeroes is a new one.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Controller {
    recent: Recent,
    backlog: Backlog,
    aimd: Aimd,
    stepped_at: Micros,
    /// The limit of the last step.
    limit: u32,
    /// Requests that came, and that were shed, since the last step.
    arrived: u32,
    shed: u64,
    /// Last, since its end may be left out.
    auto: Auto,
}

/// What a controller is told at each step.
#[derive(Clone, Copy, Debug)]
struct Tick {
    now: Micros,
    wall: Micros,
    /// Since the last step, as is `arrived`.
    elapsed: Micros,
    arrived: u32,
    in_flight: u32,
    /// Whether the limit is keeping requests from the service.
    is_binding: bool,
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

    /// A pool in which nothing waits has an eighth of the bytes.
    pub fn as_bytes(&self) -> &[u8] {
        let used = size_of::<Self>() - self.auto.unused_bytes();
        bytemuck::bytes_of(self).get(..used).unwrap_or_default()
    }

    pub fn absorb(&mut self, report: &Report) {
        self.arrived = self.arrived.saturating_add(report.arrived);
        self.shed = self.shed.saturating_add(report.shed.into());
        self.recent.absorb(report);
        self.auto.absorb(report);
        for &waited in &report.leavers {
            self.backlog.note_leaver(waited);
        }
        for sample in report.telling_samples() {
            self.backlog.absorb(sample);
            self.aimd.absorb(sample);
        }
    }

    pub fn step(
        &mut self,
        limit: &Limit,
        now: Micros,
        wall: Micros,
        occupancy: Occupancy,
    ) -> Setting {
        let tick = self.tick(now, wall, occupancy);
        let is_capacity;
        // A controller that is not in use is kept new, for a later policy that picks it.
        if !matches!(limit, Limit::Auto { .. }) {
            self.auto = Auto::zeroed();
        }
        if !matches!(limit, Limit::Aimd { .. }) {
            self.aimd = Aimd::zeroed();
        }
        let (aimd, auto) = (&mut self.aimd, &mut self.auto);
        (self.limit, is_capacity) = match *limit {
            Limit::Auto { min, max } => {
                (auto.step(Bounds { min, max }, &tick), auto.is_at_capacity())
            }
            Limit::Aimd {
                min,
                max,
                latency_target,
            } => {
                let limit = aimd.step(Bounds { min, max }, latency_target, &tick);
                (limit, aimd.is_at_capacity())
            }
            Limit::Fixed(limit) => (limit, true),
            Limit::None => (u32::MAX, false),
        };
        let is_swamped = self.backlog.step(&tick) && is_capacity;
        let overloaded = match limit {
            // A limit that was found by measuring must also have proved too small for a while.
            Limit::Auto { .. } => is_swamped,
            _ => is_capacity,
        };
        let queue = match (is_capacity, is_swamped) {
            (false, _) => self.backlog.hopeful(self.limit, occupancy.waiting),
            (true, false) => self.backlog.patient(self.limit),
            (true, true) => self.backlog.brief(self.limit),
        };
        Setting {
            limit: self.limit,
            queue_size: queue.size,
            queue_timeout: queue.timeout,
            standing_after: queue.standing_after,
            overloaded,
        }
    }

    pub fn health(&self, now: Micros) -> Health {
        self.recent.health(now)
    }

    fn tick(&mut self, now: Micros, wall: Micros, occupancy: Occupancy) -> Tick {
        let has_shed = std::mem::take(&mut self.shed) > 0;
        // With most slots free it is `per_caller` that refuses, or a burst that is already over.
        let is_crowded = occupancy.in_flight >= self.limit / 2;
        // An observed pool goes past its limit where an enforced one would queue.
        let is_past_limit = occupancy.in_flight > self.limit && self.limit > 0;
        let elapsed = now.saturating_sub(self.stepped_at);
        self.stepped_at = self.stepped_at.max(now);
        Tick {
            now: self.stepped_at,
            wall,
            elapsed,
            arrived: std::mem::take(&mut self.arrived),
            in_flight: occupancy.in_flight,
            is_binding: occupancy.waiting > 0 || (has_shed && is_crowded) || is_past_limit,
        }
    }
}
