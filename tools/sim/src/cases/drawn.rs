//! Services and loads drawn at random.

use fastrand::Rng;

use super::parts::{P99, P9999, bearable_load, contention, max_running, patience, proxies, work};
use super::{Case, classes, usual_policy};
use crate::random::log_uniform;
use crate::scenario::{Change, Load, Rate, Scenario, Seconds, Service};

/// Requests a second. Larger services only take longer to simulate.
const CAPACITIES: (f64, f64) = (5.0, 5_000.0);

/// More arrives than the service can do: a spike, a slowdown, lost workers or a cold start.
pub fn overload(seed: u64) -> Case {
    let mut draft = Draft::new(seed);
    let (capacity, onset) = (draft.capacity, draft.onset());
    let calm = capacity * draft.between(0.4, 0.7);
    let excess = draft.between(1.5, 5.0);
    let mut change = Change {
        at: onset,
        ..Change::default()
    };
    let workers = f64::from(draft.service.workers);
    let (kind, story, rates) = match draft.rng.u8(..4) {
        0 => {
            change.slowdown = excess * capacity / calm;
            (
                "slowdown",
                format!("{:.1}x slower", change.slowdown),
                vec![(0.0, calm)],
            )
        }
        1 if workers >= 8.0 * draft.proxies as f64 => {
            let factor = draft.between(2.0, 4.0);
            change.workers = Some((workers / factor) as u32);
            (
                "lost workers",
                format!("{factor:.1}x fewer workers"),
                vec![(0.0, 0.7 * capacity)],
            )
        }
        2 => (
            "cold start",
            format!("cold at {excess:.1}x"),
            vec![(0.0, excess * capacity)],
        ),
        _ => (
            "spike",
            format!("spike to {excess:.1}x"),
            vec![(0.0, calm), (onset, excess * capacity)],
        ),
    };
    draft.service.changes.push(change);
    Case {
        kinds: vec![kind],
        ..draft.into_case(story, &rates, P99)
    }
}

/// The same overload goes on twelve times as long, and the second half shows whether it drifts.
pub fn long_overload(seed: u64) -> Case {
    let mut case = overload(seed);
    let scenario = &mut case.scenario;
    let phase = scenario.seconds - scenario.judged_from;
    scenario.judged_from += 6.0 * phase;
    scenario.seconds = scenario.judged_from + 6.0 * phase;
    scenario.interval *= 12.0;
    case
}

/// The service can do all that arrives, though its traffic or latency changes at once.
pub fn healthy(seed: u64) -> Case {
    let mut draft = Draft::new(!seed);
    let onset = draft.onset();
    let busy = draft.capacity * draft.between(0.5, 1.0) * bearable_load(draft.service.workers);
    let factor = draft.between(2.0, 10.0);
    let kind = draft.rng.u8(..5);
    let (story, rates) = match kind {
        0 => {
            let change = Change {
                at: onset,
                slowdown: factor,
                ..Change::default()
            };
            draft.service.changes.push(change);
            (format!("{factor:.1}x slower"), vec![(0.0, busy / factor)])
        }
        1 => (
            format!("{factor:.1}x the traffic"),
            vec![(0.0, busy / factor), (onset, busy)],
        ),
        2 => {
            let gust = |index: u32| {
                (
                    onset * f64::from(index) / 2.0,
                    [busy / factor, busy][index as usize % 2],
                )
            };
            (format!("gusts of {factor:.1}x"), (0..9).map(gust).collect())
        }
        3 => ("long polls join".into(), vec![(0.0, busy)]),
        _ => ("cold start".into(), vec![(0.0, busy)]),
    };
    let poll = 200.0 * draft.service.work.mean();
    let mut case = draft.into_case(story, &rates, P9999);
    case.scenario.seed = seed;
    case.scenario.judged_from = 0.0;
    if kind == 3 {
        case.scenario.loads.push(Load {
            rates: vec![Rate::from(onset, busy / 20.0)],
            poll: Some(poll),
            deadline: 2.0 * poll,
            ..Load::default()
        });
    }
    case
}

struct Draft {
    seed: u64,
    rng: Rng,
    service: Service,
    /// Requests a second, before any change.
    capacity: f64,
    proxies: usize,
}

impl Draft {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let workers = log_uniform(&mut rng, 2.0, 1_000.0).round();
        let quickest = (workers / CAPACITIES.1).max(0.001);
        let slowest = (workers / CAPACITIES.0).min(10.0);
        let mean_ms = 1e3 * log_uniform(&mut rng, quickest, slowest);
        let work = work(&mut rng, mean_ms);
        let contention = contention(&mut rng, workers);
        let proxies = proxies(&mut rng, workers as usize);
        let service = Service {
            workers: workers as u32,
            work,
            contention,
            max_running: max_running(&mut rng, workers),
            ..Service::default()
        };
        skip_draw(&mut rng);
        let capacity = service.capacity();
        Self {
            seed,
            rng,
            service,
            capacity,
            proxies,
        }
    }

    fn between(&mut self, low: f64, high: f64) -> f64 {
        log_uniform(&mut self.rng, low, high)
    }

    /// The length of a phase: at least 20 s, 250 latencies and 4,000 requests, much as in the drills.
    fn phase(&self, state: &Change) -> Seconds {
        (250.0 * self.service.latency_at_capacity(state))
            .max(4_000.0 / self.service.replica_capacity(state))
            .max(20.0)
    }

    fn onset(&self) -> Seconds {
        0.4 * self.phase(&Change::default())
    }

    /// The deadline lets the service at its capacity serve work up to `deviations` above the median.
    fn into_case(mut self, story: String, rates: &[(Seconds, f64)], deviations: f64) -> Case {
        skip_draw(&mut self.rng);
        let state = self.service.changes.last().copied().unwrap_or_default();
        let patience = patience(&mut self.rng, &self.service.work, deviations);
        let deadline = patience * self.service.latency_at_capacity(&state);
        let (onset, phase) = (self.onset(), self.phase(&state));
        let scenario = Scenario {
            seed: self.seed,
            seconds: onset + phase,
            judged_from: onset,
            interval: phase / 20.0,
            proxies: self.proxies,
            loads: classes(rates, deadline.max(0.25)),
            services: vec![self.service],
            ..Scenario::default()
        };
        Case {
            story,
            kinds: Vec::new(),
            scenario,
            policy: usual_policy(),
        }
    }
}

/// Tests and published figures name cases by seed, so each draw keeps its place in the sequence.
fn skip_draw(rng: &mut Rng) {
    rng.u64(..);
}
