//! The upstream clusters of a scenario.

use fastrand::Rng;
use serde::{Deserialize, Serialize};

use super::Seconds;
use crate::random::lognormal;

/// An upstream cluster. It finishes work whose client has left.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Service {
    pub name: String,
    /// Hosts behind a round-robin balancer. Each has `workers` of its own.
    pub replicas: usize,
    /// The number in flight at which the throughput of a replica peaks.
    pub workers: u32,
    pub work: Work,
    pub contention: Contention,
    /// The most that run at once under `share` or `gradual`, as in a thread pool. Others queue.
    pub max_running: Option<u32>,
    /// The share of its work that a browned-out or soft-killed request still costs.
    pub degraded_cost: f64,
    /// The same for a request that is both. Without it, `degraded_cost` applies.
    pub doubly_degraded_cost: Option<f64>,
    /// In order of time.
    pub changes: Vec<Change>,
    pub pauses: Vec<Pause>,
    /// Bottlenecks that only the loads that name them use.
    pub backends: Vec<Backend>,
}

impl Default for Service {
    fn default() -> Self {
        Self {
            name: "service".into(),
            replicas: 1,
            workers: 16,
            work: Work::default(),
            contention: Contention::Queue,
            max_running: None,
            degraded_cost: 1.0,
            doubly_degraded_cost: None,
            changes: Vec::new(),
            pauses: Vec::new(),
            backends: Vec::new(),
        }
    }
}

impl Service {
    /// Workers behind a queue, with lognormal work.
    pub fn new(workers: u32, mean_ms: f64) -> Self {
        Self {
            workers,
            work: Work::of(mean_ms),
            ..Self::default()
        }
    }

    /// The most requests a second that all its replicas can serve, before any change.
    pub fn capacity(&self) -> f64 {
        self.replicas as f64 * self.replica_capacity(&Change::default())
    }

    /// The most requests a second that one replica can serve in this state.
    pub(crate) fn replica_capacity(&self, state: &Change) -> f64 {
        self.workers_in(state) / self.latency_at_capacity(state)
    }

    /// The mean.
    pub(crate) fn latency_at_capacity(&self, state: &Change) -> Seconds {
        self.work.mean() / self.speed(state, self.workers_in(state), 0.0)
    }

    pub(crate) fn workers_in(&self, state: &Change) -> f64 {
        state.workers.unwrap_or(self.workers).into()
    }

    /// Of each running request. 1 is that of an idle service.
    pub(crate) fn speed(&self, state: &Change, running: f64, queued: f64) -> f64 {
        if state.hung {
            return 0.0;
        }
        let workers = self.workers_in(state);
        let drag = match self.contention {
            Contention::Queue => 1.0,
            Contention::Batch { drag } => 1.0 + drag * (running - 1.0).max(0.0),
            Contention::Thrash { penalty } => 1.0 + penalty * queued / workers,
            Contention::Share { exponent } => (running / workers).max(1.0).powf(exponent),
            Contention::Gradual { serial } => {
                let crosstalk = (1.0 - serial) / (workers * workers);
                1.0 + (running - 1.0).max(0.0) * (serial + crosstalk * running)
            }
        };
        1.0 / (drag * state.slowdown)
    }
}

/// How long a request takes on an idle service: lognormal, around one of two means.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Work {
    pub mean_ms: f64,
    pub sigma: f64,
    /// The share of requests whose mean is `slow_ms`.
    pub slow_share: f64,
    pub slow_ms: f64,
}

impl Default for Work {
    fn default() -> Self {
        Self {
            mean_ms: 40.0,
            sigma: 0.5,
            slow_share: 0.0,
            slow_ms: 0.0,
        }
    }
}

impl Work {
    /// With the usual spread.
    pub fn of(mean_ms: f64) -> Self {
        Self {
            mean_ms,
            ..Self::default()
        }
    }

    /// A cache in front of something slow.
    pub fn cached(hit_rate: f64, hit_ms: f64, miss_ms: f64) -> Self {
        Self {
            slow_share: 1.0 - hit_rate,
            slow_ms: miss_ms,
            ..Self::of(hit_ms)
        }
    }

    /// The same shape, `factor` times as long.
    pub fn times(self, factor: f64) -> Self {
        Self {
            mean_ms: self.mean_ms * factor,
            slow_ms: self.slow_ms * factor,
            ..self
        }
    }

    /// A request of the slower kind that is so many standard deviations above its median.
    pub(crate) fn tail(&self, deviations: f64) -> Seconds {
        self.mean_ms.max(self.slow_ms) * (self.sigma * (deviations - self.sigma / 2.0)).exp() / 1e3
    }

    pub(crate) fn draw(&self, rng: &mut Rng) -> Seconds {
        let is_slow = rng.f64() < self.slow_share;
        let mean_ms = if is_slow { self.slow_ms } else { self.mean_ms };
        mean_ms / 1e3 * lognormal(rng, self.sigma)
    }

    /// Over both kinds of request.
    pub fn mean(&self) -> Seconds {
        (self.mean_ms + self.slow_share * (self.slow_ms - self.mean_ms)) / 1e3
    }
}

/// What a service does with many requests at once.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Contention {
    /// Those past `workers` wait in an unbounded queue, oldest first.
    Queue,
    /// The same queue, but throughput is divided by
    /// `1 + penalty * (in flight - workers) / workers`.
    Thrash { penalty: f64 },
    /// All run at once. Past `workers` each is slower by `(in flight / workers) ^ exponent`, so
    /// above 1 throughput falls.
    Share { exponent: f64 },
    /// Each request slows the others, as in the universal scalability law. `serial` is the share
    /// of the work that only one can do at a time.
    Gradual { serial: f64 },
    /// As a language model's server, it runs up to `workers` in one batch, and queues the rest. Each
    /// further request in the batch adds `drag` to the time of every step.
    Batch { drag: f64 },
}

/// The state of a service from `at` until its next change.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Change {
    pub at: Seconds,
    /// The only replica that it applies to, counted from 0.
    pub replica: Option<usize>,
    /// How many times longer its work takes.
    pub slowdown: f64,
    pub workers: Option<u32>,
    /// The share of requests that get a 500 at once.
    pub errors: f64,
    /// Requests past this many in flight get `refusal_status` at once.
    pub refuses_past: Option<u32>,
    /// Usually 503 or 429.
    pub refusal_status: u16,
    /// It takes requests and makes no progress.
    pub hung: bool,
}

impl Default for Change {
    fn default() -> Self {
        Self {
            at: 0.0,
            replica: None,
            slowdown: 1.0,
            workers: None,
            errors: 0.0,
            refuses_past: None,
            refusal_status: 503,
            hung: false,
        }
    }
}

impl Change {
    pub fn slowdown(at: Seconds, slowdown: f64) -> Self {
        Self {
            at,
            slowdown,
            ..Self::default()
        }
    }
}

/// All replicas stop, as in a garbage collection, and then go on where they were.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Pause {
    pub at: Seconds,
    pub seconds: Seconds,
    /// It begins again at this interval, for as long as requests arrive.
    pub every: Option<Seconds>,
}

/// Workers behind a queue, such as a small database. Its service's changes and pauses pass it by.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Backend {
    pub workers: u32,
}
