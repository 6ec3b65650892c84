//! Flap damping for the log.

use bytemuck::{Pod, Zeroable};

use crate::time::{Micros, SECOND};

const BURST: u64 = 4;
const INTERVAL: Micros = 30 * SECOND;

/// Lets a few changes of state be logged at once, and then one in 30 s. The caller tries again with
/// its latest state until that is let through, so the last line is always true in the end.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Damper {
    /// When a whole burst may be logged again.
    rested_at: Micros,
}

impl Damper {
    /// `None` if a change may not be logged now. Otherwise the words to end its line with.
    pub fn admit(&mut self, now: Micros) -> Option<&'static str> {
        let owed = self.rested_at.saturating_sub(now);
        if owed > (BURST - 1) * INTERVAL {
            return None;
        }
        self.rested_at = now.saturating_add(owed + INTERVAL);
        let is_last = owed > (BURST - 2) * INTERVAL;
        Some(match is_last {
            true => "; it keeps changing, so it is logged at most every 30 s",
            false => "",
        })
    }
}
