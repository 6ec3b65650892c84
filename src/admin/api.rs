//! The admin API's documents. The filter writes them and the CLI reads them.
//!
//! A CLI may meet a proxy of another release, so states are plain text, and a missing field takes
//! its default. `dashboard/types.d.ts` describes the same documents.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use crate::degrade::AuditEntry;

/// Where a write holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    #[default]
    Proxy,
    Fleet,
}

/// `GET /status`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    pub name: Option<String>,
    pub mode: String,
    pub note: Option<String>,
    pub scope: Scope,
    pub time: String,
    pub counting_since: Option<String>,
    pub token: Viewer,
    pub pools: Vec<Pool>,
    pub features: Vec<Feature>,
    pub brownout: Brownout,
    pub shed: Shed,
    /// Overrides of features that the policy does not have, and of pools that this proxy does not.
    pub unused_orders: Vec<UnusedOrder>,
    pub signals: Vec<Signal>,
    pub quotas: Vec<Quota>,
    pub throttled: Vec<Throttled>,
    #[serde(flatten)]
    pub fleet: Option<FleetStatus>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Viewer {
    pub name: String,
    pub role: String,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Pool {
    pub name: String,
    pub mode: String,
    pub state: String,
    /// The evidence for the state, in a sentence.
    pub reason: String,
    pub order: Option<Order>,
    pub algorithm: String,
    pub limit: Option<u32>,
    pub in_flight: u32,
    pub queue_depth: u32,
    pub queue_size: u32,
    pub queue_delay_ms: f64,
    pub latency_p95_ms: f64,
    pub latency_p99_ms: f64,
    pub shed_ratio: f64,
    pub error_ratio: f64,
    pub brownout: Switch,
    pub outcomes: BTreeMap<String, u64>,
    #[serde(flatten)]
    pub breakdown: PoolBreakdown,
}

/// Who uses a pool's slots. Each list has the heaviest first.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PoolBreakdown {
    /// The likeliest cause of trouble comes first.
    pub suspects: Vec<Suspect>,
    pub endpoints: Vec<Group>,
    pub callers: Vec<Group>,
    pub hosts: Vec<Group>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Suspect {
    /// `endpoint`, `caller` or `host`.
    pub kind: String,
    pub name: String,
    /// The rest of a sentence that begins with the kind and the name.
    pub detail: String,
}

/// The requests of one endpoint, caller or host, over the last few seconds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Group {
    pub name: String,
    /// How many it holds on average, and their share of the pool's slot time.
    pub slots: f64,
    pub share: f64,
    /// Requests a second, those that were shed included.
    pub rate: f64,
    /// How long one holds its slot.
    pub latency_ms: Option<f64>,
    pub calm_latency_ms: Option<f64>,
    pub shed_ratio: f64,
    pub error_ratio: f64,
}

/// What features, brownouts and `shed` rules have in common.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Switch {
    pub state: String,
    pub percent: u64,
    pub cause: Option<String>,
    pub pools: Vec<String>,
    pub when: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Feature {
    pub name: String,
    pub mode: String,
    pub kill: String,
    pub group: Option<String>,
    pub owner: Option<String>,
    pub effect: Option<String>,
    pub order: Option<Order>,
    #[serde(flatten)]
    pub switch: Switch,
}

/// An operator's override.
#[derive(Debug, Serialize, Deserialize)]
pub struct Order {
    pub state: String,
    /// Of a pinned pool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<u32>,
    pub who: String,
    pub reason: String,
    pub time: String,
    pub expires: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct UnusedOrder {
    pub switch: String,
    #[serde(flatten)]
    pub order: Order,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Brownout {
    pub state: String,
    pub order: Option<Order>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Shed {
    pub class: String,
    pub order: Option<Order>,
    pub rules: Vec<ShedRule>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ShedRule {
    pub name: String,
    pub mode: String,
    #[serde(flatten)]
    pub switch: Switch,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Signal {
    pub name: String,
    pub source: String,
    pub value: Option<f64>,
    pub age_ms: Option<u64>,
    pub stale: bool,
    pub problem: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Quota {
    pub rule: String,
    pub error: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Throttled {
    pub caller: String,
    pub rule: String,
    pub count: u64,
}

/// The fields of the status that only a proxy with etcd has.
#[derive(Debug, Serialize, Deserialize)]
pub struct FleetStatus {
    pub revision: u64,
    pub etcd: Etcd,
    pub proxies: Vec<Proxy>,
    pub proxy_count: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Etcd {
    pub prefix: String,
    pub up: bool,
    pub problem: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Proxy {
    pub name: String,
    pub id: String,
    pub revision: u64,
    #[serde(rename = "self")]
    pub is_self: bool,
}

/// `GET /audit`. Only a proxy with etcd has more than `entries`.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Audit {
    /// Oldest first.
    pub entries: Vec<AuditEntry>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<Scope>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stored: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unreadable: Option<usize>,
}

/// The answer to a `PUT`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Receipt {
    pub switch: String,
    /// `shed` has `class` in its place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<u32>,
    pub changed: bool,
    pub expires: Option<String>,
    pub scope: Scope,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<u64>,
}

/// The body of every refusal.
#[derive(Debug, Serialize, Deserialize)]
pub struct Error {
    pub status: u16,
    pub detail: String,
    /// Only for a write that etcd did not confirm: `false`, or `null` if it may have been stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changed: Option<Option<bool>>,
}
