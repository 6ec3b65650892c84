//! Keeps requests from waiting for a rate limit service that is failing.

use crate::time::{MILLISECOND, Micros, SECOND};

/// One lost call should cost little accuracy, and an outage should delay few requests.
const SHORTEST_BACKOFF: Micros = 20 * MILLISECOND;
const LONGEST_BACKOFF: Micros = SECOND;

/// One for each rule and worker: a service can lack the limit of one rule and enforce the others,
/// and each worker has its own connections to it.
#[derive(Clone, Copy, Debug, Default)]
pub enum CircuitBreaker {
    #[default]
    Closed,
    Open {
        since: Micros,
        retry_at: Micros,
    },
}

impl CircuitBreaker {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Open { .. })
    }

    pub fn allows_call(self, now: Micros) -> bool {
        !matches!(self, Self::Open { retry_at, .. } if now < retry_at)
    }

    /// While one call tests a failing service, other requests go on without it. If the last failure
    /// was long ago, the service is probably back, so they all wait for the answer.
    pub fn note_call(&mut self, now: Micros, timeout: Micros) {
        if let Self::Open { retry_at, .. } = self
            && now.saturating_sub(*retry_at) < LONGEST_BACKOFF
        {
            *retry_at = now.saturating_add(timeout);
        }
    }

    pub fn note_failure(&mut self, now: Micros) {
        let since = match *self {
            Self::Closed => now,
            Self::Open { since, .. } => since,
        };
        let backoff = now
            .saturating_sub(since)
            .clamp(SHORTEST_BACKOFF, LONGEST_BACKOFF);
        let retry_at = now.saturating_add(backoff);
        *self = Self::Open { since, retry_at };
    }
}
