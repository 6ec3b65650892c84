//! A pool's demand over its capacity, for an autoscaler. Shedding hides that from every other signal.

use bytemuck::{Pod, Zeroable};

use super::{IDLE_AFTER, Tick};
use crate::time::{Micros, as_seconds};

/// The figures are means over so many service times, and at least so many seconds.
const MEMORY: (f64, f64) = (4.0, 2.0);
/// A service that has collapsed serves next to nothing, and no scaler should multiply by that.
const MOST: f64 = 10.0;
/// The factor on the slots of the last overload at which an open pool shows that it has grown.
const OUTGROWN: f64 = 1.1;

/// What is known of the pool's capacity in one step.
#[derive(Clone, Copy)]
pub(super) enum Capacity {
    /// The policy or `aimd` says how many slots it has.
    Slots(u32),
    /// It does all that it can, with this mean number in flight beside those that count.
    Reached {
        beside: f64,
    },
    /// Requests a second.
    Throughput(f64),
    /// It has room, which is at most what it had when it was last full.
    NotReached,
    Unlimited,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Load {
    /// A second: the requests that came, and those that went on.
    arriving: f64,
    forwarding: f64,
    in_flight: f64,
    /// In flight when it was last full; 0 if that is unknown.
    slots: f64,
    ratio: f64,
    at: Micros,
}

impl Load {
    pub fn step(&mut self, tick: &Tick, capacity: Capacity, service_time: Micros) {
        let (seconds, service_time) = (as_seconds(tick.elapsed), as_seconds(service_time));
        let memory = (MEMORY.0 * service_time).max(MEMORY.1);
        let kept = (-seconds / memory).exp();
        self.arriving = self.arriving * kept + f64::from(tick.arrived) / memory;
        self.forwarding = self.forwarding * kept + f64::from(tick.forwarded) / memory;
        self.in_flight += (1.0 - kept) * (f64::from(tick.in_flight) - self.in_flight);
        // By Little's law, the slots that the arrivals would hold.
        let needed = self.arriving * service_time;
        self.ratio = match capacity {
            Capacity::Slots(slots) => needed / f64::from(slots),
            Capacity::Reached { beside } => {
                // A proof outlasts its overload, and then binds only for moments.
                if tick.is_binding {
                    let weight = if self.slots > 0.0 { 1.0 - kept } else { 1.0 };
                    self.slots += weight * (f64::from(tick.in_flight) - self.slots);
                    self.slots *= f64::from(beside == 0.0);
                }
                (beside + needed) / (beside + self.forwarding * service_time)
            }
            Capacity::Throughput(most) => self.arriving / most,
            Capacity::NotReached if self.in_flight < OUTGROWN * self.slots => needed / self.slots,
            Capacity::NotReached | Capacity::Unlimited => {
                self.slots = 0.0;
                0.0
            }
        };
        self.at = tick.now;
    }

    /// 0 while the capacity is unknown.
    pub fn percent(&self, now: Micros) -> u64 {
        let is_known = now.saturating_sub(self.at) < IDLE_AFTER && !self.ratio.is_nan();
        u64::from(is_known) * (100.0 * self.ratio.min(MOST)).round() as u64
    }
}
