//! The queue's defaults, in units of the mean service time.
//!
//! Waits are long while they can still end well: in a burst, or while the limit is on its way up.
//! In a standing queue they are short, so that callers hear of a refusal early.
//! Either way it refuses before clients have been seen to give up: one that left gets no
//! `Retry-After`.

use bytemuck::{Pod, Zeroable};

use super::patience::Patience;
use super::{Ending, Reason, Sample, Setting, State, Tick};
use crate::time::{MILLISECOND, Micros, SECOND};

/// Under Envoy's idle timeout of five minutes, so that a waiter still gets its refusal.
const LONGEST_WAIT: Micros = 240 * SECOND;
/// Each waiter is a stream that Envoy keeps in memory.
const MOST_WAITERS: u32 = 10_000;
/// The service time is a mean over about this many requests.
const MEAN_SAMPLES: u32 = 32;
/// Stands in for it until a request has been served.
const ASSUMED_SERVICE_TIME: Micros = 250 * MILLISECOND;

/// Outlasts a full garbage collection, or a few dear requests that hold every slot.
const CRITICAL_WAIT: Micros = 10 * SECOND;
/// Slot time is charged on the tick, so it cannot be told apart over less than a few.
const LEAST_SERVICE_TIME: Micros = 30 * MILLISECOND;

/// A refusal wastes a task's earlier calls, so in a standing queue traced requests wait longer.
const TASK_SERVICE_TIMES: u64 = 16;

/// With fewer waiters than this for each slot, oldest first serves all within as many service times.
const SHORT_QUEUE: u32 = 8;
/// The queue grows when arrivals outnumber those that go on by one part in so many.
const GROWTH_PARTS: u32 = 50;
/// A batch grows it in one window, or in two if it falls between them.
const GROWING_WINDOWS: u32 = 3;

struct Defaults {
    size: u32,
    timeout: Micros,
    standing_after: Micros,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Backlog {
    /// How long a served request holds its slot, in microseconds.
    service_time: f32,
    samples: u32,
    /// The share of recent requests that have a trace.
    traced: f64,
    /// About the longest that one of the last few hundred held it.
    slowest: Micros,
    /// For how long the limit has been binding without a break.
    stood: Micros,
    /// When a request was last refused.
    shed_at: Micros,
    /// 1 if a route timeout has ended a request since the last was served.
    has_timed_out: u64,
    patience: Patience,
    growth: Growth,
}

/// Whether more arrive than go on, in windows that are as long as a burst.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct Growth {
    since: Micros,
    arrived: u32,
    forwarded: u32,
    /// In a row, in which they did.
    windows: u32,
    /// 1 from when waiting no longer ends well, for as long as they do.
    is_standing: u32,
}

impl Backlog {
    pub fn absorb(&mut self, sample: &Sample) {
        if sample.ending == Ending::Abandoned && sample.waited > sample.held / 2 {
            self.note_abandoned(sample.waited.saturating_add(sample.held));
        }
        if matches!(sample.ending, Ending::Served | Ending::TimedOut) {
            self.has_timed_out = (sample.ending == Ending::TimedOut).into();
        }
        if matches!(sample.ending, Ending::Served | Ending::Rejected) && !sample.is_long_running {
            self.slowest = (self.slowest - self.slowest / 256).max(sample.held);
            self.traced +=
                (f64::from(sample.start.label.is_traced) - self.traced) / f64::from(MEAN_SAMPLES);
            self.samples = self.samples.saturating_add(1).min(MEAN_SAMPLES);
            self.service_time += (sample.held as f32 - self.service_time) / self.samples as f32;
        }
    }

    pub fn note_shed(&mut self, at: Micros) {
        self.shed_at = self.shed_at.max(at);
    }

    pub fn note_abandoned(&mut self, waited: Micros) {
        self.patience.note_abandoned(waited);
    }

    pub fn step(&mut self, tick: &Tick, limit: u32, max: u32, reason: Reason) -> Setting {
        self.patience.step(tick);
        self.stood =
            u64::from(tick.is_binding) * self.stood.saturating_add(tick.elapsed.min(SECOND));
        let (burst, longest) = (
            self.service_times(10, SECOND),
            self.service_times(25, 5 * SECOND),
        );
        self.growth.step(tick, burst);
        // A policy's own short queue refuses requests before any has waited for long.
        let is_shedding = tick.now.saturating_sub(self.shed_at) < burst;
        let is_hopeless = match self.patience.is_exhausted() {
            true => self.growth.windows > 0,
            false => {
                self.growth.windows >= GROWING_WINDOWS
                    && (is_shedding || tick.longest_wait >= longest)
            }
        };
        let was_standing = self.growth.is_standing != 0 && self.growth.windows > 0;
        let is_standing = reason.state().is_proven() && (is_hopeless || was_standing);
        self.growth.is_standing = is_standing.into();

        let (mut queue, may_refuse, overloaded) = match (reason, reason.state()) {
            (Reason::Ramping | Reason::Unlimited, _) => {
                (self.ramping(limit, tick.waiting), true, false)
            }
            (Reason::SetByPolicy | Reason::OverTarget, _) if self.stood >= burst => {
                (self.standing(limit), true, true)
            }
            (Reason::SetByPolicy | Reason::OverTarget, _) => (self.burst(limit), true, true),
            (_, State::Open | State::Testing) => (self.unbounded(limit, Micros::MAX), false, false),
            // A service that gives no answers may be back at any moment, and brownout cannot help it.
            (_, State::Draining) => (self.draining(limit, longest), true, false),
            (Reason::Saturated { .. }, _) => (self.standing(limit), true, true),
            (_, State::Full) if is_standing => (self.standing(limit), true, true),
            (_, State::Full) => (
                self.unbounded(limit, LONGEST_WAIT.min(self.patience.timeout())),
                true,
                false,
            ),
        };
        // A dear request whose client leaves goes on filling the service, and no count shows it.
        if matches!(reason, Reason::DearFlow | Reason::OthersFollow { .. }) {
            queue.standing_after = 0;
        }
        Setting {
            limit,
            reason,
            max,
            may_refuse,
            queue_size: queue.size,
            queue_timeout: queue.timeout,
            // A pause or a few slow requests ahead of it must not cost a critical request its turn,
            // and other classes' clients say nothing of how long its own will wait.
            critical_timeout: queue.timeout.max(self.service_times(20, CRITICAL_WAIT)),
            service_time: self.service_times(1, LEAST_SERVICE_TIME),
            standing_after: queue.standing_after,
            overloaded,
        }
    }

    /// 0 until a request has been served.
    pub fn service_time(&self) -> Micros {
        self.service_time as Micros
    }

    /// The wait that the service's own queue would have been, until clients begin to leave it.
    fn unbounded(&self, limit: u32, timeout: Micros) -> Defaults {
        Defaults {
            size: MOST_WAITERS.max(limit),
            timeout,
            standing_after: if self.patience.is_wearing() {
                0
            } else {
                Micros::MAX
            },
        }
    }

    /// Only a route timeout shows that clients who stay would have got no answer either.
    fn draining(&self, limit: u32, after_timeouts: Micros) -> Defaults {
        let longest = match self.has_timed_out {
            0 => LONGEST_WAIT,
            _ => after_timeouts,
        };
        self.unbounded(limit, longest.min(self.patience.confirmed_timeout()))
    }

    /// For a limit that is still on its way up. A cut or a climb takes as long as the slowest
    /// requests do, and newest first would starve waiters that there will be room for.
    fn ramping(&self, limit: u32, waiting: u32) -> Defaults {
        let longest = self
            .slowest
            .saturating_mul(8)
            .clamp(self.service_times(40, 0), LONGEST_WAIT);
        let timeout = self
            .burst(limit)
            .timeout
            .max(longest.min(self.patience.timeout()));
        let mut queue = self.unbounded(limit, timeout);
        if waiting / SHORT_QUEUE >= limit {
            queue.standing_after = queue
                .standing_after
                .min(self.service_times(5, 500 * MILLISECOND));
        }
        queue
    }

    fn burst(&self, limit: u32) -> Defaults {
        Defaults {
            size: MOST_WAITERS.max(limit),
            timeout: self
                .service_times(20, 2 * SECOND)
                .min(self.patience.timeout()),
            standing_after: self.service_times(2, 100 * MILLISECOND),
        }
    }

    fn standing(&self, limit: u32) -> Defaults {
        // Slow requests can take all of a few slots together, and then even the first waiter needs longer.
        let next_slot = self.slowest.saturating_mul(4) / u64::from(limit.max(1).isqrt());
        let timeout = self.service_times(
            if self.traced > 0.5 {
                TASK_SERVICE_TIMES
            } else {
                4
            },
            next_slot.max(100 * MILLISECOND),
        );
        let timeout = timeout.min(self.burst(limit).timeout);
        // More waiters than the service can start within the timeout could only expire.
        let can_start = u64::from(limit).saturating_mul(timeout) / self.service_times(1, 1);
        Defaults {
            size: can_start.clamp(32, MOST_WAITERS.into()) as u32,
            timeout,
            standing_after: 0,
        }
    }

    fn service_times(&self, count: u64, at_least: Micros) -> Micros {
        let service_time = match self.samples {
            0 => ASSUMED_SERVICE_TIME,
            _ => self.service_time(),
        };
        service_time
            .saturating_mul(count)
            .min(LONGEST_WAIT)
            .max(at_least)
    }
}

impl Growth {
    fn step(&mut self, tick: &Tick, window: Micros) {
        self.arrived = self.arrived.saturating_add(tick.arrived);
        self.forwarded = self.forwarded.saturating_add(tick.forwarded);
        if tick.now.saturating_sub(self.since) >= window {
            let has_grown =
                self.arrived.saturating_sub(self.forwarded) > self.forwarded / GROWTH_PARTS;
            self.windows = u32::from(has_grown) * self.windows.saturating_add(1);
            (self.since, self.arrived, self.forwarded) = (tick.now, 0, 0);
        }
    }
}
