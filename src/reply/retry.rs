//! When to tell a caller to come back.

use crate::policy::Responses;
use crate::time::{MILLISECOND, Micros, SECOND};

/// A wait that jitter may lengthen, never shorten.
#[derive(Clone, Copy, Debug)]
pub struct Wait {
    least: Micros,
    spread: Micros,
}

impl Wait {
    /// The time is known, and the caller has a right to its quota then, so little is added.
    pub fn for_quota(responses: &Responses, least: Micros) -> Self {
        Self::new(responses, least, (least / 10).clamp(SECOND, 30 * SECOND))
    }

    /// Overload refuses many callers at once, so they are spread over at least three seconds.
    pub fn for_overload(responses: &Responses, least: Micros) -> Self {
        Self::new(responses, least, least.max(2 * SECOND))
    }

    fn new(responses: &Responses, least: Micros, spread: Micros) -> Self {
        let spread = if responses.jitter { spread } else { 0 };
        Self { least, spread }
    }

    pub fn seconds(self, rng: &mut fastrand::Rng) -> String {
        self.in_units(SECOND, rng)
    }

    pub fn milliseconds(self, rng: &mut fastrand::Rng) -> String {
        self.in_units(MILLISECOND, rng)
    }

    fn in_units(self, unit: Micros, rng: &mut fastrand::Rng) -> String {
        let least = self.least.div_ceil(unit).max(1);
        // gRPC clients read a signed 32-bit number, and take anything else as "do not retry".
        let jittered = (least + rng.u64(..=self.spread / unit)).min(i32::MAX as u64);
        itoa::Buffer::new().format(jittered).to_owned()
    }
}
