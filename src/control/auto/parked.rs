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
use crate::time::{MILLISECOND, Micros, as_seconds};

/// A generation lasts this many mean latencies, and a request is parked after one or two.
const GENERATION: f64 = 15.0;
/// The same where most are parked. Those not yet recognised would otherwise outnumber the workers.
const SHORT_GENERATION: f64 = 3.0;
/// It lasts longer if fewer of its requests than this have been answered.
const FLOWING_ANSWERS: u32 = 5;
/// One that ends within so many typical latencies was only a slow kind of work. Left out of the
/// mean, it would shorten the generations, and ever more of its kind would be parked.
const SLOW_WORK: f64 = 80.0;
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
    last_start: Micros,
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
        self.last_start = self.last_start.max(at);
        if let Some(generation) = self.generation_of(at) {
            generation.in_flight = generation.in_flight.saturating_add(1);
        }
    }

    /// Says whether the request was parked, and rightly so. `typical` is in seconds.
    pub fn end(&mut self, sample: &Sample, typical: f64) -> bool {
        if sample.started_at >= self.current.since && sample.ending == Ending::Served {
            self.answered = self.answered.saturating_add(1);
            if sample.held < std::mem::take(&mut self.scouts_quick) {
                self.park_previous();
            }
        }
        let Some(generation) = self.generation_of(sample.started_at) else {
            self.count = self.count.saturating_sub(1);
            return as_seconds(sample.held) > SLOW_WORK * typical;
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

    pub fn last_start(&self) -> Micros {
        self.last_start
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
            // A start that has been counted must not change its generation, or it would never end.
            since: now.max(self.last_start.saturating_add(1)),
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::SECOND;

    const PACE: f64 = 0.01;

    fn served(started_at: Micros, held: Micros) -> Sample {
        Sample {
            started_at,
            waited: 0,
            held,
            latency: held,
            ending: Ending::Served,
        }
    }

    /// Quick requests come and go, and then a generation ends.
    fn flow_until(parked: &mut Parked, now: Micros) {
        for _ in 0..FLOWING_ANSWERS {
            parked.start(now - MILLISECOND);
            parked.end(&served(now - MILLISECOND, 1), PACE);
        }
        parked.age(now, PACE, 10.0);
    }

    #[test]
    fn a_request_that_starts_as_a_generation_ends_leaves_nothing_parked() {
        let mut parked = Parked::zeroed();
        parked.start(SECOND);
        flow_until(&mut parked, SECOND);
        parked.end(&served(SECOND, MILLISECOND), PACE);
        (2..5).for_each(|second| flow_until(&mut parked, second * SECOND));
        assert_eq!(parked.count(10), 0);
    }

    #[test]
    fn a_parked_request_that_was_only_slow_counts_as_work_and_a_poll_does_not() {
        let mut parked = Parked::zeroed();
        parked.start(0);
        parked.start(0);
        (1..4).for_each(|step| flow_until(&mut parked, step * 200 * MILLISECOND));
        assert_eq!(parked.count(10), 2);
        assert!(!parked.end(&served(0, 700 * MILLISECOND), PACE));
        assert!(parked.end(&served(0, 20 * SECOND), PACE));
        assert_eq!(parked.count(10), 0);
    }
}
