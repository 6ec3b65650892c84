//! Turns what a pool's requests experience into its limit and its queue's defaults.
//!
//! Each worker keeps a [`Meter`]. On its tick it folds the meter's [`Report`] into the pool's
//! shared [`Controller`] and steps it, which gives the [`Setting`] that the gate enforces.

mod aimd;
mod health;
mod meter;
mod setting;

use bytemuck::{Pod, Zeroable};

use crate::policy::Limit;
use crate::time::Micros;
use aimd::Aimd;
pub use health::Health;
use health::Recent;
pub use meter::{Ending, Meter, Report, Stamp};
pub use setting::Setting;

/// The gate's counts for the whole proxy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Occupancy {
    /// May lag by a tick while the pool is far from its limit.
    pub in_flight: u32,
    pub waiting: u32,
    pub oldest_wait: Micros,
}

/// A pool's shared record. All zeroes is a new one.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Controller {
    recent: Recent,
    aimd: Aimd,
}

impl Controller {
    pub fn absorb(&mut self, report: &Report) {
        self.recent.absorb(report);
        self.aimd.absorb(report);
    }

    pub fn step(
        &mut self,
        limit: &Limit,
        now: Micros,
        _wall: Micros,
        occupancy: Occupancy,
    ) -> Setting {
        let limit = match *limit {
            Limit::Aimd {
                min,
                max,
                latency_target,
            } => self.aimd.step(min..=max, latency_target, now, occupancy),
            _ => return Setting::initial(limit),
        };
        Setting::for_limit(limit)
    }

    pub fn health(&self, now: Micros) -> Health {
        self.recent.health(now)
    }
}
