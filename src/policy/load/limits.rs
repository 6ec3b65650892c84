//! Bounds on a policy. Every worker loads it, so each keeps a mistake from stalling the proxy.

pub const MAX_POLICY_BYTES: usize = 4 << 20;
pub const MAX_DEPTH: usize = 32;
/// In any one list: of rules, or of values in a `match`.
pub const MAX_ITEMS: usize = 10_000;
pub const MAX_NAME_BYTES: usize = 128;
/// Of a body, a query, or a feature's owner or effect.
pub const MAX_TEXT_BYTES: usize = 16 << 10;
pub const MAX_REGEX_BYTES: usize = 4 << 10;
/// Matching time grows with the compiled size, which `a{1000}` inflates.
pub const MAX_COMPILED_REGEX_BYTES: usize = 128 << 10;
pub const MAX_REGEXES: usize = 2_000;
/// A sliding window log keeps one instant for each request of the limit.
pub const MAX_LOG_LIMIT: u32 = 1_000;
/// Of slots or waiters in a pool.
pub const MAX_IN_FLIGHT: u32 = 1_000_000;
