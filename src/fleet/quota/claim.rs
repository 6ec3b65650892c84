//! What a request owes to one fleet rule, and the call that asks for it.

use std::hash::{Hash, Hasher};

use prost::Message;
use sha2::{Digest, Sha256};

use super::lease::Lease;
use super::reply::FleetWindow;
use super::wire::{self, Descriptor, EnvoyGrpc, GrpcService, Pair, RateLimitRequest};
use crate::Call;
use crate::policy::{Mode, Quota, RateLimit, RateLimitService};
use crate::rate::{QuotaStatus, Throttle};
use crate::request::Request;
use crate::store::Secret;
use crate::time::Micros;

#[derive(Clone, Copy, Debug)]
pub struct Claim {
    pub rule: usize,
    pub mode: Mode,
    /// The rule's own, of which only the cost counts for the fleet.
    pub quota: Quota,
    /// Names the lease, and the call for it.
    pub id: u64,
    /// The descriptor's `key`, if the rule has a `per`.
    key: Option<u128>,
}

impl Claim {
    pub fn new(
        (index, rule): (usize, &RateLimit),
        request: &Request,
        domain: &str,
        secret: Secret,
    ) -> Self {
        let key = (!rule.per.is_empty()).then(|| {
            let mut hasher = KeyHasher::default();
            for per in &rule.per {
                request.hash_per(per, &mut hasher);
            }
            hasher.key()
        });
        let mut hasher = secret.hasher();
        (domain, &rule.name, key).hash(&mut hasher);
        Self {
            rule: index,
            mode: rule.mode,
            quota: rule.tier_for(request).1.quota_for(request).0,
            id: hasher.finish(),
            key,
        }
    }

    pub fn call(&self, service: &RateLimitService, rule: &str, hits: u32) -> Call {
        let mut entries = vec![Pair::new("rule", rule)];
        entries.extend(self.key.map(|key| Pair::new("key", format!("{key:032x}"))));
        let message = RateLimitRequest {
            domain: service.domain.clone(),
            descriptors: vec![Descriptor { entries }],
            hits_addend: hits,
        };
        let envoy_grpc = Some(EnvoyGrpc {
            cluster_name: service.cluster.clone(),
            authority: service.authority.clone(),
        });
        Call::Grpc {
            target: GrpcService { envoy_grpc }.encode_to_vec(),
            service: wire::SERVICE,
            method: wire::METHOD,
            message: message.encode_to_vec(),
            timeout: service.timeout,
        }
    }

    pub fn status(&self, window: FleetWindow) -> QuotaStatus {
        QuotaStatus {
            rule: self.rule,
            limit: window.limit,
            period: window.period,
            remaining: window.remaining,
            more_in: window.resets_within,
        }
    }

    /// What to tell the caller, if the lease's last answer was a refusal that probably still holds.
    pub fn refusal(&self, lease: &Lease, now: Micros) -> Option<Throttle> {
        let wait = lease.expected_wait(self.quota.cost, now)?;
        Some(self.throttle(lease.window(now), wait))
    }

    /// The rule's own figures stand in for those of a service that tells none.
    pub fn throttle(&self, window: Option<FleetWindow>, wait: Micros) -> Throttle {
        let own = (self.quota.limit, self.quota.period);
        let (limit, period) = window.map_or(own, |window| (window.limit, window.period));
        Throttle::new(self.status(FleetWindow {
            limit,
            period,
            remaining: 0,
            resets_within: wait,
        }))
    }
}

/// Proxies share no secret, so the hash is a cryptographic one: no caller can collide with another on purpose.
#[derive(Default)]
struct KeyHasher(Sha256);

impl KeyHasher {
    fn key(&self) -> u128 {
        let digest = self.0.clone().finalize();
        digest.first_chunk().copied().map_or(0, u128::from_be_bytes)
    }
}

impl Hasher for KeyHasher {
    fn write(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    fn finish(&self) -> u64 {
        self.key() as u64
    }
}
