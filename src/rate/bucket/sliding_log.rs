//! Admits `limit` in any span of one `period`, by remembering when each unit was spent.

use prost::Message;

use super::{Bucket, Mark, Saved, State, left_of};
use crate::policy::Quota;
use crate::time::Micros;

pub struct SlidingLog {
    quota: Quota,
    now: Micros,
    /// When each spent unit comes back, soonest first.
    expiries: Vec<Micros>,
}

/// As varints, the gaps between expiries take one to five bytes where an instant takes eight.
#[derive(Message)]
struct Gaps {
    /// Counting back from `idle_at`, which is the last expiry.
    #[prost(uint64, repeated, tag = "1")]
    latest_first: Vec<Micros>,
}

impl SlidingLog {
    pub fn load(quota: Quota, saved: Saved<&[u8]>, now: Micros) -> Self {
        let gaps = Gaps::decode(saved.state).unwrap_or_default();
        let mut expiry = saved.idle_at;
        let instants = gaps.latest_first.into_iter().map(|gap| {
            expiry = expiry.saturating_sub(gap);
            expiry
        });
        let mut expiries: Vec<_> = instants.take_while(|&expiry| expiry > now).collect();
        expiries.reverse();
        Self {
            quota,
            now,
            expiries,
        }
    }
}

impl Bucket for SlidingLog {
    fn capacity(&self) -> u32 {
        self.quota.limit
    }

    fn remaining(&self) -> u32 {
        left_of(self.quota.limit, self.expiries.len() as u128)
    }

    fn wait_for(&self, amount: u32) -> Micros {
        let may_stay = self.quota.limit.saturating_sub(amount) as usize;
        let last_to_go = self.expiries.iter().nth_back(may_stay);
        last_to_go.map_or(0, |expiry| expiry.saturating_sub(self.now))
    }

    fn take(&mut self) -> Mark {
        let expiry = self.now.saturating_add(self.quota.period);
        let units = std::iter::repeat_n(expiry, self.quota.cost as usize);
        self.expiries.extend(units);
        Mark(expiry)
    }

    fn give_back(&mut self, Mark(charged): Mark) {
        let mut owed = self.quota.cost;
        self.expiries.retain(|&expiry| {
            let returned = expiry == charged && owed > 0;
            owed -= u32::from(returned);
            !returned
        });
    }

    fn save(&self) -> Saved<State> {
        let idle_at = self.expiries.last().copied().unwrap_or_default();
        let mut later = idle_at;
        let gap_to = |&expiry| std::mem::replace(&mut later, expiry).saturating_sub(expiry);
        let latest_first = self.expiries.iter().rev().map(gap_to).collect();
        let state = Gaps { latest_first }.encode_to_vec().into();
        Saved { idle_at, state }
    }
}
