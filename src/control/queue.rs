//! The queue's defaults, in units of the service's own pace.
//!
//! A queue is patient while waiting can still end well: in a burst, or while the limit is on its
//! way up. Once the pool is swamped it is brief, so that callers hear of a refusal early.
//! Either way it refuses before clients have been seen to give up: one that left gets no
//! `Retry-After`.

use bytemuck::{Pod, Zeroable};

use super::{Ending, Sample, Tick};
use crate::time::{MILLISECOND, Micros, SECOND};

/// Under Envoy's idle timeout of five minutes, so that a waiter still gets its refusal.
pub(super) const LONGEST_WAIT: Micros = 240 * SECOND;
/// Each waiter is a stream that Envoy keeps in memory.
const MOST_WAITERS: u32 = 10_000;
/// The pace is a mean over about this many requests.
const PACE_SAMPLES: u32 = 32;
/// Stands in for the pace until a request has been served.
const ASSUMED_PACE: Micros = 250 * MILLISECOND;

/// With fewer waiters than this for each slot, oldest first serves all within as many paces.
const SHORT_QUEUE: u32 = 8;

/// So many waiters must have left before their patience counts.
const LEAVERS: u64 = 8;
/// Once this many have left, the oldest of the rest may be about to, and would only waste a slot.
const FIRST_LEAVERS: u64 = 2;
/// One that left sooner changed its mind, and says nothing about the others' deadline.
const LEAST_PATIENCE: Micros = 400 * MILLISECOND;
/// Their patience is kept through a break this long, since the refused come back as a new queue.
const PATIENCE_MEMORY: Micros = 5 * SECOND;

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
    /// About the longest that one of the last few hundred held it.
    slowest: Micros,
    /// For how long the limit has been binding without a break.
    stood: Micros,
    /// The clients that left in that time, in the queue or soon after it.
    all_leavers: u64,
    /// The patient clients that have left of late, and the sum of their waits.
    leavers: u64,
    leavers_waited: Micros,
    /// When the limit was last binding.
    bound_at: Micros,
}

impl Backlog {
    pub fn absorb(&mut self, sample: &Sample) {
        if sample.ending == Ending::Abandoned && sample.waited > sample.held / 2 {
            self.note_leaver(sample.waited.saturating_add(sample.held));
        }
        if matches!(sample.ending, Ending::Served | Ending::Rejected) {
            self.slowest = (self.slowest - self.slowest / 256).max(sample.held);
            self.samples = self.samples.saturating_add(1).min(PACE_SAMPLES);
            self.pace += (sample.held as f32 - self.pace) / self.samples as f32;
        }
    }

    pub fn note_leaver(&mut self, waited: Micros) {
        self.all_leavers = self.all_leavers.saturating_add(1);
        if waited >= LEAST_PATIENCE {
            self.leavers = self.leavers.saturating_add(1);
            self.leavers_waited = self.leavers_waited.saturating_add(waited);
        }
    }

    /// Says whether the queue has stood for longer than a burst lasts.
    pub fn step(&mut self, tick: &Tick) -> bool {
        if tick.now.saturating_sub(self.bound_at) > PATIENCE_MEMORY {
            (self.leavers, self.leavers_waited) = (0, 0);
        }
        if tick.is_binding {
            self.stood = self.stood.saturating_add(tick.elapsed.min(SECOND));
            self.bound_at = tick.now;
        } else {
            (self.stood, self.all_leavers) = (0, 0);
        }
        self.stood >= self.paces(10, SECOND)
    }

    /// For a limit that is still on its way up. A cut or a climb takes as long as the slowest
    /// requests do, and newest first would starve waiters that there will be room for.
    pub fn hopeful(&self, limit: u32, waiting: u32) -> Defaults {
        let patient = self.patient(limit);
        let longest = self
            .slowest
            .saturating_mul(8)
            .clamp(self.paces(40, 0), LONGEST_WAIT);
        let standing_after = if self.all_leavers >= FIRST_LEAVERS {
            0
        } else if waiting / SHORT_QUEUE < limit {
            Micros::MAX
        } else {
            self.paces(5, 500 * MILLISECOND)
        };
        Defaults {
            timeout: patient.timeout.max(longest.min(self.patience())),
            standing_after,
            ..patient
        }
    }

    pub fn patient(&self, limit: u32) -> Defaults {
        Defaults {
            size: MOST_WAITERS.max(limit),
            timeout: self.paces(20, 2 * SECOND).min(self.patience()),
            standing_after: self.paces(2, 100 * MILLISECOND),
        }
    }

    pub fn brief(&self, limit: u32) -> Defaults {
        // Slow requests can hold all of a few slots, and then even the first waiter needs longer.
        let next_slot = self.slowest.saturating_mul(4) / u64::from(limit.max(1));
        let timeout = self.paces(4, next_slot.max(100 * MILLISECOND));
        let timeout = timeout.min(self.patient(limit).timeout);
        // More waiters than the service can start within the timeout could only expire.
        let can_start = u64::from(limit).saturating_mul(timeout) / self.paces(1, 1);
        Defaults {
            size: can_start.clamp(32, MOST_WAITERS.into()) as u32,
            timeout,
            standing_after: 0,
        }
    }

    /// Three quarters of the wait after which clients leave, so that a refusal still reaches them.
    fn patience(&self) -> Micros {
        match self.leavers {
            ..LEAVERS => Micros::MAX,
            leavers => (self.leavers_waited / leavers).max(LEAST_PATIENCE) / 4 * 3,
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
