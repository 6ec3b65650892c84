//! Estimates the last `period` from two fixed windows, as if the earlier was spent evenly.

use super::{Bucket, Mark, Saved, State, left_of, product, saturate};
use crate::policy::Quota;
use crate::time::Micros;

pub struct SlidingCounter {
    quota: Quota,
    now: Micros,
    /// The end of the current window.
    ends_at: Micros,
    previous: u32,
    current: u32,
}

impl SlidingCounter {
    pub fn load(quota: Quota, saved: Saved<&[u8]>, now: Micros) -> Self {
        let [previous, current]: [u32; 2] = saved.read();
        let saved_end = saved.idle_at.saturating_sub(quota.period);
        let (ends_at, previous, current) = if previous == 0 && current == 0 {
            (now.saturating_add(quota.period), 0, 0)
        } else if now < saved_end {
            (saved_end, previous, current)
        } else {
            (saved.idle_at, current, 0)
        };
        Self {
            quota,
            now,
            ends_at,
            previous,
            current,
        }
    }

    /// How much of the previous window is still within one period of now.
    fn overlap(&self) -> Micros {
        self.ends_at.saturating_sub(self.now)
    }

    /// The longest overlap at which a window that held `spent` counts for at most `room`.
    fn overlap_within(&self, spent: u32, room: u32) -> Micros {
        let too_much = product(room.saturating_add(1), self.quota.period);
        saturate(too_much.saturating_sub(1) / u128::from(spent.max(1)))
    }
}

impl Bucket for SlidingCounter {
    fn capacity(&self) -> u32 {
        self.quota.limit
    }

    fn remaining(&self) -> u32 {
        // Rounded down, or a limit of 1 would admit one request in two periods.
        let carried = product(self.previous, self.overlap()) / u128::from(self.quota.period.max(1));
        left_of(self.quota.limit, carried + u128::from(self.current))
    }

    fn wait_for(&self, amount: u32) -> Micros {
        let room = self.quota.limit.saturating_sub(amount);
        let (overlap, bearable) = match room.checked_sub(self.current) {
            Some(room) => (self.overlap(), self.overlap_within(self.previous, room)),
            None => (
                self.overlap().saturating_add(self.quota.period),
                self.overlap_within(self.current, room),
            ),
        };
        overlap.saturating_sub(bearable)
    }

    fn take(&mut self) -> Mark {
        self.current = self.current.saturating_add(self.quota.cost);
        Mark(self.ends_at)
    }

    fn give_back(&mut self, Mark(window_end): Mark) {
        if window_end == self.ends_at {
            self.current = self.current.saturating_sub(self.quota.cost);
        } else if window_end.saturating_add(self.quota.period) == self.ends_at {
            self.previous = self.previous.saturating_sub(self.quota.cost);
        }
    }

    fn save(&self) -> Saved<State> {
        let idle_at = self.ends_at.saturating_add(self.quota.period);
        Saved::new(idle_at, [self.previous, self.current])
    }
}
