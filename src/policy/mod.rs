//! The policy, compiled into types that cannot be wrong.

mod admin;
mod degrade;
mod fleet;
mod load;
mod parameters;
mod pool;
mod rate;
mod responses;
#[cfg(test)]
pub(crate) mod testing;
mod unreachable;

pub use admin::{Admin, Role, Token};
pub use degrade::{
    Brownout, Feature, Kill, OutsideSignal, ShedRule, Signal, SignalSource, Trigger,
};
pub use fleet::{Etcd, Fleet, OnFailure, RateLimitService};
pub use load::limits::{self, MAX_LOG_LIMIT};
pub use load::{PolicyError, Step, nearest, parse_duration};
pub use parameters::Parameters;
pub use pool::{Limit, Order, Pool, Queue, Release, Reserve};
pub use rate::{CostSource, Quota, RateAlgorithm, RateLimit, ReportedCost, Scope, Tier};
pub use responses::{RateLimitHeaders, ReplyShape, Responses};

// The parts of a policy that a request evaluates by itself. `request` does not depend on `policy`.
pub use crate::request::{
    CallerRule, CallerSource, CertificateField, Class, Identity, Per, TrustedHops,
};

use std::rc::Rc;

use serde::Deserialize;

use crate::request::{Match, Rules};

#[derive(Clone, Debug)]
pub struct Policy {
    /// `None` stands for the plugin's name.
    pub name: Option<String>,
    /// The same for the same policy, in every VM.
    pub fingerprint: u64,
    /// `Observe` here is already folded into every rule, pool and feature.
    pub mode: Mode,
    pub identity: Identity,
    pub exempt: Rules<()>,
    pub trust_marks: Option<Match>,
    pub sends_baggage: bool,
    pub rate_limits: Rules<RateLimit>,
    /// How many buckets the rate table holds.
    pub tracked_callers: u32,
    /// The settings of each upstream cluster's own pool.
    pub default_pool: Pool,
    pub pools: Rules<Pool>,
    pub features: Rules<Feature>,
    pub signals: Vec<OutsideSignal>,
    pub shed: Rules<ShedRule>,
    pub responses: Responses,
    pub admin: Option<Admin>,
    pub fleet: Fleet,
    pub telemetry: Telemetry,
    /// No configuration sets these. The simulator does, to see what each is worth.
    pub parameters: Rc<Parameters>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    #[default]
    Enforce,
    /// Changes no traffic, and reports what would have been done.
    Observe,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Telemetry {
    pub access_log: bool,
    pub labels: LabelStyle,
}

/// How labels are spelled inside stat names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum LabelStyle {
    #[default]
    Auto,
    Envoy,
    Istio,
}
