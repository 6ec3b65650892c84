//! Requests that are slow by nature, such as long polls.
//!
//! They hold a slot and no worker, so the limit is raised by their number. A request counts as
//! parked once it is far older than the rest while the service goes on answering newer ones. In a
//! service that hangs or crawls nothing new is answered, so nothing is parked.
//!
//! If they take every slot before that, nothing new is sent either. A few scouts are then let
//! through, and a quick answer to one of them parks the rest.

use bytemuck::{Pod, Zeroable};

use crate::control::{Ending, Sample};
use crate::time::{MILLISECOND, Micros};

/// A generation lasts this many mean latencies, and a request is parked after one or two.
const GENERATION: f64 = 15.0;
/// The same where most are parked. Those not yet recognised would otherwise outnumber the workers.
const SHORT_GENERATION: f64 = 3.0;
/// It lasts longer if fewer of its requests than this have been answered.
const FLOWING_ANSWERS: u32 = 5;
const SHORTEST_GENERATION: Micros = 50 * MILLISECOND;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Parked {
    current: Generation,
    previous: Generation,
    /// Answers to requests of the current generation.
    answered: u32,
    count: u32,
    /// While the current generation are scouts: how soon an answer must come. Otherwise 0.
    scouts_quick: Micros,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct Generation {
    since: Micros,
    /// Signed, since one worker may report an end before another reports earlier starts.
    in_flight: i64,
}

impl Parked {
    pub fn start(&mut self, at: Micros) {
        if let Some(generation) = self.generation_of(at) {
            generation.in_flight = generation.in_flight.saturating_add(1);
        }
    }

    /// Says whether the request was parked.
    pub fn end(&mut self, sample: &Sample) -> bool {
        if sample.started_at >= self.current.since && sample.ending == Ending::Served {
            self.answered = self.answered.saturating_add(1);
            if sample.held < std::mem::take(&mut self.scouts_quick) {
                self.park_previous();
            }
        }
        let Some(generation) = self.generation_of(sample.started_at) else {
            self.count = self.count.saturating_sub(1);
            return true;
        };
        generation.in_flight = generation.in_flight.saturating_sub(1);
        false
    }

    /// Starts a new generation if it is time. `pace` is the mean latency, in seconds.
    pub fn age(&mut self, now: Micros, pace: f64, limit: f64) {
        let latencies = if self.are_most(limit) {
            SHORT_GENERATION
        } else {
            GENERATION
        };
        let lasts = ((latencies * pace * 1e6) as Micros).max(SHORTEST_GENERATION);
        let is_flowing = self.answered >= FLOWING_ANSWERS;
        if is_flowing && now.saturating_sub(self.current.since) >= lasts {
            self.park_previous();
            self.start_generation(now);
        }
    }

    /// The requests that start from now on are scouts.
    pub fn expect_scouts(&mut self, now: Micros, pace: f64) {
        self.start_generation(now);
        self.scouts_quick = (SHORT_GENERATION * pace * 1e6) as Micros;
    }

    /// More slots, for the chance swings in those that are not yet recognised.
    pub fn margin(&self, limit: f64) -> f64 {
        f64::from(self.are_most(limit)) * 1.5 * limit.sqrt()
    }

    /// How many of those in flight are parked.
    pub fn count(&mut self, in_flight: u32) -> u32 {
        // The requests of a VM that died never end.
        self.count = self.count.min(in_flight);
        self.count
    }

    fn are_most(&self, limit: f64) -> bool {
        f64::from(self.count) > limit.max(4.0)
    }

    fn park_previous(&mut self) {
        let stayed = u32::try_from(self.previous.in_flight).unwrap_or(0);
        self.count = self.count.saturating_add(stayed);
        self.previous = Generation {
            since: self.current.since,
            in_flight: 0,
        };
    }

    fn start_generation(&mut self, now: Micros) {
        self.previous.in_flight = self
            .previous
            .in_flight
            .saturating_add(self.current.in_flight);
        self.current = Generation {
            since: now,
            in_flight: 0,
        };
        self.answered = 0;
    }

    fn generation_of(&mut self, started_at: Micros) -> Option<&mut Generation> {
        [&mut self.current, &mut self.previous]
            .into_iter()
            .find(|generation| started_at >= generation.since)
    }
}
