//! Admits `limit` in a window of one `period`. A debt is carried into the next windows.
//!
//! A window opens with its caller's first request. If windows followed the clock, every refused
//! caller would return at the same instant.

use super::{Bucket, ChargeTag, Rate, Saved, StateBytes};
use crate::time::Micros;

pub struct FixedWindow {
    rate: Rate,
    now: Micros,
    ends_at: Micros,
    spent: u32,
}

impl FixedWindow {
    pub fn load(rate: Rate, saved: Saved<&[u8]>, now: Micros) -> Self {
        let spent = saved.read();
        let saved_end = match spent {
            0 => now.saturating_add(rate.period),
            _ => (saved.idle_at).saturating_sub(rate.periods(rate.windows_owed(spent))),
        };
        let ended = rate.windows_ended(saved_end, now);
        Self {
            rate,
            now,
            ends_at: saved_end.saturating_add(rate.periods(ended)),
            spent: rate.repay(spent, ended),
        }
    }
}

impl Bucket for FixedWindow {
    fn rate(&self) -> Rate {
        self.rate
    }

    fn set_rate(&mut self, rate: Rate) {
        self.ends_at = self.rate.window_end_under(rate, self.ends_at, self.now);
        self.rate = rate;
    }

    fn spent(&self) -> u32 {
        self.spent
    }

    fn time_until_spent(&self, target: u32) -> Micros {
        let later_windows = self.rate.windows_owed(self.spent.saturating_sub(target));
        let this_window = self.ends_at.saturating_sub(self.now);
        this_window.saturating_add(self.rate.periods(later_windows))
    }

    fn take(&mut self, amount: u32) -> ChargeTag {
        self.spent = self.spent.saturating_add(amount);
        ChargeTag(self.ends_at)
    }

    fn give_back(&mut self, tag: ChargeTag, amount: u32) {
        if tag == ChargeTag(self.ends_at) {
            self.spent = self.spent.saturating_sub(amount);
        }
    }

    fn save(&self) -> Saved<StateBytes> {
        let idle_at = self.now.saturating_add(self.time_until_spent(0));
        Saved::new(idle_at, self.rate, bytemuck::bytes_of(&self.spent))
    }
}
