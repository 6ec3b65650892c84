//! A scenario that was drawn at random.

use std::fmt;

use serde_json::Value;

use super::load_policy;
use crate::outcome::Outcome;
use crate::scenario::{Contention, Load, Scenario, Service};
use crate::simulation::Simulation;

pub struct Case {
    /// What happens in it.
    pub story: String,
    /// The kinds of event in it.
    pub kinds: Vec<&'static str>,
    pub scenario: Scenario,
    pub policy: Value,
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
        Simulation::new(&self.scenario, load_policy(&self.policy)).finish()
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
            replicas,
            workers,
            work,
            contention,
            ..
        } = &services[0];
        let shape = if work.slow_share > 0.0 { "mixed, " } else { "" };
        write!(
            f,
            "seed {seed}: {}; {replicas} x {workers} workers of {:.0} ms ({shape}sigma {:.1}), \
             {contention:.2?}, {proxies} proxies, deadline {:.2} s",
            self.story,
            work.mean() * 1e3,
            work.sigma,
            loads[0].deadline,
        )
    }
}
