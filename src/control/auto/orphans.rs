//! Requests whose client has left or timed out. They hold no slot, but the service may still be at
//! work on them. If each were replaced at once, a collapsed service would get more for every
//! answer that it fails to give, and never catch up.

use bytemuck::{Pod, Zeroable};

use crate::control::Ending;

/// They take no more than this share of the limit, since only new requests can show a recovery.
const MOST_SLOTS: f64 = 0.8;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Orphans {
    /// About how many are left.
    count: f64,
    /// The other requests in flight.
    others: f64,
}

impl Orphans {
    pub fn end(&mut self, ending: Ending) {
        if ending.is_lost() {
            self.count += 1.0;
        } else {
            // They end unseen, at about the rate of the others.
            self.count *= self.others / (self.others + 1.0);
        }
    }

    pub fn pass(&mut self, in_flight: u32, limit: f64) {
        self.others = in_flight.into();
        self.count = self.count.min(limit.max(self.others));
    }

    /// How much of a limit is kept for them.
    pub fn slots(&self, limit: f64) -> f64 {
        self.count.min(MOST_SLOTS * limit).round()
    }
}
