//! Estimates the last `period` from two fixed windows, as if the earlier was spent evenly. What a
//! window holds above the limit is a debt, and is carried into the next.

use super::{Bucket, ChargeTag, Rate, Saved, StateBytes, product, to_amount, to_span};
use crate::time::Micros;

pub struct SlidingCounter {
    rate: Rate,
    now: Micros,
    /// The end of the current window.
    ends_at: Micros,
    previous: u32,
    current: u32,
}

impl SlidingCounter {
    pub fn load(rate: Rate, saved: Saved<&[u8]>, now: Micros) -> Self {
        let [previous, current] = saved.read();
        let saved_end = match (previous, current) {
            (0, 0) => now.saturating_add(rate.period),
            _ => saved.idle_at.saturating_sub(afterlife(rate, current)),
        };
        let ended = rate.windows_ended(saved_end, now);
        let (previous, current) = advance(rate, (previous, current), ended);
        Self {
            rate,
            now,
            ends_at: saved_end.saturating_add(rate.periods(ended)),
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
        let too_much = product(room.saturating_add(1), self.rate.period);
        to_span(too_much.saturating_sub(1) / u128::from(spent.max(1)))
    }
}

/// The previous and the current count once so many more windows have ended.
fn advance(rate: Rate, (previous, current): (u32, u32), windows: u32) -> (u32, u32) {
    let Some(earlier_windows) = windows.checked_sub(1) else {
        return (previous, current);
    };
    let last_ended = rate.repay(current, earlier_windows);
    (last_ended.min(rate.limit), rate.repay(last_ended, 1))
}

/// How long after its window's end a count still has an effect.
fn afterlife(rate: Rate, current: u32) -> Micros {
    rate.periods(rate.windows_owed(current).saturating_add(1))
}

impl Bucket for SlidingCounter {
    fn rate(&self) -> Rate {
        self.rate
    }

    fn set_rate(&mut self, rate: Rate) {
        // The overlap means something else under another period, so only the sum is kept.
        if rate.period != self.rate.period {
            (self.previous, self.current) = (0, self.spent());
        }
        self.ends_at = self.rate.window_end_under(rate, self.ends_at, self.now);
        self.rate = rate;
    }

    fn spent(&self) -> u32 {
        // Rounded down, or a limit of 1 would admit one request in two periods.
        let carried = product(self.previous, self.overlap()) / u128::from(self.rate.period);
        to_amount(carried + u128::from(self.current))
    }

    fn time_until_spent(&self, target: u32) -> Micros {
        // First whole windows must end until the current count fits. Then the previous must fade.
        let windows = self
            .current
            .saturating_sub(target)
            .div_ceil(self.rate.limit);
        let (previous, current) = advance(self.rate, (self.previous, self.current), windows);
        let until_faded = self.overlap().saturating_add(self.rate.periods(windows));
        until_faded.saturating_sub(self.overlap_within(previous, target.saturating_sub(current)))
    }

    fn take(&mut self, amount: u32) -> ChargeTag {
        self.current = self.current.saturating_add(amount);
        ChargeTag(self.ends_at)
    }

    fn give_back(&mut self, ChargeTag(window_end): ChargeTag, amount: u32) {
        if window_end == self.ends_at {
            self.current = self.current.saturating_sub(amount);
        } else if window_end.saturating_add(self.rate.period) == self.ends_at {
            self.previous = self.previous.saturating_sub(amount);
        }
    }

    fn save(&self) -> Saved<StateBytes> {
        let idle_at = self
            .ends_at
            .saturating_add(afterlife(self.rate, self.current));
        let counts = [self.previous, self.current];
        Saved::new(idle_at, self.rate, bytemuck::bytes_of(&counts))
    }
}
