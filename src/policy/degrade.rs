//! What gives way under pressure, and the signals that say when.

use serde::Deserialize;

use super::Mode;
use crate::time::Micros;

#[derive(Clone, Debug, PartialEq)]
pub struct Brownout {
    /// `None` is the default trigger, which is relative to the pool's limit.
    pub when: Option<Trigger>,
    pub ramp: Micros,
    pub retry_after: Micros,
}

/// Turns on at `enter`, and off once the signal has stayed at `exit` for `hold`.
///
/// The two are never equal, and `enter` below `exit` watches a falling value. For signals that
/// are spans of time, both are in microseconds.
#[derive(Clone, Debug, PartialEq)]
pub struct Trigger {
    pub signal: Signal,
    /// A named pool or an upstream cluster. `None` is the request's own pool.
    pub pool: Option<String>,
    pub enter: f64,
    pub exit: f64,
    pub hold: Micros,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    QueueDepth,
    QueueDelay,
    InFlight,
    LatencyP95,
    LatencyP99,
    ShedRatio,
    ErrorRatio,
    /// An index into the policy's `signals`.
    Outside(usize),
}

impl Signal {
    pub const BUILT_IN: [(&str, Self); 7] = [
        ("queue_depth", Self::QueueDepth),
        ("queue_delay", Self::QueueDelay),
        ("in_flight", Self::InFlight),
        ("latency_p95", Self::LatencyP95),
        ("latency_p99", Self::LatencyP99),
        ("shed_ratio", Self::ShedRatio),
        ("error_ratio", Self::ErrorRatio),
    ];

    /// As the policy spells it.
    pub fn name(self, outside: &[OutsideSignal]) -> &str {
        let name = match self {
            Self::Outside(index) => outside.get(index).map(|signal| signal.name.as_str()),
            _ => Self::BUILT_IN
                .iter()
                .find_map(|&(name, signal)| (signal == self).then_some(name)),
        };
        name.unwrap_or_default()
    }

    /// Whether its values are spans of time.
    pub fn is_time(self) -> bool {
        matches!(self, Self::QueueDelay | Self::LatencyP95 | Self::LatencyP99)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Feature {
    pub name: String,
    pub mode: Mode,
    pub kill: Kill,
    pub disabled: bool,
    pub when: Option<Trigger>,
    pub ramp: Micros,
    pub group: Option<String>,
    pub owner: Option<String>,
    pub effect: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Kill {
    /// The filter answers in the service's place.
    #[default]
    Hard,
    /// The request goes on, marked, and the service skips the feature.
    Soft,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ShedRule {
    pub name: String,
    pub mode: Mode,
    pub when: Trigger,
    pub retry_after: Option<Micros>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutsideSignal {
    pub name: String,
    pub source: SignalSource,
    /// An older value counts as no pressure.
    pub max_age: Micros,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SignalSource {
    /// In lower case.
    ResponseHeader(String),
    /// A field of the ORCA load report, such as `cpu_utilization` or `named_metrics.x`.
    Orca(String),
    Prometheus {
        cluster: String,
        authority: String,
        path: String,
        query: String,
        every: Micros,
    },
}
