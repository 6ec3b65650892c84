//! The services through which many proxies act as one.

use serde::Deserialize;

use crate::time::Micros;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fleet {
    pub rate_limit_service: Option<RateLimitService>,
    pub etcd: Option<Etcd>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RateLimitService {
    pub cluster: String,
    pub authority: String,
    pub domain: String,
    pub timeout: Micros,
    pub on_failure: OnFailure,
}

/// What a fleet rule does while the rate limit service cannot be asked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum OnFailure {
    /// The rule's own limit applies, per proxy.
    #[default]
    Local,
    Allow,
    Deny,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Etcd {
    pub cluster: String,
    pub authority: String,
    /// Has no trailing slash.
    pub prefix: String,
}
