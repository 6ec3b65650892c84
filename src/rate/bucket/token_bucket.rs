//! Holds `burst` tokens and gains `limit` of them each `period`, evenly.

use super::{Bucket, Mark, Saved, State, left_of, product, saturate};
use crate::policy::Quota;
use crate::time::Micros;

pub struct TokenBucket {
    quota: Quota,
    now: Micros,
    /// The missing tokens times the period. In this unit each microsecond repays exactly `limit`,
    /// so a rate that does not divide its period never drifts.
    debt: u128,
}

impl TokenBucket {
    pub fn load(quota: Quota, saved: Saved<&[u8]>, now: Micros) -> Self {
        let rounded_up = product(quota.limit, saved.idle_at.saturating_sub(now));
        let debt = rounded_up.saturating_sub(saved.read::<u32>().into());
        Self { quota, now, debt }
    }

    pub fn time_to_fill(&self) -> Micros {
        self.time_to_repay(self.debt)
    }

    /// The mark of the latest charge.
    pub fn full_at(&self) -> Mark {
        Mark(self.now.saturating_add(self.time_to_fill()))
    }

    fn time_to_repay(&self, debt: u128) -> Micros {
        saturate(debt.div_ceil(self.quota.limit.max(1).into()))
    }

    fn price(&self) -> u128 {
        product(self.quota.cost, self.quota.period)
    }
}

impl Bucket for TokenBucket {
    fn capacity(&self) -> u32 {
        self.quota.burst
    }

    fn remaining(&self) -> u32 {
        let missing = self.debt.div_ceil(self.quota.period.max(1).into());
        left_of(self.quota.burst, missing)
    }

    fn wait_for(&self, amount: u32) -> Micros {
        let bearable = product(self.quota.burst.saturating_sub(amount), self.quota.period);
        self.time_to_repay(self.debt.saturating_sub(bearable))
    }

    fn take(&mut self) -> Mark {
        self.debt += self.price();
        self.full_at()
    }

    fn give_back(&mut self, Mark(repaid_at): Mark) {
        // Without this charge the bucket might have stood full meanwhile. Returning what has been
        // repaid since would let a later burst be too large.
        let unpaid = product(self.quota.limit, repaid_at.saturating_sub(self.now));
        self.debt = self.debt.saturating_sub(self.price().min(unpaid));
    }

    fn save(&self) -> Saved<State> {
        let span = self.time_to_fill();
        // Less than one microsecond's refill, so below `limit`.
        let rounding = product(self.quota.limit, span).saturating_sub(self.debt) as u32;
        Saved::new(self.now.saturating_add(span), rounding)
    }
}
