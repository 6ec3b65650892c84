//! What is simulated. Every field has a default, so a description need only say what differs.

mod load;
mod service;

use std::ops::Range;

use serde::{Deserialize, Serialize};
use spillway::time::{Micros, SECOND};

pub use load::{Cost, Load, Rate, Recorded, SelfCalls};
pub use service::{Backend, Change, Contention, Pause, Service, Work};

/// A span, or an instant counted from the start of the run.
pub type Seconds = f64;

pub fn micros(span: Seconds) -> Micros {
    (span * SECOND as f64).round() as Micros
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Scenario {
    pub seed: u64,
    /// For how long requests arrive. The run goes on until all have ended.
    pub seconds: Seconds,
    /// Requests due earlier show in the timeline, but not in the tallies.
    pub judged_from: Seconds,
    /// Nor are those due from this on. Without it, all the rest are judged.
    pub judged_until: Option<Seconds>,
    /// Between two points of the timeline.
    pub interval: Seconds,
    /// They share nothing but the services.
    pub proxies: usize,
    /// Envoy's threads in each proxy.
    pub threads: usize,
    /// Callbacks this close together run at once: one can come between another's read and write.
    pub race_window: Seconds,
    /// How long one thread takes to wake another.
    pub wake_delay: Seconds,
    /// The proxies' wall clocks differ by up to this much. The default is what NTP achieves.
    pub clock_skew: Seconds,
    /// The time that a request takes of its Envoy thread. A busy thread delays the others.
    pub proxy_cpu: Seconds,
    /// How often a calling Envoy, between the clients and each proxy, retries the filter's 5xx.
    pub mesh_retries: u32,
    pub services: Vec<Service>,
    pub loads: Vec<Load>,
    pub faults: Vec<Fault>,
}

impl Default for Scenario {
    fn default() -> Self {
        Self {
            seed: 0,
            seconds: 30.0,
            judged_from: 0.0,
            judged_until: None,
            interval: 1.0,
            proxies: 1,
            threads: 2,
            race_window: 0.0,
            wake_delay: 0.0001,
            clock_skew: 0.02,
            proxy_cpu: 0.0,
            mesh_retries: 0,
            services: vec![Service::default()],
            loads: Vec::new(),
            faults: Vec::new(),
        }
    }
}

impl Scenario {
    /// Requests that are due in this span count in the tallies.
    pub fn judged(&self) -> Range<Seconds> {
        self.judged_from..self.judged_until.unwrap_or(self.seconds).min(self.seconds)
    }

    pub fn with_seed(&self, seed: u64) -> Self {
        Self {
            seed,
            ..self.clone()
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Fault {
    pub at: Seconds,
    pub proxy: usize,
    pub kind: FaultKind,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum FaultKind {
    /// The thread's VM gets no more callbacks, and a new one takes its place.
    Trap { thread: usize },
    /// The thread's callbacks all run this much later.
    Stall { thread: usize, seconds: Seconds },
    /// The proxy's wall clock jumps, forward or back.
    ClockStep { seconds: Seconds },
}
