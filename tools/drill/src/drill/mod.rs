//! What happens in each drill, and what counts as passing it.

mod incidents;
mod overloads;
mod variation;

use std::ops::Range;

use serde_json::{Value, json};

pub use self::overloads::spike;
pub use self::variation::Variation;
use crate::load::{Load, Record, Retries, Traffic};
use crate::score::{Measure, Target};
use crate::service::Spec;
use crate::time::{Rate, Seconds};

const DEADLINE: Seconds = 1.0;
/// How long most drills run before their trouble starts.
const CALM: Seconds = 6.0;

#[derive(Clone, Debug)]
pub struct Drill {
    pub name: &'static str,
    pub story: &'static str,
    /// Each is an upstream cluster, behind the path that [`path_to`] gives.
    pub services: Vec<Spec>,
    pub load: Load,
    /// Requests that are due in this time count.
    pub judged: Range<Seconds>,
    /// Separate Envoys in front of the same services.
    pub proxies: usize,
    /// How often a calling Envoy, between the clients and the proxies, retries a 5xx.
    pub calling_envoy_retries: Option<u32>,
    pub policy: Value,
    pub baseline: Option<Baseline>,
    pub targets: Vec<Target>,
}

/// Spillway without the feature that a drill is about. It runs in place of the other contenders.
#[derive(Clone, Debug)]
pub struct Baseline {
    pub label: &'static str,
    pub policy: Value,
}

pub fn all(variation: &Variation) -> Vec<Drill> {
    let builders = overloads::ALL.iter().chain(incidents::ALL);
    builders
        .map(|build| variation.finish(build(variation)))
        .collect()
}

pub fn path_to(service: usize) -> String {
    format!("/service-{service}")
}

/// Names the two headers that the load carries, and tunes nothing.
pub fn policy() -> Value {
    json!({"class": {"header": "x-request-class"}, "caller": [{"header": "x-caller"}]})
}

pub fn policy_with(section: &str, value: Value) -> Value {
    let mut policy = policy();
    policy[section] = value;
    policy
}

/// 400 requests a second.
fn usual_service() -> Spec {
    Spec::new(16, 0.040)
}

impl Drill {
    /// One service at `load` times its capacity: 10% critical, 60% normal and 30% background, from
    /// ten callers.
    fn new(name: &'static str, service: Spec, load: &Rate, judged: Range<Seconds>) -> Self {
        let rate = load.times(service.capacity());
        let classes = [("critical", 0.1), ("normal", 0.6), ("background", 0.3)];
        let traffic = classes.map(|(class, share)| Traffic {
            path: path_to(0),
            class,
            callers: 0..10,
            rate: rate.times(share),
            protected: class == "critical",
        });
        Self {
            name,
            story: "",
            services: vec![service],
            load: Load {
                traffic: traffic.into(),
                // The last judged requests face the same competition as the first.
                duration: judged.end + DEADLINE,
                deadline: DEADLINE,
                retries: Retries::Never,
            },
            judged,
            proxies: 1,
            calling_envoy_retries: None,
            policy: policy(),
            baseline: None,
            targets: Vec::new(),
        }
    }

    /// The three measures that every drill shows, then those that only its targets name.
    pub fn measures(&self) -> Vec<Measure> {
        let named = self.targets.iter().map(|target| target.measure);
        let own = named.filter(|measure| !Measure::USUAL.contains(measure));
        Measure::USUAL.into_iter().chain(own).collect()
    }

    pub fn protects(&self, record: &Record) -> bool {
        self.load.traffic[record.traffic].protected
    }

    pub fn target(&self, measure: Measure) -> Option<&Target> {
        self.targets.iter().find(|target| target.measure == measure)
    }
}

/// Goodput of at least `goodput` percent, with the protected requests served within `p99_ms`.
///
/// `p99_ms` is for the usual service. It grows with the slowest work of a varied one.
fn overload_targets(variation: &Variation, goodput: f64, p99_ms: f64) -> Vec<Target> {
    let scale = variation.apply(usual_service()).work_p99() / usual_service().work_p99();
    vec![
        Measure::Goodput.at_least(goodput),
        Measure::Protected.at_least(99.0),
        Measure::ProtectedP99.at_most((p99_ms * scale).round()),
    ]
}

fn healthy_targets() -> Vec<Target> {
    vec![
        Measure::Goodput.at_least(99.9),
        Measure::Protected.at_least(99.9),
    ]
}
