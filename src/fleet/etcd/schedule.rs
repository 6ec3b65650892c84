//! When to call next. Every wait is random, so that a fleet's calls never fall into step.

use super::gateway::CallError;
use crate::Context;
use crate::time::{MILLISECOND, MINUTE, Micros, SECOND};

const FIRST_PAUSE: Micros = 250 * MILLISECOND;
const LONGEST_PAUSE: Micros = 4 * SECOND;
/// A login that fails has cost etcd as much as one that works.
const FIRST_LOGIN_PAUSE: Micros = 2 * SECOND;
const LONGEST_LOGIN_PAUSE: Micros = 2 * MINUTE;

/// It is due at once when new.
#[derive(Default)]
pub struct Schedule {
    due: Micros,
    /// In a row.
    failures: u32,
    failed_logins: u32,
}

impl Schedule {
    pub fn is_due(&self, now: Micros) -> bool {
        self.due <= now
    }

    pub fn failures(&self) -> u32 {
        self.failures
    }

    /// The next call is due after `interval`, give or take a fifth.
    pub fn succeed(&mut self, cx: &mut Context, interval: Micros) {
        (self.failures, self.failed_logins) = (0, 0);
        self.wait(cx, interval / 5 * 4, interval / 5 * 6);
    }

    pub fn fail(&mut self, cx: &mut Context, error: &CallError) {
        let doubled = |first: Micros, times| first.saturating_mul(2_u64.saturating_pow(times));
        let mut pause = doubled(FIRST_PAUSE, self.failures).min(LONGEST_PAUSE);
        self.failures = self.failures.saturating_add(1);
        if matches!(error, CallError::Login(_)) {
            pause = doubled(FIRST_LOGIN_PAUSE, self.failed_logins).min(LONGEST_LOGIN_PAUSE);
            self.failed_logins = self.failed_logins.saturating_add(1);
        }
        self.wait(cx, pause / 2, pause);
    }

    pub fn wait(&mut self, cx: &mut Context, least: Micros, most: Micros) {
        let extra = cx.rng.u64(..=most.saturating_sub(least));
        self.due = cx.now.saturating_add(least).saturating_add(extra);
    }
}
