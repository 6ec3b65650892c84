//! The queue's defaults, in units of the service's own pace.
//!
//! A queue is patient while waiting can still end well: in a burst, or while the limit is on its
//! way up. Once the pool is swamped it is brief, so that callers hear of a refusal early.

use bytemuck::{Pod, Zeroable};

use super::{Ending, Sample, Tick};
use crate::time::{MILLISECOND, Micros, SECOND};

const LONGEST_WAIT: Micros = 120 * SECOND;
/// Each waiter is a stream that Envoy keeps in memory.
const MOST_WAITERS: u32 = 10_000;
/// The pace is a mean over about this many requests.
const PACE_SAMPLES: u32 = 64;
/// Stands in for the pace until a request has been served.
const ASSUMED_PACE: Micros = 250 * MILLISECOND;

pub(super) struct Defaults {
    pub size: u32,
    pub timeout: Micros,
    pub standing_after: Micros,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Backlog {
    /// How long a served request holds its slot, in microseconds.
    pace: f32,
    samples: u32,
    /// For how long the limit has been binding without a break.
    stood: Micros,
}

impl Backlog {
    pub fn absorb(&mut self, sample: &Sample) {
        if matches!(sample.ending, Ending::Served | Ending::Rejected) {
            self.samples = self.samples.saturating_add(1).min(PACE_SAMPLES);
            self.pace += (sample.held as f32 - self.pace) / self.samples as f32;
        }
    }

    /// Says whether the queue has stood for longer than a burst lasts.
    pub fn step(&mut self, tick: &Tick) -> bool {
        self.stood = if tick.is_binding {
            self.stood.saturating_add(tick.elapsed.min(SECOND))
        } else {
            0
        };
        self.stood >= self.paces(10, SECOND)
    }

    pub fn patient(&self, limit: u32) -> Defaults {
        Defaults {
            size: MOST_WAITERS.max(limit),
            timeout: self.paces(20, 2 * SECOND),
            standing_after: self.paces(2, 100 * MILLISECOND),
        }
    }

    pub fn brief(&self, limit: u32) -> Defaults {
        let timeout = self.paces(4, 100 * MILLISECOND);
        // More waiters than the service can start within the timeout could only expire.
        let can_start = u64::from(limit).saturating_mul(timeout) / self.paces(1, 1);
        Defaults {
            size: can_start.clamp(32, MOST_WAITERS.into()) as u32,
            timeout,
            standing_after: 0,
        }
    }

    fn paces(&self, count: u64, at_least: Micros) -> Micros {
        let pace = match self.samples {
            0 => ASSUMED_PACE,
            _ => self.pace as Micros,
        };
        pace.saturating_mul(count).min(LONGEST_WAIT).max(at_least)
    }
}
