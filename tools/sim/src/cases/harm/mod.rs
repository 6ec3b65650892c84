//! Mixtures of ordinary events, and what the filter costs the flows that did not cause them.

mod draft;
mod service_events;
mod traffic_events;

use fastrand::Rng;
use serde_json::json;

use super::Case;
use crate::outcome::{Outcome, Tally};
use crate::simulation::Simulation;
use draft::Draft;

/// A flow with fewer requests is not judged: one request would be over a quarter of a point.
const FEWEST_JUDGED: u64 = 400;
/// A case counts if no filter serves this share of each judged flow.
const HEALTHY_SHARE: f64 = 0.99;

/// The name of a kind of event, and what adds one to a draft and describes it.
type Kind = (&'static str, fn(&mut Draft) -> String);

/// Steady flows on one service, and one to three events.
pub fn harm(seed: u64) -> Case {
    let mut rng = Rng::with_seed(seed.wrapping_mul(0xd1b5_4a32_d192_ed03));
    let kinds = [traffic_events::ALL, service_events::ALL].concat();
    let mut chosen = Vec::from_iter(0..kinds.len());
    rng.shuffle(&mut chosen);
    chosen.truncate(rng.usize(1..=3));
    // The lists are in an order in which no event undoes an earlier one.
    chosen.sort_unstable();
    let policy = rng
        .bool()
        .then(|| json!({"caller": [{"header": "x-caller"}]}));
    let mut draft = Draft::new(seed, rng);
    let events = Vec::from_iter(chosen.iter().map(|&index| kinds[index].1(&mut draft)));
    Case {
        story: format!("{}; {}", events.join(" + "), draft.describe()),
        kinds: chosen.iter().map(|&index| kinds[index].0).collect(),
        scenario: draft.finish(),
        policy: policy.unwrap_or(json!({})),
    }
}

/// What the filter cost the flow that lost most.
pub struct Harm {
    /// An index into the scenario's loads.
    pub load: usize,
    /// How many fewer of its requests were served in time and without a mark, in percent of those
    /// that it sends with no filter.
    pub points: f64,
    /// With the filter.
    pub outcome: Outcome,
}

impl Case {
    /// `None` if the judged flows are not served even with no filter.
    pub fn harm(&self) -> Option<Harm> {
        let unfiltered = Simulation::without_filter(&self.scenario).finish().loads;
        let is_judged = |&load: &usize| {
            !self.scenario.loads[load].cause && unfiltered[load].offered >= FEWEST_JUDGED
        };
        let judged = Vec::from_iter((0..unfiltered.len()).filter(is_judged));
        if !judged.iter().all(|&load| is_healthy(&unfiltered[load])) {
            return None;
        }
        let outcome = self.run();
        let loss = |load: usize| {
            let (with, without) = (&outcome.loads[load], &unfiltered[load]);
            let lost = without.served as f64 - with.served_in_full() as f64;
            (load, 100.0 * lost / without.offered as f64)
        };
        let (load, points) = judged
            .into_iter()
            .map(loss)
            .max_by(|a, b| a.1.total_cmp(&b.1))?;
        Some(Harm {
            load,
            points,
            outcome,
        })
    }
}

fn is_healthy(tally: &Tally) -> bool {
    tally.served as f64 >= HEALTHY_SHARE * (tally.offered - tally.lost_to_faults) as f64
}
