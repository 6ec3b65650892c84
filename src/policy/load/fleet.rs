//! `fleet`.

use serde::Deserialize;

use super::error::{At, PolicyError, Result, quote};
use super::scalars::{Interval, OneLine};
use crate::policy::{Etcd, Fleet, OnFailure, RateLimitService};
use crate::time::{MILLISECOND, Micros};

const DEFAULT_QUOTA_TIMEOUT: Micros = 100 * MILLISECOND;

#[derive(Default, Deserialize)]
#[cfg_attr(
    feature = "schema",
    derive(schemars::JsonSchema),
    schemars(rename = "Fleet")
)]
#[serde(deny_unknown_fields)]
pub(super) struct WrittenFleet {
    /// Asked by the rate limits that have `scope: fleet`.
    rate_limit_service: Option<WrittenRateLimitService>,
    /// Holds the switches of all proxies.
    etcd: Option<WrittenEtcd>,
}

#[derive(Deserialize)]
#[cfg_attr(
    feature = "schema",
    derive(schemars::JsonSchema),
    schemars(rename = "RateLimitService")
)]
#[serde(deny_unknown_fields)]
struct WrittenRateLimitService {
    cluster: OneLine,
    /// Default: the host in the cluster's name.
    authority: Option<OneLine>,
    /// Default: the policy's name.
    domain: Option<OneLine>,
    /// Default: 100ms.
    timeout: Option<Interval>,
    /// Default: local.
    on_failure: Option<OnFailure>,
}

#[derive(Deserialize)]
#[cfg_attr(
    feature = "schema",
    derive(schemars::JsonSchema),
    schemars(rename = "Etcd")
)]
#[serde(deny_unknown_fields)]
struct WrittenEtcd {
    cluster: OneLine,
    /// Default: the host in the cluster's name.
    authority: Option<OneLine>,
    /// Default: /spillway/ and the policy's name.
    prefix: Option<OneLine>,
}

impl WrittenFleet {
    pub(super) fn compile(self, policy_name: Option<&str>) -> Result<Fleet> {
        let service = self
            .rate_limit_service
            .map(|service| service.compile(policy_name));
        Ok(Fleet {
            rate_limit_service: service.transpose().at("rate_limit_service")?,
            etcd: self
                .etcd
                .map(|etcd| etcd.compile(policy_name))
                .transpose()
                .at("etcd")?,
        })
    }
}

/// A constant default would make unrelated services share quotas or switches.
fn required_without_name(field: &str) -> PolicyError {
    PolicyError::new(format_args!(
        "`{field}` is required, since the policy has no `name`"
    ))
}

impl WrittenRateLimitService {
    fn compile(self, policy_name: Option<&str>) -> Result<RateLimitService> {
        let domain = self
            .domain
            .map(|OneLine(domain)| domain)
            .or(policy_name.map(str::to_owned));
        Ok(RateLimitService {
            authority: authority(self.authority, &self.cluster)?,
            cluster: self.cluster.0,
            domain: domain.ok_or_else(|| required_without_name("domain"))?,
            timeout: self
                .timeout
                .map_or(DEFAULT_QUOTA_TIMEOUT, |Interval(timeout)| timeout),
            on_failure: self.on_failure.unwrap_or_default(),
        })
    }
}

impl WrittenEtcd {
    fn compile(self, policy_name: Option<&str>) -> Result<Etcd> {
        let prefix = match (self.prefix, policy_name) {
            (Some(OneLine(prefix)), _) => prefix.trim_end_matches('/').to_owned(),
            (None, Some(name)) => format!("/spillway/{name}"),
            (None, None) => return Err(required_without_name("prefix")),
        };
        if prefix.is_empty() {
            return Err(
                PolicyError::found("the root", "a prefix such as /spillway/shop").at("prefix"),
            );
        }
        Ok(Etcd {
            authority: authority(self.authority, &self.cluster)?,
            cluster: self.cluster.0,
            prefix,
        })
    }
}

/// The `:authority` of calls to a cluster. Istio's names, `outbound|PORT|SUBSET|HOST`, are not valid as one.
pub(super) fn authority(written: Option<OneLine>, OneLine(cluster): &OneLine) -> Result<String> {
    let is_valid = |host: &str| {
        !host.is_empty()
            && host
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"-._:[]".contains(&byte))
    };
    match written {
        Some(OneLine(host)) if is_valid(&host) => Ok(host),
        Some(OneLine(host)) => {
            Err(PolicyError::found(quote(&host), "a host, with or without a port").at("authority"))
        }
        None => cluster
            .rsplit('|')
            .next()
            .filter(|host| is_valid(host))
            .map(str::to_owned)
            .ok_or_else(|| {
                PolicyError::new(format_args!(
                    "`authority` is required, since {} is not a host name",
                    quote(cluster)
                ))
            }),
    }
}
