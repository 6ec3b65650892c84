//! Whether the rate limit service can be asked about a rule, and who is told.
//!
//! Health is kept by rule, because a service can lack the limit of one and enforce the others.

use super::answer::Fault;
use crate::Context;
use crate::policy::{Policy, Scope};
use crate::store::{self, Namespace, Store};
use crate::time::{MILLISECOND, Micros, SECOND};

const UP: &str = "spillway_fleet_up";
const CALLS: &str = "spillway_fleet_calls_total";
const SERVICE: (&str, &str) = ("service", "rate_limit");

/// One lost call should cost little accuracy, and an outage few waiting requests.
const SHORTEST_PAUSE: Micros = 20 * MILLISECOND;
const LONGEST_PAUSE: Micros = SECOND;

/// One worker's view, since each has its own connections to the service.
#[derive(Clone, Copy, Debug, Default)]
pub enum Health {
    #[default]
    Up,
    Failing {
        since: Micros,
        retry_at: Micros,
    },
}

impl Health {
    /// Whether to leave the service alone for now.
    pub fn is_resting(self, now: Micros) -> bool {
        matches!(self, Self::Failing { retry_at, .. } if now < retry_at)
    }

    pub fn is_failing(self) -> bool {
        matches!(self, Self::Failing { .. })
    }

    /// One request tests a failing service while the rest go on. After a quiet spell the failure
    /// is old news, so all of them wait for the answer.
    pub fn note_call(&mut self, now: Micros, timeout: Micros) {
        if let Self::Failing { retry_at, .. } = self
            && now.saturating_sub(*retry_at) < LONGEST_PAUSE
        {
            *retry_at = now.saturating_add(timeout);
        }
    }

    pub fn note_failure(&mut self, now: Micros) {
        let since = match *self {
            Self::Up => now,
            Self::Failing { since, .. } => since,
        };
        let pause = now
            .saturating_sub(since)
            .clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        let retry_at = now.saturating_add(pause);
        *self = Self::Failing { since, retry_at };
    }
}

/// Makes the stats exist before any call, with what earlier policies found.
pub fn announce(cx: &mut Context, namespace: &Namespace, policy: &Policy) {
    for (rule, fault) in faults(cx.store, namespace, policy) {
        cx.stats
            .gauge(UP, &[SERVICE, ("rule", rule)], fault.is_none().into());
    }
    cx.stats.add(CALLS, &[SERVICE, ("outcome", "failed")], 0);
}

pub fn count_call(cx: &mut Context, fault: Option<Fault>) {
    let outcome = fault.map_or("ok", |_| "failed");
    cx.stats.count(CALLS, &[SERVICE, ("outcome", outcome)]);
}

/// Sets the gauge, and logs once for the whole proxy if this is a change.
pub fn publish(cx: &mut Context, namespace: &Namespace, rule: &str, fault: Option<Fault>) {
    cx.stats
        .gauge(UP, &[SERVICE, ("rule", rule)], fault.is_none().into());
    let cause = fault.map(|fault| fault.to_string()).unwrap_or_default();
    let changed = store::update(cx.store, &key(namespace, rule), |known| {
        let flipped = known.is_empty() != cause.is_empty();
        let record = (known != cause.as_bytes()).then(|| cause.clone().into_bytes());
        (record, flipped)
    });
    if changed == Ok(true) {
        let (level, news) = match fault {
            Some(_) => (log::Level::Warn, format!("{cause}; on_failure applies")),
            None => (log::Level::Info, "answers again".to_owned()),
        };
        cx.log(
            level,
            format!("rate limit {rule}: the rate limit service {news}"),
        );
    }
}

/// Each fleet rule's name, with what is wrong with the service as of its last calls.
pub fn faults<'a>(
    store: &dyn Store,
    namespace: &Namespace,
    policy: &'a Policy,
) -> Vec<(&'a str, Option<String>)> {
    let rules = policy.rate_limits.iter();
    let of_rule = |name: &'a str| {
        let (cause, _) = store.read(&key(namespace, name)).unzip();
        let cause = cause.and_then(|cause| String::from_utf8(cause).ok());
        (name, cause.filter(|cause| !cause.is_empty()))
    };
    let fleet_rules = rules.filter(|rule| rule.scope == Scope::Fleet);
    fleet_rules.map(|rule| of_rule(&rule.name)).collect()
}

fn key(namespace: &Namespace, rule: &str) -> String {
    namespace.key("quota-health.1", rule)
}
