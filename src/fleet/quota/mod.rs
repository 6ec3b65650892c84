//! One quota for many proxies, through Envoy's rate limit service.
//!
//! A proxy asks for hits in small batches and keeps them in a lease that its workers share, so
//! most requests of a busy key neither call nor wait. A request that finds the lease empty waits
//! for its worker's call for that key, of which there is one at a time.

mod breaker;
mod claim;
mod health;
mod lease;
mod lease_client;
mod lease_store;
mod over_limit;
mod quotas;
mod reply;
#[cfg(test)]
mod tests;
pub mod wire;

pub use health::faults;
pub use quotas::Quotas;

use crate::policy::Mode;
use crate::rate::{QuotaStatus, Throttle};
use claim::Claim;

/// How a request fared with all of its fleet rules.
pub type QuotaVerdict = Result<FleetReceipt, Throttle>;

/// What an admitted request took from the fleet's quotas.
#[derive(Debug, Default)]
pub struct FleetReceipt {
    /// A rule in `observe` mode that would have refused.
    pub observed: Option<usize>,
    grants: Vec<Grant>,
}

/// What a request took from one lease.
#[derive(Clone, Copy, Debug)]
struct Grant {
    claim: Claim,
    /// The claim's cost, until it is settled.
    hits: u32,
    status: Option<QuotaStatus>,
}

impl FleetReceipt {
    /// Where the caller stands with the quotas whose figures the service has sent.
    pub fn statuses(&self) -> impl Iterator<Item = QuotaStatus> {
        let is_enforced = |grant: &&Grant| grant.claim.mode == Mode::Enforce;
        let enforced = self.grants.iter().filter(is_enforced);
        enforced.filter_map(|grant| grant.status)
    }
}
