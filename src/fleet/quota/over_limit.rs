//! Remembers that the service refused, so that it is not asked again for each request.

use bytemuck::{Pod, Zeroable};

use super::lease::Batch;
use super::reply::FleetWindow;
use crate::time::{MILLISECOND, Micros, SECOND};

/// Limitador's next window opens only when someone asks, so being late loses quota.
const SHORTEST_PAUSE: Micros = 50 * MILLISECOND;
/// A raised quota, or a service that went down, is noticed within this time.
const LONGEST_PAUSE: Micros = SECOND;
/// A pause is the time refused so far, divided by this.
const PAUSE_DIVISOR: u64 = 12;
/// After a refused batch, the next is this many times smaller.
const SHRINK: u32 = 4;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct OverLimit {
    /// The fewest hits known to be too many, or 0.
    too_many: u64,
    /// When to ask for that many again.
    until: Micros,
    /// Since when even single requests are refused, or 0.
    since: Micros,
    /// For how long they have been refused, as of the last reply.
    lasted: Micros,
    /// `lasted` of the previous such spell. Under steady demand each window runs out at the same point.
    lasted_before: Micros,
}

impl OverLimit {
    pub fn covers(&self, hits: u32) -> bool {
        (1..=u64::from(hits)).contains(&self.too_many)
    }

    pub fn until(&self) -> Micros {
        self.until
    }

    /// When refusals will probably end, for a service that does not tell its window.
    pub fn expected_end(&self) -> Micros {
        let as_before = self.since.saturating_add(self.lasted_before);
        as_before.max(self.until.saturating_add(self.lasted.max(SECOND)))
    }

    /// The most that is worth asking for.
    pub fn ceiling(&self, cost: u32, now: Micros) -> u32 {
        match u32::try_from(self.too_many) {
            Ok(too_many @ 1..) if now < self.until || self.covers(cost) => too_many / SHRINK,
            _ => u32::MAX,
        }
    }

    pub fn note(&mut self, batch: Batch, window: Option<FleetWindow>, now: Micros) {
        let by_remaining = window.map_or(u64::MAX, |window| u64::from(window.remaining) + 1);
        let too_many = by_remaining.min(batch.hits.into());
        let is_in_force = self.too_many > 0 && now < self.until;
        if !is_in_force || too_many < self.too_many {
            self.too_many = too_many;
        }
        // After a silence, this may be another window's refusal.
        if now > self.until.saturating_add(LONGEST_PAUSE) {
            self.since = 0;
        }
        if self.since == 0 && self.covers(batch.cost) {
            self.since = now;
        }
        self.lasted = if self.since == 0 {
            0
        } else {
            now.saturating_sub(self.since)
        };
        self.until = now.saturating_add(self.pause(window));
    }

    /// Takes in a grant, and returns whether it ended a time in which requests were refused.
    pub fn end(&mut self, granted: Batch) -> bool {
        // Replies to different workers can overtake each other.
        if granted.sent_at < self.since || !self.covers(granted.hits) {
            return false;
        }
        let was_refusing = self.since > 0;
        *self = Self {
            lasted_before: if was_refusing {
                self.lasted
            } else {
                self.lasted_before
            },
            ..Self::zeroed()
        };
        was_refusing
    }

    fn pause(&self, window: Option<FleetWindow>) -> Micros {
        let as_before = (self.lasted_before / 8 * 7).saturating_sub(self.lasted);
        let guess = as_before.max(self.lasted / PAUSE_DIVISOR);
        let pause = window.map_or(guess, |window| {
            let earliest = window.resets_within.saturating_sub(SECOND);
            guess.max(earliest).min(window.resets_within)
        });
        pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
    }
}
