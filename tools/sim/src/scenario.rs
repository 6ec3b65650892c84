//! What is simulated. Every field has a default, so a description need only say what differs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use spillway::time::{Micros, SECOND};

/// A span, or an instant counted from the start of the run.
pub type Seconds = f64;

pub(crate) fn micros(span: Seconds) -> Micros {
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
            interval: 1.0,
            proxies: 1,
            threads: 2,
            race_window: 0.0,
            wake_delay: 0.0001,
            services: vec![Service::default()],
            loads: Vec::new(),
            faults: Vec::new(),
        }
    }
}

/// An upstream cluster. It finishes work whose client has left.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Service {
    pub name: String,
    /// The number in flight at which its throughput peaks.
    pub workers: u32,
    pub work: Work,
    pub contention: Contention,
    /// The most that run at once under `share` or `gradual`, as in a thread pool. Others queue.
    pub max_running: Option<u32>,
    /// The share of its work that a browned-out or soft-killed request still costs.
    pub degraded_cost: f64,
    /// In order of time.
    pub changes: Vec<Change>,
}

impl Default for Service {
    fn default() -> Self {
        Self {
            name: "service".into(),
            workers: 16,
            work: Work::default(),
            contention: Contention::Queue,
            max_running: None,
            degraded_cost: 1.0,
            changes: Vec::new(),
        }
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
    /// All run at once. Past `workers` each is slower by `(in flight / workers) ^ exponent`, so
    /// above 1 throughput falls.
    Share { exponent: f64 },
    /// Each request slows the others, as in the universal scalability law. `serial` is the share
    /// of the work that only one can do at a time.
    Gradual { serial: f64 },
}

/// The state of a service from `at` until its next change.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Change {
    pub at: Seconds,
    /// How many times longer its work takes.
    pub slowdown: f64,
    pub workers: Option<u32>,
    /// The share of requests that get a 500 at once.
    pub errors: f64,
    /// Requests past this many in flight get a 503 at once.
    pub refuses_past: Option<u32>,
    /// It takes requests and makes no progress.
    pub hung: bool,
}

impl Default for Change {
    fn default() -> Self {
        Self {
            at: 0.0,
            slowdown: 1.0,
            workers: None,
            errors: 0.0,
            refuses_past: None,
            hung: false,
        }
    }
}

/// Like requests with Poisson arrivals, which do not wait for replies.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Load {
    pub name: String,
    /// An index into the scenario's services.
    pub service: usize,
    /// In order of time.
    pub rates: Vec<Rate>,
    pub method: String,
    pub path: String,
    pub headers: BTreeMap<String, String>,
    /// Each caller has an address of its own, and a value of its own in `caller_header`.
    pub callers: u32,
    pub caller_header: Option<String>,
    /// The weight of each proxy, and of each thread in it. Empty means even.
    pub proxy_weights: Vec<f64>,
    pub thread_weights: Vec<f64>,
    /// How long a client waits for a response to begin, in each attempt.
    pub deadline: Seconds,
    /// Further attempts after a refusal, an error or the deadline.
    pub retries: u32,
    /// Otherwise a retry comes at once.
    pub obeys_retry_after: bool,
    /// A long poll: the service answers after this long, and does no work.
    pub poll: Option<Seconds>,
    /// How long the response goes on after it has begun.
    pub stream: Seconds,
}

impl Default for Load {
    fn default() -> Self {
        Self {
            name: "load".into(),
            service: 0,
            rates: Vec::new(),
            method: "GET".into(),
            path: "/".into(),
            headers: BTreeMap::new(),
            callers: 10,
            caller_header: None,
            proxy_weights: Vec::new(),
            thread_weights: Vec::new(),
            deadline: 1.0,
            retries: 0,
            obeys_retry_after: false,
            poll: None,
            stream: 0.0,
        }
    }
}

/// The rate of a load from `at` until its next rate.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rate {
    pub at: Seconds,
    pub per_second: f64,
    /// So many more arrive together, at `at`.
    pub burst: u32,
}

impl Rate {
    pub fn from(at: Seconds, per_second: f64) -> Self {
        Self {
            at,
            per_second,
            burst: 0,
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
