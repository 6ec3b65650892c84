//! One request's claim on one bucket, as pure changes to the set that holds it.

use super::bucket::{Bucket, Mark, Saved, State, with_bucket};
use super::set::{Crowding, Rank, Set};
use super::table::Table;
use super::{Standing, Throttle};
use crate::policy::{Mode, Quota, RateAlgorithm};
use crate::time::Micros;

#[derive(Clone, Copy, Debug)]
pub struct Account {
    pub rule: usize,
    pub mode: Mode,
    pub algorithm: RateAlgorithm,
    pub quota: Quota,
    /// The highest cost in the rule. With less than this left, some request would be refused.
    pub dearest: u32,
    pub table: Table,
    pub id: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Charge {
    pub account: Account,
    pub standing: Standing,
    pub hold_until: Option<Micros>,
    pub crowding: Crowding,
    mark: Mark,
}

impl Account {
    /// A refusal leaves the set as it was.
    pub fn charge(self, set: &mut Set) -> Result<Charge, Throttle> {
        let (mut charge, (saved, rank)) = self.with_bucket(set, |bucket| {
            if bucket.remaining() < self.quota.cost {
                return Err(self.throttle(bucket.remaining(), bucket.wait_for(self.quota.cost)));
            }
            let delay = bucket.delay();
            let mark = bucket.take();
            let remaining = bucket.remaining();
            let charge = Charge {
                account: self,
                standing: self.standing(remaining, bucket.wait_for(remaining.saturating_add(1))),
                hold_until: (delay > 0).then(|| set.now().saturating_add(delay)),
                crowding: Crowding::default(),
                mark,
            };
            Ok((charge, self.entry(bucket, remaining)))
        })?;
        charge.crowding = set.put(self.id, saved.as_ref(), rank, self.table.room());
        Ok(charge)
    }

    pub fn throttle(self, remaining: u32, wait: Micros) -> Throttle {
        Throttle::new(self.standing(remaining, wait))
    }

    fn standing(self, remaining: u32, more_in: Micros) -> Standing {
        Standing {
            rule: self.rule,
            limit: self.quota.limit,
            period: self.quota.period,
            remaining,
            more_in,
        }
    }

    fn with_bucket<T>(self, set: &Set, act: impl FnOnce(&mut dyn Bucket) -> T) -> T {
        let saved = set.get(self.id).unwrap_or_default();
        with_bucket(self.algorithm, self.quota, saved, set.now(), act)
    }

    fn entry(self, bucket: &dyn Bucket, remaining: u32) -> (Saved<State>, Rank) {
        let rank = if remaining < self.dearest {
            Rank::THROTTLED
        } else {
            Rank::by_share_spent(remaining, bucket.capacity())
        };
        (bucket.save(), rank)
    }
}

impl Charge {
    /// Returns whether the set changed, which it does not if the bucket is gone.
    pub fn undo(&self, set: &mut Set) -> bool {
        let account = self.account;
        if set.get(account.id).is_none() {
            return false;
        }
        let (saved, rank) = account.with_bucket(set, |bucket| {
            bucket.give_back(self.mark);
            account.entry(bucket, bucket.remaining())
        });
        set.put(account.id, saved.as_ref(), rank, account.table.room());
        true
    }
}
