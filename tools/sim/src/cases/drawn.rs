//! Services and loads drawn at random.

use std::fmt;

use fastrand::Rng;

use super::{classes, policy};
use crate::outcome::Outcome;
use crate::random::log_uniform;
use crate::scenario::{Change, Contention, Load, Rate, Scenario, Seconds, Service, Work};
use crate::service::Server;
use crate::simulation::Simulation;

/// Requests a second. Larger services only take longer to simulate.
const CAPACITIES: (f64, f64) = (5.0, 5_000.0);

pub struct Case {
    /// What happens in it.
    pub story: String,
    pub scenario: Scenario,
}

impl Case {
    /// Otherwise its throughput falls past a peak.
    pub fn queues(&self) -> bool {
        matches!(self.scenario.services[0].contention, Contention::Queue)
    }

    /// About how many requests and ticks it takes to simulate.
    pub fn cost(&self) -> f64 {
        let peak = |load: &Load| {
            load.rates
                .iter()
                .map(|rate| rate.per_second)
                .fold(0.0, f64::max)
        };
        let requests: f64 = self.scenario.loads.iter().map(peak).sum();
        (requests + self.scenario.proxies as f64 * 50.0) * self.scenario.seconds
    }

    pub fn run(&self) -> Outcome {
        Simulation::new(&self.scenario, policy()).finish()
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Scenario {
            seed,
            proxies,
            services,
            loads,
            ..
        } = &self.scenario;
        let Service {
            workers,
            work,
            contention,
            ..
        } = &services[0];
        let shape = if work.slow_share > 0.0 { "mixed, " } else { "" };
        write!(
            f,
            "seed {seed}: {}; {workers} workers of {:.0} ms ({shape}sigma {:.1}), \
             {contention:.2?}, {proxies} proxies, deadline {:.2} s",
            self.story,
            work.mean() * 1e3,
            work.sigma,
            loads[0].deadline,
        )
    }
}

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
    let (story, rates) = match draft.rng.u8(..4) {
        0 => {
            change.slowdown = excess * capacity / calm;
            (format!("{:.1}x slower", change.slowdown), vec![(0.0, calm)])
        }
        1 if workers >= 8.0 * draft.proxies as f64 => {
            let factor = draft.between(2.0, 4.0);
            change.workers = Some((workers / factor) as u32);
            (
                format!("{factor:.1}x fewer workers"),
                vec![(0.0, 0.7 * capacity)],
            )
        }
        2 => (
            format!("cold at {excess:.1}x"),
            vec![(0.0, excess * capacity)],
        ),
        _ => (
            format!("spike to {excess:.1}x"),
            vec![(0.0, calm), (onset, excess * capacity)],
        ),
    };
    draft.service.changes.push(change);
    draft.into_case(story, &rates, 0.99)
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
    // A small service needs more slack to absorb chance.
    let slack = 0.6 / f64::from(draft.service.workers).sqrt();
    let busy = draft.capacity * draft.between(0.5, 1.0) * (0.8 - slack);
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
    let mut case = draft.into_case(story, &rates, 0.9999);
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
        let plain = |sigma| Work {
            mean_ms,
            sigma,
            ..Work::default()
        };
        let work = match rng.u8(..4) {
            0 => plain(0.1),
            1 => plain(0.5),
            2 => plain(1.2),
            _ => Work {
                mean_ms: mean_ms / 4.0,
                sigma: 0.3,
                slow_share: 0.1,
                slow_ms: mean_ms * 7.75,
            },
        };
        let contention = match rng.u8(..4) {
            0 => Contention::Share {
                exponent: 1.0 + 0.4 * rng.f64(),
            },
            1 => Contention::Gradual {
                serial: rng.f64() / workers,
            },
            _ => Contention::Queue,
        };
        // Each proxy needs a slot or two, so a small service has few.
        let most_proxies = (workers as usize / 2).min(10);
        let proxies = if rng.bool() {
            1
        } else {
            rng.usize(1..=most_proxies)
        };
        let service = Service {
            workers: workers as u32,
            work,
            contention,
            max_running: Some((workers * log_uniform(&mut rng, 3.0, 8.0)) as u32),
            ..Service::default()
        };
        let capacity = Server::new(service.clone(), rng.fork()).capacity();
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
    fn phase(&self, server: &Server) -> Seconds {
        (250.0 * server.latency_at_capacity())
            .max(4_000.0 / server.capacity())
            .max(20.0)
    }

    fn onset(&self) -> Seconds {
        0.4 * self.phase(&Server::new(self.service.clone(), self.rng.clone()))
    }

    /// The deadline lets `share` of the requests be served by the service at its capacity.
    fn into_case(mut self, story: String, rates: &[(Seconds, f64)], share: f64) -> Case {
        let mut server = Server::new(self.service.clone(), self.rng.fork());
        if let Some(&change) = self.service.changes.last() {
            server.change(0, change);
        }
        let work = self.service.work;
        let deviations = if share > 0.99 { 3.7 } else { 2.3 };
        let tail_ms =
            work.mean_ms.max(work.slow_ms) * (work.sigma * (deviations - work.sigma / 2.0)).exp();
        let patience = self
            .between(6.0, 25.0)
            .max(2.0 * tail_ms / 1e3 / work.mean());
        let (onset, phase) = (self.onset(), self.phase(&server));
        let scenario = Scenario {
            seed: self.seed,
            seconds: onset + phase,
            judged_from: onset,
            interval: phase / 20.0,
            proxies: self.proxies,
            loads: classes(rates, (patience * server.latency_at_capacity()).max(0.25)),
            services: vec![self.service],
            ..Scenario::default()
        };
        Case { story, scenario }
    }
}
