//! Regains `limit` tokens in each `period`, evenly.

use super::{Bucket, ChargeTag, Rate, Saved, StateBytes, product, to_amount, to_span};
use crate::time::Micros;

pub struct TokenBucket {
    rate: Rate,
    now: Micros,
    /// The missing tokens times the period. In this unit each microsecond repays exactly `limit`,
    /// so a rate that does not divide its period never drifts.
    deficit: u128,
}

impl TokenBucket {
    pub fn load(rate: Rate, saved: Saved<&[u8]>, now: Micros) -> Self {
        let rounded_up = product(rate.limit, saved.idle_at.saturating_sub(now));
        let deficit = rounded_up.saturating_sub(saved.read::<u32>().into());
        Self { rate, now, deficit }
    }

    /// When the bucket is full again, which also tags the latest charge.
    pub fn full_at(&self) -> ChargeTag {
        ChargeTag(self.now.saturating_add(self.time_until_spent(0)))
    }
}

impl Bucket for TokenBucket {
    fn rate(&self) -> Rate {
        self.rate
    }

    fn set_rate(&mut self, rate: Rate) {
        // Whole tokens and the fraction are scaled apart, so that neither product overflows.
        let old_period = u128::from(self.rate.period);
        let whole = product(to_amount(self.deficit / old_period), rate.period);
        let fraction = self.deficit % old_period * u128::from(rate.period) / old_period;
        (self.rate, self.deficit) = (rate, whole + fraction);
    }

    fn spent(&self) -> u32 {
        to_amount(self.deficit.div_ceil(self.rate.period.into()))
    }

    fn time_until_spent(&self, target: u32) -> Micros {
        let excess = self
            .deficit
            .saturating_sub(product(target, self.rate.period));
        to_span(excess.div_ceil(self.rate.limit.into()))
    }

    fn take(&mut self, amount: u32) -> ChargeTag {
        self.deficit += product(amount, self.rate.period);
        self.full_at()
    }

    fn give_back(&mut self, ChargeTag(repaid_at): ChargeTag, amount: u32) {
        // Without this charge the bucket might have stood full meanwhile. Returning what has been
        // repaid since would let a later burst be too large.
        let unpaid = product(self.rate.limit, repaid_at.saturating_sub(self.now));
        let returned = product(amount, self.rate.period).min(unpaid);
        self.deficit = self.deficit.saturating_sub(returned);
    }

    fn save(&self) -> Saved<StateBytes> {
        let span = self.time_until_spent(0);
        // Less than one microsecond's refill, so below `limit`.
        let rounding = product(self.rate.limit, span).saturating_sub(self.deficit) as u32;
        let full_at = self.now.saturating_add(span);
        Saved::new(full_at, self.rate, bytemuck::bytes_of(&rounding))
    }
}
