//! Admits `limit` in a window of one `period`.
//!
//! A window opens with its caller's first request. On the clock's edge, every refused caller would
//! return at the same instant.

use super::{Bucket, Mark, Saved, State};
use crate::policy::Quota;
use crate::time::Micros;

pub struct FixedWindow {
    quota: Quota,
    now: Micros,
    ends_at: Micros,
    spent: u32,
}

impl FixedWindow {
    pub fn load(quota: Quota, saved: Saved<&[u8]>, now: Micros) -> Self {
        let spent = saved.read();
        let ends_at = match spent {
            0 => now.saturating_add(quota.period),
            _ => saved.idle_at,
        };
        Self {
            quota,
            now,
            ends_at,
            spent,
        }
    }
}

impl Bucket for FixedWindow {
    fn capacity(&self) -> u32 {
        self.quota.limit
    }

    fn remaining(&self) -> u32 {
        self.quota.limit.saturating_sub(self.spent)
    }

    fn wait_for(&self, _amount: u32) -> Micros {
        self.ends_at.saturating_sub(self.now)
    }

    fn take(&mut self) -> Mark {
        self.spent = self.spent.saturating_add(self.quota.cost);
        Mark(self.ends_at)
    }

    fn give_back(&mut self, mark: Mark) {
        if mark == Mark(self.ends_at) {
            self.spent = self.spent.saturating_sub(self.quota.cost);
        }
    }

    fn save(&self) -> Saved<State> {
        Saved::new(self.ends_at, self.spent)
    }
}
