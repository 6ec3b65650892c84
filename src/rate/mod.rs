//! Rate limits that are exact across workers, in bounded memory.
//!
//! A rule, its tier and a request's `per` values hash to the id of a bucket. The id picks a set,
//! which is one shared record, and the rule's algorithm reads and changes the bucket in it.

mod bucket;
mod charge;
mod cost;
mod direction;
mod limiter;
mod set;
mod table;
#[cfg(test)]
pub(crate) mod tests;
mod tier_ids;

pub use cost::{CostReading, CostReport};
pub use limiter::Limiter;
pub(crate) use {
    bucket::Saved,
    set::{BucketSet, EvictionRank},
    table::{SetKeys, TableKind},
};

use smallvec::SmallVec;

use crate::Context;
use crate::policy::{Mode, Policy};
use crate::time::Micros;
use charge::Charge;
use cost::CostWatch;

/// What an admitted request was charged.
#[derive(Debug, Default)]
pub struct Receipt {
    /// A leaky bucket lets the request go at this instant.
    pub hold_until: Option<Micros>,
    /// A rule in `observe` mode that would have refused.
    pub observed: Option<usize>,
    charges: SmallVec<[Charge; 1]>,
    costs: Vec<CostWatch>,
}

impl Receipt {
    /// Where the caller stands with each enforced rule.
    pub fn statuses(&self) -> impl Iterator<Item = &QuotaStatus> {
        let enforced = |charge: &&Charge| charge.bucket.mode == Mode::Enforce;
        let charges = self.charges.iter().filter(enforced);
        charges.map(|charge| &charge.status)
    }

    /// Whether any rule takes the request's cost from a header or from metadata.
    pub fn has_reported_costs(&self) -> bool {
        !self.costs.is_empty()
    }

    /// The rules whose cost the report holds, each with its figure.
    pub fn read_costs(&mut self, report: CostReport) -> SmallVec<[(usize, u32); 1]> {
        let read = |cost: &mut CostWatch| Some((cost.rule, cost.read(report)?));
        self.costs.iter_mut().filter_map(read).collect()
    }

    /// Counts whether each cost was reported, once the request has ended.
    pub fn count_costs(&self, cx: &mut Context, policy: &Policy) {
        for cost in &self.costs {
            if let Some(rule) = policy.rate_limits.get(cost.rule) {
                cost.count(cx, rule);
            }
        }
    }

    /// Tells the caller of the rule's fleet quota instead, if less remains of that.
    pub fn tighten(&mut self, fleet: QuotaStatus) {
        for Charge { status, .. } in &mut self.charges {
            if status.rule == fleet.rule && fleet.remaining < status.remaining {
                *status = fleet;
            }
        }
    }
}

/// A refusal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Throttle {
    pub rule: usize,
    /// The same request can pass after this long, and no sooner.
    pub retry_after: Micros,
    pub status: QuotaStatus,
}

impl Throttle {
    pub fn new(status: QuotaStatus) -> Self {
        Self {
            rule: status.rule,
            retry_after: status.more_in,
            status,
        }
    }
}

/// What a caller is told about one rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QuotaStatus {
    pub rule: usize,
    pub limit: u32,
    pub period: Micros,
    pub remaining: u32,
    /// How long until `remaining` rises or, in a refusal, until it is enough.
    pub more_in: Micros,
}
