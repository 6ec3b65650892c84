//! One quota for many proxies, through Envoy's rate limit service.
//!
//! A proxy asks for hits in small batches and keeps them in a lease that its workers share, so
//! most requests of a busy key neither call nor wait. A request that finds the lease empty waits
//! in its worker's line for that key, which has one call under way at a time.

mod answer;
mod claim;
mod health;
mod lease;
mod ledger;
mod quotas;
mod refusal;
mod teller;
#[cfg(test)]
mod tests;
pub mod wire;

pub use health::faults;
pub use quotas::Quotas;

use crate::policy::Mode;
use crate::rate::{Standing, Throttle};
use claim::Claim;

/// How a request fared with all of its fleet rules.
pub type Verdict = Result<Pass, Throttle>;

/// What an admitted request took from the fleet's quotas.
#[derive(Debug, Default)]
pub struct Pass {
    /// A rule in `observe` mode that would have refused.
    pub observed: Option<usize>,
    paid: Vec<(Claim, Option<Standing>)>,
}

impl Pass {
    /// Where the caller stands with the quotas that the service has told of.
    pub fn standings(&self) -> impl Iterator<Item = Standing> {
        let enforced = self
            .paid
            .iter()
            .filter(|(claim, _)| claim.mode == Mode::Enforce);
        enforced.filter_map(|(_, standing)| *standing)
    }
}
