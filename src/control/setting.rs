use crate::policy::Limit;
use crate::time::{MILLISECOND, Micros};

/// What the gate enforces. The queue's figures apply where the policy gives none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Setting {
    pub limit: u32,
    pub queue_size: u32,
    pub queue_timeout: Micros,
    /// A queue that has not been empty for this long is served newest first.
    pub standing_after: Micros,
    /// The limit is the service's capacity, and not a step on the way up.
    pub overloaded: bool,
}

impl Setting {
    /// For a pool that has no samples yet.
    pub fn initial(limit: &Limit) -> Self {
        match *limit {
            Limit::Fixed(limit) => Self::for_limit(limit),
            Limit::Aimd { min, max, .. } => Self::for_limit(super::aimd::START.min(max).max(min)),
            Limit::Auto { max, .. } => Self {
                overloaded: false,
                ..Self::for_limit(max)
            },
            Limit::None => Self {
                overloaded: false,
                ..Self::for_limit(u32::MAX)
            },
        }
    }

    pub(super) fn for_limit(limit: u32) -> Self {
        Self {
            limit,
            queue_size: limit.saturating_mul(4).clamp(128, 10_000),
            queue_timeout: 500 * MILLISECOND,
            standing_after: 100 * MILLISECOND,
            overloaded: true,
        }
    }
}
