//! Lets `limit` out each `period`, evenly spaced, while others wait their turn.

use super::{Bucket, ChargeTag, Rate, Saved, StateBytes, TokenBucket};
use crate::time::Micros;

/// The queue is a token bucket's deficit: a request leaves once all before it have been repaid.
pub struct LeakyBucket(TokenBucket);

impl LeakyBucket {
    pub fn load(rate: Rate, saved: Saved<&[u8]>, now: Micros) -> Self {
        Self(TokenBucket::load(rate, saved, now))
    }
}

impl Bucket for LeakyBucket {
    fn rate(&self) -> Rate {
        self.0.rate()
    }

    fn set_rate(&mut self, rate: Rate) {
        self.0.set_rate(rate);
    }

    fn spent(&self) -> u32 {
        self.0.spent()
    }

    fn time_until_spent(&self, target: u32) -> Micros {
        self.0.time_until_spent(target)
    }

    fn delay(&self) -> Micros {
        self.0.time_until_spent(0)
    }

    fn take(&mut self, amount: u32) -> ChargeTag {
        self.0.take(amount)
    }

    fn give_back(&mut self, tag: ChargeTag, amount: u32) {
        // Those behind it already have their times. Shortening the queue would give the next
        // arrival the same time as one of them, so only the last turn can be taken back.
        if tag == self.0.full_at() {
            self.0.give_back(tag, amount);
        }
    }

    fn save(&self) -> Saved<StateBytes> {
        self.0.save()
    }
}
