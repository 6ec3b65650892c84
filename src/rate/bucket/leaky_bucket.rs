//! Lets `limit` out each `period`, evenly spaced, while at most `burst` wait their turn.

use super::{Bucket, Mark, Saved, State, TokenBucket};
use crate::policy::Quota;
use crate::time::Micros;

/// The line is a token bucket's debt: a request leaves once all before it have been paid for.
pub struct LeakyBucket(TokenBucket);

impl LeakyBucket {
    pub fn load(quota: Quota, saved: Saved<&[u8]>, now: Micros) -> Self {
        // The request that leaves at once does not wait, so it is not one of `burst`.
        let burst = quota.burst.saturating_add(quota.cost);
        Self(TokenBucket::load(Quota { burst, ..quota }, saved, now))
    }
}

impl Bucket for LeakyBucket {
    fn capacity(&self) -> u32 {
        self.0.capacity()
    }

    fn remaining(&self) -> u32 {
        self.0.remaining()
    }

    fn wait_for(&self, amount: u32) -> Micros {
        self.0.wait_for(amount)
    }

    fn delay(&self) -> Micros {
        self.0.time_to_fill()
    }

    fn take(&mut self) -> Mark {
        self.0.take()
    }

    fn give_back(&mut self, mark: Mark) {
        // Those behind it already have their times. Shortening the line would give the next
        // arrival the same time as one of them, so only the last turn can be taken back.
        if mark == self.0.full_at() {
            self.0.give_back(mark);
        }
    }

    fn save(&self) -> Saved<State> {
        self.0.save()
    }
}
