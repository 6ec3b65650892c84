//! A service with steady flows, which is sized once its events are known.

use fastrand::Rng;

use super::FEWEST_JUDGED;
use crate::cases::parts::{self, P9999};
use crate::random::log_uniform;
use crate::scenario::{Change, Cost, Load, Rate, Scenario, Seconds, Service, Work};

const AMPLE_WORKERS: u32 = 100_000;
const SHORTEST_DEADLINE: Seconds = 0.5;
/// The deadline of a load until [`Draft::finish`] draws one that suits its work.
const UNDRAWN: Seconds = 0.0;

pub struct Draft {
    pub rng: Rng,
    pub scenario: Scenario,
    pub service: Service,
    /// Otherwise it has a worker for every request.
    pub is_finite: bool,
    /// The steady flows are the first so many loads.
    pub steady: usize,
    /// Their requests a second.
    pub rate: f64,
    /// No event begins before this.
    onset: Seconds,
    /// A wait that clients must be ready for, on top of their work.
    pub extra_wait: Seconds,
    /// A change to one replica, with the multiple of its capacity that it should then be sent.
    pub sick_replica: Option<(Change, f64)>,
}

impl Draft {
    pub fn new(seed: u64, mut rng: Rng) -> Self {
        let requests = log_uniform(&mut rng, 5_000.0, 20_000.0);
        let seconds = log_uniform(&mut rng, 25.0, 200.0);
        let rate = requests / seconds;
        // So a run lasts at least 100 latencies.
        let in_flight = log_uniform(&mut rng, 0.7, requests / 100.0);
        let onset = seconds * log_uniform(&mut rng, 0.2, 0.35);
        let mut draft = Self {
            scenario: Scenario {
                seed,
                seconds,
                judged_from: onset,
                interval: seconds / 30.0,
                ..Scenario::default()
            },
            service: Service {
                work: parts::work(&mut rng, 1e3 * in_flight / rate),
                ..Service::default()
            },
            is_finite: rng.bool(),
            steady: rng.usize(1..=6),
            rate,
            onset,
            extra_wait: 0.0,
            sick_replica: None,
            rng,
        };
        draft.add_steady_flows();
        draft
    }

    /// Their rates differ by up to 4 times and their work by up to 20, around the service's mean.
    fn add_steady_flows(&mut self) {
        let indices = 0..self.steady;
        let draw = |_| (self.between(1.0, 4.0), self.between(1.0, 20.0));
        let flows = Vec::from_iter(indices.map(draw));
        let weights: f64 = flows.iter().map(|(weight, _)| weight).sum();
        let mean_cost = flows
            .iter()
            .map(|(weight, cost)| weight * cost)
            .sum::<f64>()
            / weights;
        let callers = self.between(1.0, 1_000.0) as u32;
        let names = ["items", "users", "orders", "search", "cart", "prices"];
        for (name, (weight, cost)) in names.into_iter().zip(flows) {
            let load = Load {
                rates: vec![Rate::from(0.0, self.rate * weight / weights)],
                costs: vec![Cost::work(0.0, self.service.work.times(cost / mean_cost))],
                callers,
                caller_group: Some("user".into()),
                ..self.load(name)
            };
            self.scenario.loads.push(load);
        }
    }

    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        log_uniform(&mut self.rng, low, high)
    }

    /// The mean work of the steady flows.
    pub fn mean(&self) -> Seconds {
        self.service.work.mean()
    }

    /// Of the steady flows, on an idle service.
    pub fn in_flight(&self) -> f64 {
        self.rate * self.mean()
    }

    /// From the onset to the end.
    pub fn span(&self) -> Seconds {
        self.scenario.seconds - self.onset
    }

    /// When an event begins.
    pub fn start(&mut self) -> Seconds {
        self.onset + 0.3 * self.span() * self.rng.f64()
    }

    /// `rate` from some time on. One time in three it stops before the end.
    pub fn for_a_while(&mut self, rate: Rate) -> Vec<Rate> {
        let at = self.start();
        let stop = Rate::from(at + self.span() * self.between(0.2, 0.6), 0.0);
        let stop = (self.rng.u8(..3) == 0).then_some(stop);
        [Rate { at, ..rate }].into_iter().chain(stop).collect()
    }

    /// An endpoint with callers of its own, and no requests yet.
    pub fn load(&mut self, name: &str) -> Load {
        let id = if self.rng.bool() { "/{id}" } else { "" };
        Load {
            name: name.into(),
            path: format!("/{name}{id}"),
            callers: self.between(1.0, 30.0) as u32,
            caller_header: Some("x-caller".into()),
            deadline: UNDRAWN,
            ..Load::default()
        }
    }

    pub fn steady_flows(&mut self) -> &mut [Load] {
        &mut self.scenario.loads[..self.steady]
    }

    pub fn any_steady_flow(&mut self) -> &mut Load {
        &mut self.scenario.loads[self.rng.usize(..self.steady)]
    }

    pub fn describe(&self) -> String {
        format!(
            "{:.0}/s on {} endpoints for {:.0} s",
            self.rate, self.steady, self.scenario.seconds
        )
    }

    pub fn finish(mut self) -> Scenario {
        let judged = self.scenario.judged();
        for load in self.steady_flows() {
            // With a margin for chance.
            let factor = (1.2 * FEWEST_JUDGED as f64 / load.expected(&judged)).max(1.0);
            load.rates
                .iter_mut()
                .for_each(|rate| rate.per_second *= factor);
        }
        let slowest = self.service.changes.last().copied().unwrap_or_default();
        self.size_service(&slowest);
        self.draw_deadlines(&slowest);
        self.sicken_replica(&slowest);
        let workers = self.service.workers as usize * self.service.replicas;
        let proxies = parts::proxies(&mut self.rng, workers).max(self.scenario.proxies);
        Scenario {
            proxies,
            services: vec![self.service],
            ..self.scenario
        }
    }

    /// The most that open-loop flows ask of one replica, in requests of the mean work a second.
    fn peak_demand(&self) -> f64 {
        let of_load = |load: &Load| {
            let rate = load
                .rates
                .iter()
                .map(|rate| rate.per_second)
                .fold(0.0, f64::max);
            let costs = load.costs.iter();
            let work = costs.map(|cost| self.work_in(cost).mean() * (1.0 - cost.rejected));
            rate * load.calls_in_all() * work.reduce(f64::max).unwrap_or(self.mean())
        };
        let loads = self.scenario.loads.iter();
        let loads = loads.filter(|load| load.backend.is_none() && load.poll.is_none());
        loads.map(of_load).sum::<f64>() / self.mean() / self.service.replicas as f64
    }

    fn work_in(&self, cost: &Cost) -> Work {
        cost.work.unwrap_or(self.service.work)
    }

    /// A finite service gets the fewest workers at which its peak is from half of a bearable load
    /// to all of it.
    fn size_service(&mut self, slowest: &Change) {
        if !self.is_finite {
            self.service.workers = AMPLE_WORKERS;
            return;
        }
        let wanted = self.peak_demand() / self.between(0.5, 1.0);
        let contention = self.rng.fork();
        for workers in 2..AMPLE_WORKERS {
            self.service.workers = workers;
            self.service.contention = parts::contention(&mut contention.clone(), workers.into());
            if self.service.replica_capacity(slowest) * parts::bearable_load(workers) >= wanted {
                break;
            }
        }
        self.service.max_running = parts::max_running(&mut self.rng, self.service.workers.into());
    }

    fn draw_deadlines(&mut self, slowest: &Change) {
        let drag = self.service.latency_at_capacity(slowest) / self.mean();
        for index in 0..self.scenario.loads.len() {
            let load = &self.scenario.loads[index];
            if load.deadline != UNDRAWN {
                continue;
            }
            let costs = load.costs.iter();
            let mut parts =
                Vec::from_iter(costs.clone().map(|cost| self.work_in(cost).times(drag)));
            parts.extend(costs.filter_map(|cost| cost.delay));
            if self.is_finite || parts.is_empty() {
                // It may wait behind the work of others.
                parts.push(self.service.work.times(drag));
            }
            let rng = self.rng.fork();
            let needed = |work: &Work| parts::patience(&mut rng.clone(), work, P9999) * work.mean();
            let one_call = parts.iter().map(needed).fold(0.0, f64::max);
            let deadline = one_call * f64::from(1 + load.self_calls.depth) + 2.0 * load.upload;
            let load = &mut self.scenario.loads[index];
            load.deadline = (deadline + self.extra_wait).max(SHORTEST_DEADLINE);
            // Until now it was a share of the deadline.
            load.route_timeout = load.route_timeout.map(|share| share * load.deadline);
        }
    }

    fn sicken_replica(&mut self, slowest: &Change) {
        let Some((mut change, excess)) = self.sick_replica else {
            return;
        };
        change.at = change.at.max(slowest.at);
        let demand = self.peak_demand();
        if !self.is_finite {
            change.workers = Some((2.0 * demand * self.mean()).ceil() as u32);
        }
        let workers = Change {
            workers: change.workers,
            ..Change::default()
        };
        change.slowdown = excess * self.service.replica_capacity(&workers) / demand;
        self.service.changes.push(change);
    }
}
