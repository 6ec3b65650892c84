//! The pool as it is while all is well, and the number in flight that its traffic then needs.

use bytemuck::{Pod, Zeroable};

use super::{EndpointSet, Endpoints, Observation, Reading};
use crate::control::{Parameters, Sample, Tick};
use crate::time::{Micros, as_seconds};

/// So many calm answers are kept, spread evenly over the baseline's memory.
const KEPT: usize = 192;

/// All zeroes is a pool that has answered nothing.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Baseline {
    /// The mean time in a slot in seconds, and the number of answers behind it.
    latency: f64,
    answers: f64,
    /// The mean number in flight, and the seconds behind it.
    usual: f64,
    seconds: f64,
    /// The number in flight that the latest arrivals need at that latency, by Little's law.
    needed: f64,
    /// The same over a few latencies, which is steadier.
    lately_needed: f64,
    /// The mean time in a slot of late, calm or not, and the number of answers behind it.
    recent_latency: f64,
    recent_answers: f64,
    /// The same as `usual` since the last step: the slot time of what has ended.
    slot_seconds: f64,
    /// Seconds for which the headroom stays wider.
    widened_for: f64,
    kept_at: Micros,
    /// How many have been kept in all. The oldest are overwritten.
    kept: u64,
    latencies: [f32; KEPT],
    endpoints: [u8; KEPT],
}

impl Baseline {
    pub fn is_known(&self, p: &Parameters) -> bool {
        self.answers >= p.first_answers
    }

    /// Whether it has seen so long a calm that the service cannot have been overloaded in it.
    pub fn is_firm(&self, p: &Parameters) -> bool {
        self.seconds > p.firm_latencies * self.latency
    }

    /// The mean, in seconds.
    pub fn calm_latency(&self) -> f64 {
        self.latency
    }

    /// Requests a second.
    pub fn calm_rate(&self) -> f64 {
        self.usual / self.latency
    }

    pub fn usual_in_flight(&self) -> f64 {
        self.usual
    }

    /// In seconds.
    pub fn recent_latency(&self) -> f64 {
        self.recent_latency
    }

    /// Takes any answer, calm or not.
    pub fn note(&mut self, p: &Parameters, sample: &Sample) {
        self.recent_answers = (self.recent_answers + 1.0).min(p.recent_answers);
        self.recent_latency +=
            (as_seconds(sample.held) - self.recent_latency) / self.recent_answers;
    }

    /// Takes a request of the calm, answered or lost.
    pub fn learn_slot_time(&mut self, p: &Parameters, sample: &Sample) {
        let (seconds, memory) = (as_seconds(sample.held), self.memory(p));
        let remembered = (self.usual * memory / self.latency).max(KEPT as f64);
        self.answers = (self.answers + 1.0).min(remembered);
        self.latency += (seconds - self.latency) / self.answers;
        self.slot_seconds += seconds;
    }

    /// Counts an answer that may have met a queue as one that did not. Leaving it out would make steady
    /// traffic look like a surge.
    pub fn count_slow(&mut self) {
        self.slot_seconds += self.latency;
    }

    /// Takes an answer of the calm. Says whether it was one of those that are kept.
    pub fn learn(&mut self, p: &Parameters, sample: &Sample, endpoint: usize) -> bool {
        self.learn_slot_time(p, sample);
        let (seconds, memory) = (as_seconds(sample.held), self.memory(p));
        let ended_at = sample.start.at.saturating_add(sample.held);
        let is_due = as_seconds(ended_at.saturating_sub(self.kept_at)) >= memory / KEPT as f64;
        let index = (self.kept % KEPT as u64) as usize;
        let place = self
            .latencies
            .get_mut(index)
            .zip(self.endpoints.get_mut(index));
        let Some(place) = place.filter(|_| is_due || self.kept < KEPT as u64) else {
            return false;
        };
        (*place.0, *place.1) = (seconds as f32, endpoint as u8);
        (self.kept, self.kept_at) = (self.kept.wrapping_add(1), ended_at);
        true
    }

    pub fn step(&mut self, tick: &Tick, is_calm: bool) {
        let (p, seconds) = (tick.parameters, as_seconds(tick.elapsed));
        // Until the latency is known, every arrival is still in flight or waiting.
        let latencies = f64::from(self.is_known(p)) * seconds / self.latency;
        let latencies = p.surge_speed * latencies.max(f64::MIN_POSITIVE);
        // The step's arrivals were spread over it, so they too have faded a little.
        let fresh = -(-latencies).exp_m1() / latencies;
        self.needed = self.needed * (-latencies).exp()
            + f64::from(tick.arrived) * fresh * if self.is_known(p) { p.surge_speed } else { 1.0 };
        self.lately_needed +=
            -(-latencies / 3.0 / p.surge_speed).exp_m1() * (self.needed - self.lately_needed);
        self.widened_for = (self.widened_for - seconds).max(0.0);
        let slot_seconds = std::mem::take(&mut self.slot_seconds);
        if is_calm && self.answers > 0.0 && seconds > 0.0 {
            self.seconds = (self.seconds + seconds).min(self.memory(p).max(seconds));
            self.usual += (slot_seconds - self.usual * seconds) / self.seconds;
        }
    }

    /// A test has found the service healthy with so many in flight, whatever its latency is now.
    pub fn accept(&mut self, p: &Parameters, in_flight: f64, arrivals_per_second: f64) {
        self.usual = in_flight;
        self.latency = self.recent_latency.max(self.latency);
        self.needed = arrivals_per_second * self.latency;
        self.seconds = self.seconds.min(p.firm_latencies * self.latency);
        (self.answers, self.kept) = (self.answers.min(p.recent_answers), 0);
    }

    /// Whether the traffic explains the number in flight.
    pub fn explains(&self, tick: &Tick) -> bool {
        let p = tick.parameters;
        let expected = with_chance(p, p.calm_headroom * self.usual).max(self.needed);
        !self.is_known(p) || (!tick.is_binding && f64::from(tick.in_flight) <= expected)
    }

    /// The rate of arrivals over the calm's.
    pub fn surge(&self) -> f64 {
        self.lately_needed / self.usual
    }

    /// Whether more arrive than did in the calm.
    pub fn is_surging(&self, p: &Parameters) -> bool {
        self.lately_needed > p.surge_factor * self.usual
    }

    /// A number in flight that a healthy service does not reach. It follows arrivals at once.
    pub fn headroom(&self, p: &Parameters) -> f64 {
        if !self.is_known(p) {
            return p.cold_limit;
        }
        let surge = self.needed + self.needed.sqrt();
        let headroom = with_chance(p, p.usual_headroom * self.usual)
            .max(surge)
            .max(p.least_headroom);
        match self.widened_for > 0.0 {
            true => p.nested_headroom * headroom,
            false => headroom,
        }
    }

    /// The pool has been seen to hold up its own inner calls, as it will whenever chance fills it.
    pub fn widen_headroom(&mut self, p: &Parameters) {
        self.widened_for = p.nested_seconds;
    }

    /// The calm of these endpoints.
    pub fn reading(&self, table: &Endpoints, endpoints: EndpointSet) -> Option<Reading> {
        let kept = self.latencies.iter().zip(self.endpoints);
        let all = kept
            .take(self.kept.min(KEPT as u64) as usize)
            .map(|(&seconds, endpoint)| Observation {
                start: 0.0,
                seconds: seconds.into(),
                is_answer: true,
                endpoint: endpoint.into(),
                caller: 0,
            });
        let included = all.clone().filter(|it| endpoints.contains(it.endpoint));
        let share = included.clone().map(|it| it.seconds).sum::<f64>()
            / all.map(|it| it.seconds).sum::<f64>();
        Reading::of(
            &table.pooled_slowdowns(endpoints, included),
            share * self.usual,
        )
    }

    /// In seconds.
    fn memory(&self, p: &Parameters) -> f64 {
        (p.baseline_latencies * self.latency).max(p.baseline_seconds)
    }
}

fn with_chance(p: &Parameters, in_flight: f64) -> f64 {
    in_flight + p.chance_deviations * (in_flight.sqrt() + 1.0)
}
