//! Rate limits that are exact across workers, in bounded memory.
//!
//! A rule, a quota and a request's `per` values hash to the id of a bucket. The id picks a set,
//! which is one shared record, and the rule's algorithm reads and changes the bucket in it.

mod account;
mod bucket;
mod direction;
mod limiter;
mod set;
mod table;
#[cfg(test)]
pub(crate) mod tests;

pub use limiter::Limiter;
pub(crate) use {
    bucket::Saved,
    set::{Rank, Set},
    table::{Keys, Table},
};

use smallvec::SmallVec;

use crate::policy::Mode;
use crate::time::Micros;
use account::Charge;

/// What an admitted request was charged.
#[derive(Debug, Default)]
pub struct Receipt {
    /// A leaky bucket lets the request go at this instant.
    pub hold_until: Option<Micros>,
    /// A rule in `observe` mode that would have refused.
    pub observed: Option<usize>,
    charges: SmallVec<[Charge; 1]>,
}

impl Receipt {
    /// Where the caller stands with each enforced rule.
    pub fn standings(&self) -> impl Iterator<Item = &Standing> {
        let enforced = |charge: &&Charge| charge.account.mode == Mode::Enforce;
        let charges = self.charges.iter().filter(enforced);
        charges.map(|charge| &charge.standing)
    }

    /// Tells the caller of the rule's fleet quota instead, if less remains of that.
    pub fn tighten(&mut self, fleet: Standing) {
        for Charge { standing, .. } in &mut self.charges {
            if standing.rule == fleet.rule && fleet.remaining < standing.remaining {
                *standing = fleet;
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
    pub standing: Standing,
}

impl Throttle {
    pub fn new(standing: Standing) -> Self {
        Self {
            rule: standing.rule,
            retry_after: standing.more_in,
            standing,
        }
    }
}

/// What a caller is told about one rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Standing {
    pub rule: usize,
    pub limit: u32,
    pub period: Micros,
    pub remaining: u32,
    /// How long until `remaining` rises or, in a refusal, until it is enough.
    pub more_in: Micros,
}
