//! The traffic of a scenario.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Seconds, Work};

/// Like requests to one endpoint.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Load {
    pub name: String,
    /// An index into the scenario's services.
    pub service: usize,
    /// In order of time.
    pub rates: Vec<Rate>,
    /// Recorded requests in order of time, in place of `rates`. No file sets them.
    #[serde(skip)]
    pub replay: Arc<[Recorded]>,
    pub method: String,
    /// Each `{id}` in it is replaced by a random number.
    pub path: String,
    pub headers: BTreeMap<String, String>,
    /// Each caller has an address of its own, and a value of its own in `caller_header`.
    pub callers: u32,
    pub caller_header: Option<String>,
    /// Loads with the same group have the same callers. Without one, a load has its own.
    pub caller_group: Option<String>,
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
    /// In order of time. Before the first, a request costs its service's `work`.
    pub costs: Vec<Cost>,
    /// An index into its service's backends. The work is done there, and not by the replicas.
    pub backend: Option<usize>,
    /// Calls in a row, with one caller and one trace. They count as one request, which fails with
    /// any of them.
    pub calls: u32,
    /// Requests have a W3C `traceparent`. With several `calls` they always do.
    pub traced: bool,
    pub self_calls: SelfCalls,
    /// How long a closed-loop client waits between two requests, on average.
    pub think: Seconds,
    /// How long the request's body takes to send. The work starts when it has ended.
    pub upload: Seconds,
    /// The response begins at once, and ends after the work. The deadline is for its end.
    pub headers_first: bool,
    /// The proxy answers 504 this long after it has forwarded the whole request.
    pub route_timeout: Option<Seconds>,
    /// It reaches the service without passing a proxy.
    pub bypass: bool,
    /// It causes the trouble, so what it loses is not counted as harm.
    pub cause: bool,
    /// An overload should not touch it.
    pub protected: bool,
}

impl Default for Load {
    fn default() -> Self {
        Self {
            name: "load".into(),
            service: 0,
            rates: Vec::new(),
            replay: Arc::default(),
            method: "GET".into(),
            path: "/".into(),
            headers: BTreeMap::new(),
            callers: 10,
            caller_header: None,
            caller_group: None,
            proxy_weights: Vec::new(),
            thread_weights: Vec::new(),
            deadline: 1.0,
            retries: 0,
            obeys_retry_after: false,
            poll: None,
            stream: 0.0,
            costs: Vec::new(),
            backend: None,
            calls: 1,
            traced: false,
            self_calls: SelfCalls::default(),
            think: 0.0,
            upload: 0.0,
            headers_first: false,
            route_timeout: None,
            bypass: false,
            cause: false,
            protected: false,
        }
    }
}

impl Load {
    /// The calls that the service gets for each request that is served.
    pub fn calls_in_all(&self) -> f64 {
        f64::from(self.calls) * (1.0 + f64::from(self.self_calls.depth))
    }

    /// About how many requests arrive in `span`, besides those of closed-loop clients.
    pub fn expected(&self, span: &Range<Seconds>) -> f64 {
        let of_phase = |(index, rate): (usize, &Rate)| {
            let next = self.rates.get(index + 1);
            let from = rate.at.max(span.start);
            let to = next.map_or(span.end, |next| next.at.min(span.end));
            let length = (to - from).max(0.0);
            let once = f64::from(span.contains(&rate.at));
            let bursts = rate
                .every
                .map_or(once, |every| (length / every).ceil().max(once));
            length * rate.towards(next, from.midpoint(to)) + bursts * f64::from(rate.burst)
        };
        self.rates.iter().enumerate().map(of_phase).sum()
    }

    pub(crate) fn cost_at(&self, at: Seconds) -> Cost {
        let begun = self.costs.partition_point(|cost| cost.at <= at);
        self.costs[..begun].last().copied().unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Recorded {
    pub at: Seconds,
    pub work: Seconds,
}

/// After its work the service calls itself through the same proxy, and waits without a worker.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct SelfCalls {
    /// How many calls are nested in each request.
    pub depth: u32,
    /// They pass on the request's `traceparent`, if it has one.
    pub traced: bool,
    /// Without it, they have the load's path.
    pub path: Option<String>,
}

/// What the service does with a load's requests, from `at` until the load's next cost.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cost {
    pub at: Seconds,
    /// It holds a worker. Without it, the service's `work` applies.
    pub work: Option<Work>,
    /// A wait before the work, as for a dependency. It holds no worker.
    pub delay: Option<Work>,
    /// The share of requests that are never answered. They hold no worker.
    pub hung: f64,
    /// The share of requests that get `rejection_status` at once.
    pub rejected: f64,
    /// Such as 404, or 429 for a quota that the service keeps.
    pub rejection_status: u16,
}

impl Default for Cost {
    fn default() -> Self {
        Self {
            at: 0.0,
            work: None,
            delay: None,
            hung: 0.0,
            rejected: 0.0,
            rejection_status: 404,
        }
    }
}

impl Cost {
    pub fn work(at: Seconds, work: Work) -> Self {
        Self {
            at,
            work: Some(work),
            ..Self::default()
        }
    }
}

/// The rate of a load from `at` until its next rate.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rate {
    pub at: Seconds,
    /// Poisson arrivals, which do not wait for replies.
    pub per_second: f64,
    /// `per_second` is reached in a straight line from the rate before.
    pub ramp: bool,
    /// So many more arrive together, at `at`.
    pub burst: u32,
    /// The burst comes again at this interval.
    pub every: Option<Seconds>,
    /// Closed-loop clients. Each sends its next request when its last has ended.
    pub clients: u32,
}

impl Rate {
    pub fn from(at: Seconds, per_second: f64) -> Self {
        Self {
            at,
            per_second,
            ..Self::default()
        }
    }

    pub fn closed_loop(at: Seconds, clients: u32) -> Self {
        Self {
            at,
            clients,
            ..Self::default()
        }
    }

    /// Arrivals a second at `now`, which is between this rate and the next.
    pub(crate) fn towards(&self, next: Option<&Self>, now: Seconds) -> f64 {
        let ramp = next.filter(|next| next.ramp && next.at > self.at);
        ramp.map_or(self.per_second, |next| {
            let done = (now - self.at) / (next.at - self.at);
            self.per_second + done * (next.per_second - self.per_second)
        })
    }
}
