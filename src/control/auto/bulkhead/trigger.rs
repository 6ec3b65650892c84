//! When to try a bulkhead: a flow has been seen to be dear, and nothing is answered quickly any more.
//!
//! Others that are merely slower than in the calm are no ground. They still keep up, and stopping a
//! flow for them would harm more services than it saves.

use bytemuck::{Pod, Zeroable};

use super::super::detect::Test;
use super::super::sample::{EndpointSet, Samples};
use super::Suspect;
use crate::control::Tick;
use crate::time::{Micros, SECOND};

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Trigger {
    /// It is remembered, since requests overtake each other only until the service is blocked.
    suspect: Suspect,
    suspected_at: Micros,
    /// No bulkhead starts before this, since one has just not helped.
    rests_until: Micros,
}

impl Trigger {
    /// Call in each step under strain. `test` is the one in progress, and `limited` are the endpoints
    /// of a proof in force.
    pub fn step(
        &mut self,
        samples: &Samples,
        test: Option<&Test>,
        limited: EndpointSet,
        tick: &Tick,
    ) -> Option<Suspect> {
        let (p, baseline) = (tick.parameters, &samples.baseline);
        if tick.now < self.rests_until || !baseline.is_firm(p) {
            return None;
        }
        // A proof of every endpoint leaves nothing to find, and the search is dear.
        if !limited.is_empty() && samples.endpoints.in_use().without(limited).is_empty() {
            return None;
        }
        let cohorts = [&samples.cohort]
            .into_iter()
            .chain(test.map(Test::previous));
        if let Some(suspect) = cohorts
            .clone()
            .find_map(|cohort| Suspect::find(samples, cohort, tick))
        {
            (self.suspect, self.suspected_at) = (suspect, tick.now);
        }
        // A cut that the dear requests outlast starts no others, so it shows no stall.
        let starved = test.map_or(0.0, |it| it.starved_for(samples, tick));
        let starved = starved.min(tick.seconds_since(samples.stall.quick_start));
        let stall = samples.stall.seconds(p, tick.now).max(starved);
        let is_stalled = stall > (p.stall_latencies * baseline.calm_latency()).max(p.least_stall);
        let is_recent =
            tick.seconds_since(self.suspected_at) < p.step_latencies * self.suspect.latency;
        // Under a proof that covers it, fair queueing holds it back already.
        let is_limited = self.suspect.endpoints(samples).overlaps(limited);
        if !is_stalled || !is_recent || is_limited {
            return None;
        }

        let all = cohorts.clone().flat_map(|it| it.observations(tick.now));
        let is_dear = self.suspect.matcher(samples);
        let share = all.clone().filter(|it| !is_dear(it)).count() as f64 / all.count() as f64;
        let starts: f64 = cohorts
            .clone()
            .map(|it| it.start_rate() * it.traffic.seconds)
            .sum();
        let seconds: f64 = cohorts.map(|it| it.traffic.seconds).sum();
        // With few others the stall is only the dear flow's own, as in a batch. With a surge of them,
        // they may fill the service by themselves. Their share is at least half then, though a test holds them.
        let are_many = share * starts / seconds * stall >= p.stall_requests;
        let are_surging = share.max(0.5) * baseline.surge() > p.test_rise;
        (are_many && !are_surging).then(|| std::mem::replace(&mut self.suspect, Suspect::zeroed()))
    }

    pub fn rest(&mut self, seconds: f64, tick: &Tick) {
        self.rests_until = tick.now.saturating_add((seconds * SECOND as f64) as Micros);
    }
}
