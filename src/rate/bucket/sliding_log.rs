//! Admits `limit` in any span of one `period`, by remembering when each unit was spent.
//!
//! A debt adds no entries. Each unit of it keeps the entry that would expire next for another period.

use prost::Message;

use super::{Bucket, ChargeTag, Rate, Saved, StateBytes};
use crate::policy::MAX_LOG_LIMIT;
use crate::time::Micros;

pub struct SlidingLog {
    rate: Rate,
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
    pub fn load(rate: Rate, saved: Saved<&[u8]>, now: Micros) -> Self {
        let gaps = Gaps::decode(saved.state).unwrap_or_default();
        let mut expiry = saved.idle_at;
        let instants = gaps.latest_first.into_iter().map(|gap| {
            expiry = expiry.saturating_sub(gap);
            expiry
        });
        let mut expiries: Vec<_> = instants.take_while(|&expiry| expiry > now).collect();
        expiries.reverse();
        Self {
            rate,
            now,
            expiries,
        }
    }

    /// Spreads a debt over the entries, soonest first and round again.
    fn postpone(&mut self, debt: u32) {
        let entries = self.spent().max(1);
        for (position, expiry) in (0..).zip(&mut self.expiries) {
            let periods = debt / entries + u32::from(position < debt % entries);
            *expiry = expiry.saturating_add(self.rate.periods(periods));
        }
        self.expiries.sort_unstable();
    }
}

impl Bucket for SlidingLog {
    fn rate(&self) -> Rate {
        self.rate
    }

    fn set_rate(&mut self, rate: Rate) {
        self.expiries.retain_mut(|expiry| {
            *expiry = (expiry.saturating_add(rate.period)).saturating_sub(self.rate.period);
            *expiry > self.now
        });
        self.rate = rate;
    }

    fn spent(&self) -> u32 {
        self.expiries.len() as u32
    }

    fn time_until_spent(&self, target: u32) -> Micros {
        let last_to_go = self.expiries.iter().nth_back(target as usize);
        last_to_go.map_or(0, |expiry| expiry.saturating_sub(self.now))
    }

    fn take(&mut self, amount: u32) -> ChargeTag {
        let expiry = self.now.saturating_add(self.rate.period);
        // The rate comes from shared data, so its limit is bounded again here.
        let room = (self.rate.limit.min(MAX_LOG_LIMIT)).saturating_sub(self.spent());
        let place = self.expiries.partition_point(|&other| other <= expiry);
        let entries = std::iter::repeat_n(expiry, amount.min(room) as usize);
        self.expiries.splice(place..place, entries);
        if amount > room {
            self.postpone(amount - room);
        }
        ChargeTag(expiry)
    }

    fn give_back(&mut self, ChargeTag(charged): ChargeTag, mut amount: u32) {
        self.expiries.retain(|&expiry| {
            let returned = expiry == charged && amount > 0;
            amount -= u32::from(returned);
            !returned
        });
    }

    fn save(&self) -> Saved<StateBytes> {
        let idle_at = self.expiries.last().copied().unwrap_or_default();
        let mut later = idle_at;
        let gap_to = |&expiry| std::mem::replace(&mut later, expiry).saturating_sub(expiry);
        let latest_first = self.expiries.iter().rev().map(gap_to).collect();
        Saved::new(idle_at, self.rate, &Gaps { latest_first }.encode_to_vec())
    }
}
