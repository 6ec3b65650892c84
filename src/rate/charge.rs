//! One request's charge to one bucket, as pure changes to the set that holds it.

use super::bucket::{Bucket, ChargeTag, Rate, Saved, StateBytes, with_bucket};
use super::set::{BucketSet, EvictionRank, Overflow};
use super::table::TableKind;
use super::{QuotaStatus, Throttle};
use crate::policy::{Mode, Quota, RateAlgorithm};
use crate::time::Micros;

/// Where a request's bucket is, and the terms on which it is charged.
#[derive(Clone, Copy, Debug)]
pub struct BucketRef {
    pub rule: usize,
    pub mode: Mode,
    pub algorithm: RateAlgorithm,
    pub quota: Quota,
    /// The highest cost in the rule. With less than this left, some request would be refused.
    pub highest_cost: u32,
    pub table: TableKind,
    pub id: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Charge {
    pub bucket: BucketRef,
    /// The quota's cost, until it is settled.
    pub amount: u32,
    pub status: QuotaStatus,
    pub hold_until: Option<Micros>,
    /// What storing it did to the rest of the set.
    pub overflow: Overflow,
    tag: ChargeTag,
}

type RankedBucket = (Saved<StateBytes>, EvictionRank);

impl BucketRef {
    /// A refusal spends nothing. It changes the set only to move the bucket to an edited rate.
    pub fn charge(self, set: &mut BucketSet) -> Result<Charge, Throttle> {
        let (charged, entry) = self.open(set, |bucket| self.try_take(bucket, set.now()));
        let overflow = entry.map(|entry| self.store(set, entry));
        charged.map(|charge| Charge {
            overflow: overflow.unwrap_or_default(),
            ..charge
        })
    }

    pub fn throttle(self, remaining: u32, wait: Micros) -> Throttle {
        Throttle::new(self.status(remaining, wait))
    }

    fn try_take(
        self,
        bucket: &mut dyn Bucket,
        now: Micros,
    ) -> (Result<Charge, Throttle>, Option<RankedBucket>) {
        // A cost above the capacity passes when the bucket is full, and leaves a debt.
        let most_spent = self.capacity().saturating_sub(self.quota.cost);
        let is_edited = bucket.rate() != self.rate();
        if is_edited && let Err(wait) = self.adopt_rate(bucket, most_spent) {
            return (Err(self.throttle(0, wait)), None);
        }
        if bucket.spent() > most_spent {
            let wait = bucket.time_until_spent(most_spent);
            let throttle = self.throttle(self.remaining(bucket), wait);
            return (Err(throttle), is_edited.then(|| self.entry(bucket)));
        }
        let delay = bucket.delay();
        let tag = bucket.take(self.quota.cost);
        let charge = Charge {
            bucket: self,
            amount: self.quota.cost,
            status: self.status_of(bucket),
            hold_until: (delay > 0).then(|| now.saturating_add(delay)),
            overflow: Overflow::default(),
            tag,
        };
        (Ok(charge), Some(self.entry(bucket)))
    }

    /// Moves a bucket that was saved under other figures to this rule's rate.
    ///
    /// If more was spent than now fits, it stays at the old rate as long as that repays the excess
    /// no later, and the error is the wait. Otherwise cutting 1,000 an hour to 10 would lock a
    /// caller out for 100 hours.
    fn adopt_rate(self, bucket: &mut dyn Bucket, most_spent: u32) -> Result<(), Micros> {
        let overflows = bucket.spent() > self.capacity();
        let old_wait = bucket.time_until_spent(most_spent);
        bucket.set_rate(self.rate());
        if overflows && old_wait <= bucket.time_until_spent(most_spent) {
            return Err(old_wait);
        }
        Ok(())
    }

    fn rate(self) -> Rate {
        let Quota { limit, period, .. } = self.quota;
        Rate { limit, period }
    }

    fn capacity(self) -> u32 {
        match self.algorithm {
            // The request that leaves at once does not wait, so it is not one of `burst`.
            RateAlgorithm::LeakyBucket => self.quota.burst.saturating_add(self.quota.cost),
            _ => self.quota.burst,
        }
    }

    fn remaining(self, bucket: &dyn Bucket) -> u32 {
        self.capacity().saturating_sub(bucket.spent())
    }

    fn status_of(self, bucket: &dyn Bucket) -> QuotaStatus {
        let spent = bucket.spent().min(self.capacity());
        let more_in = bucket.time_until_spent(spent.saturating_sub(1));
        self.status(self.capacity() - spent, more_in)
    }

    fn status(self, remaining: u32, more_in: Micros) -> QuotaStatus {
        QuotaStatus {
            rule: self.rule,
            limit: self.quota.limit,
            period: self.quota.period,
            remaining,
            more_in,
        }
    }

    fn open<T>(self, set: &BucketSet, act: impl FnOnce(&mut dyn Bucket) -> T) -> T {
        let saved = set.get(self.id).unwrap_or_default();
        with_bucket(self.algorithm, self.rate(), saved, set.now(), act)
    }

    fn entry(self, bucket: &dyn Bucket) -> RankedBucket {
        let remaining = self.remaining(bucket);
        let rank = if remaining < self.highest_cost {
            EvictionRank::THROTTLED
        } else {
            EvictionRank::by_share_spent(remaining, self.capacity())
        };
        (bucket.save(), rank)
    }

    fn store(self, set: &mut BucketSet, (saved, rank): RankedBucket) -> Overflow {
        set.put(self.id, saved.as_ref(), rank, self.table.set_capacity())
    }
}

impl Charge {
    /// The same charge with another amount. An amount of 0 is a refund.
    ///
    /// An increase is taken now, not when the request arrived. Otherwise a request that outlasts
    /// the period would only ever pay its estimate.
    pub fn amend(self, set: &mut BucketSet, amount: u32) -> Self {
        let is_increase = amount > self.amount;
        let (tag, status, entry) = self.bucket.open(set, |bucket| {
            let tag = if is_increase {
                bucket.take(amount - self.amount)
            } else {
                bucket.give_back(self.tag, self.amount - amount);
                self.tag
            };
            (
                tag,
                self.bucket.status_of(bucket),
                self.bucket.entry(bucket),
            )
        });
        let must_store = is_increase || set.get(self.bucket.id).is_some();
        let overflow = must_store.then(|| self.bucket.store(set, entry));
        Self {
            amount,
            status,
            overflow: overflow.unwrap_or_default(),
            tag,
            ..self
        }
    }
}
