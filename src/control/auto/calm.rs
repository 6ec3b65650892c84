//! While the limit does not bind, it only keeps clear of the traffic.

use super::baseline::Baseline;
use super::flow::{LEAST_HEADROOM, with_margin};
use super::reading::Reading;
use super::round::{Round, Size};
use super::{Auto, Phase};
use crate::control::{Bounds, Tick};

const ROUND_SAMPLES: f64 = 16.0;
const ROUND_SECONDS: f64 = 0.25;
/// The least weight of a round in what counts as usual traffic.
const USUAL_WEIGHT: f64 = 0.3;
/// The requests that filled the last of the slots make a round, if there are so many.
const RUSH_SAMPLES: f64 = 12.0;
/// And if this share is still in flight. Otherwise it began with a chance swing before the change.
const RUSH_SHARE: f64 = 0.6;
/// Latency this far from the baseline, and two errors more, is a new one.
const NEW_BASELINE: f64 = 0.25;
/// A knee that is known to within this factor is worth remembering.
const CLEAR_KNEE: f64 = 2.2;

impl Auto {
    pub(super) fn calm_round(&self) -> Size {
        Size {
            least: ROUND_SAMPLES,
            enough: f64::MAX,
            seconds: self.mean_latency().max(ROUND_SECONDS),
        }
    }

    pub(super) fn calm(&mut self, reading: Option<Reading>, bounds: Bounds, tick: &Tick) {
        if let Some(reading) = reading {
            self.learn(reading);
            self.round = Round::new(tick);
            self.is_rush = false.into();
        }
        let (usual, was_rush) = (self.flow.usual, self.is_rush.is_set());
        if !was_rush && f64::from(tick.in_flight) > usual.midpoint(with_margin(usual)) {
            self.round = Round::new(tick);
            self.is_rush = true.into();
        }
        let before = std::mem::replace(&mut self.limit, bounds.confine(self.flow.headroom()));
        let has_made_room = self.limit > before.max(tick.in_flight.into());
        self.is_full = false.into();
        if !tick.is_binding || has_made_room {
            return;
        }
        // The room that was lent to new traffic goes, except for what the service has used.
        let earned = with_margin(self.flow.usual.max(self.flow.ending)).max(LEAST_HEADROOM);
        let mut rush = self.round;
        self.start_search(Phase::Seek, self.limit.min(earned), tick);
        // In a service that has slowed, a new round would wait a whole latency for its first slot.
        let is_telling = rush.awaited() >= RUSH_SAMPLES.max(RUSH_SHARE * rush.started());
        if was_rush && !self.flow.is_surging() && is_telling {
            rush.close(tick.now);
            self.round = rush;
        }
    }

    /// Demand is met, so this round's traffic is the new usual. `error` is that of its latency.
    pub(super) fn relax(&mut self, reading: Reading, error: f64, tick: &Tick) {
        let is_slower = self.baseline.excess(&reading) > NEW_BASELINE + 2.0 * error;
        if is_slower {
            self.baseline = Baseline::of(&reading);
        }
        if self.belief.vagueness() < CLEAR_KNEE {
            self.baseline.remember_knee(self.belief.knee(0.5));
        }
        let flow = &mut self.flow;
        // After a mere burst, the whole calm before it says more than one round.
        if is_slower || reading.in_flight > with_margin(flow.usual) / 2.0 + 1.0 {
            // A round that also cleared a backlog had more in flight than its arrivals need.
            flow.usual_latency = reading.in_flight / reading.demand.max(reading.throughput);
            flow.usual = reading.demand * flow.usual_latency;
            (flow.arriving, flow.ending) = (flow.usual, flow.usual);
        }
        self.calm_down(tick);
    }

    pub(super) fn calm_down(&mut self, tick: &Tick) {
        (self.is_full, self.is_rush) = (false.into(), false.into());
        self.enter(Phase::Calm, self.flow.headroom(), tick);
    }

    pub(super) fn resume_after_idle(&mut self, tick: &Tick) {
        self.calm_down(tick);
        if !self.baseline.is_known() {
            self.start_cold(tick);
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
        // The first round of a search is compared with the whole calm, and not with its last round.
        self.last = Reading {
            level: flow.usual.max(1.0).ln(),
            latency: self.baseline.latency,
            samples: self.baseline.samples,
            ..reading
        };
    }
}
