//! Until the first answers, nothing tells a slow service from a full one, and the limit stays clear
//! of the traffic.

use bytemuck::{Pod, Zeroable};

use super::baseline::Baseline;
use super::flow::with_margin;
use super::pileup::Pileup;
use super::reading::Reading;
use super::round::Size;
use super::{Auto, FEWEST_SLOTS, Phase};
use crate::control::{Ending, Sample, Tick};
use crate::time::as_seconds;

/// The limit is this high, or this many times the traffic.
const LIMIT: f64 = 1_000.0;
const ROOM: f64 = 4.0;
/// A service is overloaded if it ends less than this share of what arrives.
const KEEPING_UP: f64 = 0.52;
/// Or if it is too slow for more than this share of its clients.
const NOTABLE_LOSS: f64 = 0.059;
const ROUND_SAMPLES: f64 = 13.0;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Cold {
    pileup: Pileup,
    /// The longest that a client waited in vain, in seconds.
    longest_lost: f64,
    /// The limit until the round ends, if the pileup has shown an overload; otherwise 0.
    cap: f64,
}

impl Cold {
    pub fn end(&mut self, sample: &Sample) {
        match sample.ending {
            Ending::Served => self.pileup.answer(sample),
            ending if ending.is_lost() => {
                self.longest_lost = self.longest_lost.max(as_seconds(sample.held));
            }
            _ => {}
        }
    }
}

impl Auto {
    pub(super) fn start_cold(&mut self, tick: &Tick) {
        (self.cold, self.baseline) = (Cold::zeroed(), Baseline::zeroed());
        self.is_full = false.into();
        self.enter(Phase::Cold, LIMIT, tick);
    }

    /// It stays open until the first answer, so that a large service gives many samples.
    pub(super) fn cold_round(&self) -> Size {
        let least = if self.round.has_answers() {
            ROUND_SAMPLES
        } else {
            f64::MAX
        };
        Size {
            least,
            enough: least,
            seconds: 0.0,
        }
    }

    pub(super) fn cold(&mut self, reading: Option<Reading>, tick: &Tick) {
        let (cold, age, in_flight) = (
            &mut self.cold,
            self.round.seconds(),
            f64::from(tick.in_flight),
        );
        if cold.cap == 0.0 {
            cold.cap = cold.pileup.pass(tick, age).map_or(0.0, with_margin);
        }
        let is_capped = cold.cap > 0.0;
        self.limit = if is_capped {
            cold.cap
        } else {
            LIMIT.max(ROOM * (in_flight + f64::from(tick.arrived)))
        };
        let flow = &mut self.flow;
        let Some(reading) = reading else {
            // With no latency known, the flow's rates cover the last quarter of the pool's life.
            flow.usual_latency = age / 4.0;
            return;
        };
        self.last = reading;
        let is_behind = flow.ending + 2.0 * flow.ending.sqrt() < KEEPING_UP * flow.arriving;
        // Clients that leave sooner than others are answered do so by habit.
        let is_losing = reading.lost > NOTABLE_LOSS && self.cold.longest_lost > 0.8 * flow.longest;
        if is_capped || (is_behind && self.round.has_most()) || is_losing {
            let at_work = flow.ending / flow.usual_latency.max(1e-6) * reading.mean();
            self.take_as_usual(&reading);
            return self.start_drain(at_work.min(reading.crowd()).max(FEWEST_SLOTS), tick);
        }
        self.baseline = Baseline::of(&reading);
        // A few widely spread answers can suggest a mean that is longer than the pool's life.
        let mean = reading.mean().min(age);
        flow.usual_latency = mean.max(in_flight / reading.demand.max(1e-3));
        flow.usual = (reading.throughput * mean).min(reading.in_flight.max(in_flight));
        flow.arriving = reading.demand * flow.usual_latency;
        flow.ending = flow.usual;
        self.calm_down(tick);
    }
}
