//! While the limit does not bind, it only keeps clear of the traffic.

use super::baseline::Baseline;
use super::flow::with_margin;
use super::reading::Reading;
use super::round::{Round, Size};
use super::{Auto, Phase};
use crate::control::Tick;

/// Until the first answers, nothing tells a slow service from a full one. The limit is then this
/// high, or this many times the traffic.
const COLD_LIMIT: f64 = 1_000.0;
const COLD_ROOM: f64 = 4.0;
/// A cold service is overloaded if it ends less than this share of what arrives.
const KEEPING_UP: f64 = 0.5;
const ROUND_SAMPLES: f64 = 10.0;
const ROUND_SECONDS: f64 = 0.25;
/// The least weight of a round in what counts as usual traffic.
const USUAL_WEIGHT: f64 = 0.3;

impl Auto {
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

    pub(super) fn calm_round(&self) -> Size {
        Size {
            least: ROUND_SAMPLES,
            enough: f64::MAX,
            seconds: self.mean_latency().max(ROUND_SECONDS),
        }
    }

    pub(super) fn cold(&mut self, reading: Option<Reading>, tick: &Tick) {
        let in_flight = f64::from(tick.in_flight);
        self.limit = COLD_LIMIT.max(COLD_ROOM * (in_flight + f64::from(tick.arrived)));
        let Some(reading) = reading else {
            // With no latency known, the flow's rates cover the last quarter of the pool's life.
            self.flow.usual_latency = self.round.seconds() / 4.0;
            return;
        };
        self.last = reading;
        let flow = &mut self.flow;
        let is_behind = flow.ending + 2.0 * flow.ending.sqrt() < KEEPING_UP * flow.arriving;
        if (is_behind && self.round.has_most()) || reading.has_losses() {
            let at_work = flow.ending / flow.usual_latency.max(1e-6) * reading.mean();
            self.baseline = Baseline::UNKNOWN;
            let limit = with_margin(at_work).min(reading.level.exp());
            return self.start_climb(Phase::Recover, limit, tick);
        }
        self.baseline = Baseline::of(&reading);
        flow.usual_latency = reading.mean().max(in_flight / reading.demand.max(1e-3));
        flow.usual = reading.throughput * reading.mean();
        flow.arriving = reading.demand * flow.usual_latency;
        flow.ending = flow.usual;
        self.calm_down(tick);
    }

    pub(super) fn calm(&mut self, reading: Option<Reading>, tick: &Tick) {
        if let Some(reading) = reading {
            self.learn(reading);
            self.round = Round::new(tick);
        }
        let before = std::mem::replace(&mut self.limit, self.flow.headroom());
        let has_made_room = self.limit > before.max(tick.in_flight.into());
        if tick.is_binding && !has_made_room {
            // The room that was lent to new traffic goes, except for what the service has used.
            let earned = with_margin(self.flow.usual.max(self.flow.ending));
            self.start_climb(Phase::Onset, self.limit.min(earned), tick);
        }
    }

    /// Demand is met, so the traffic of this round is the new usual.
    pub(super) fn relax(&mut self, reading: Reading, tick: &Tick) {
        let flow = &mut self.flow;
        // A round that also cleared a backlog had more in flight than its arrivals need.
        flow.usual = reading.in_flight * (reading.demand / reading.throughput).min(1.0);
        flow.usual_latency = flow.usual / reading.demand.max(1e-3);
        (flow.arriving, flow.ending) = (flow.usual, flow.usual);
        self.last = reading;
        self.calm_down(tick);
    }

    pub(super) fn calm_down(&mut self, tick: &Tick) {
        self.is_at_capacity = 0;
        self.enter(Phase::Calm, self.flow.headroom(), tick);
    }

    pub(super) fn resume_after_idle(&mut self, tick: &Tick) {
        self.calm_down(tick);
        if !self.baseline.is_known() {
            self.enter(Phase::Cold, COLD_LIMIT, tick);
        }
    }

    fn learn(&mut self, reading: Reading) {
        let Some(weight) = self.baseline.learn_from_calm(&reading) else {
            return;
        };
        let (flow, weight) = (&mut self.flow, weight.max(USUAL_WEIGHT));
        let latency = reading.in_flight / reading.demand.max(reading.throughput);
        flow.usual_latency += weight * (latency - flow.usual_latency);
        flow.usual += weight * (reading.throughput * latency - flow.usual);
        // The onset is compared with the whole calm, and not with its last round.
        self.last = Reading {
            level: flow.usual.max(1.0).ln(),
            latency: self.baseline.latency,
            samples: self.baseline.samples,
            ..reading
        };
    }
}
