//! Where buckets live. Shared keys cannot be deleted, so each table has a fixed number of them.

use super::set::SetCapacity;
use crate::policy::{RateAlgorithm, RateLimit};
use crate::store::Namespace;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableKind {
    /// Buckets of 36 or 40 bytes. A set has room for five times its mean share, so chance fills
    /// none, and is still cheap to copy.
    Callers,
    /// A log can take 5 KiB, so these sets are fewer and larger.
    Logs,
    /// The buckets of rules without `per`, where no flood of callers can reach them.
    Shared,
    /// What the proxy holds of fleet quotas. Losing one costs a call, never a limit.
    Leases,
}

impl TableKind {
    pub fn of(rule: &RateLimit) -> Self {
        match rule.algorithm {
            _ if rule.per.is_empty() => Self::Shared,
            RateAlgorithm::SlidingWindowLog => Self::Logs,
            _ => Self::Callers,
        }
    }

    pub fn set_capacity(self) -> SetCapacity {
        let (bytes, min_entry_bytes) = match self {
            Self::Callers => (2304, 0),
            Self::Logs => (16 << 10, 80),
            Self::Shared => (64 << 10, 0),
            Self::Leases => (2 << 10, 0),
        };
        SetCapacity {
            bytes,
            min_entry_bytes,
        }
    }

    fn sets(self, tracked_callers: u32) -> u32 {
        match self {
            Self::Callers => tracked_callers.div_ceil(12),
            Self::Logs => tracked_callers.div_ceil(100),
            Self::Shared => 4096,
            Self::Leases => tracked_callers.div_ceil(50),
        }
    }

    fn letter(self) -> char {
        match self {
            Self::Callers => 'c',
            Self::Logs => 'l',
            Self::Shared => 's',
            Self::Leases => 'f',
        }
    }
}

/// Spells the keys of sets in one buffer, so that a request allocates none.
pub struct SetKeys {
    buffer: String,
    prefix_bytes: usize,
    tracked_callers: u32,
}

impl SetKeys {
    pub fn new(namespace: &Namespace, tracked_callers: u32) -> Self {
        let buffer = namespace.key("rate.2", "");
        Self {
            prefix_bytes: buffer.len(),
            buffer,
            tracked_callers,
        }
    }

    /// The key of the set that holds the bucket `id`.
    pub fn of(&mut self, table: TableKind, id: u64) -> &str {
        let set = id % u64::from(table.sets(self.tracked_callers).max(1));
        self.buffer.truncate(self.prefix_bytes);
        self.buffer.push(table.letter());
        self.buffer.push_str(itoa::Buffer::new().format(set));
        &self.buffer
    }
}
