//! Tells operators whether the rate limit service answers for each rule: in stats, in the log and
//! in `/status`.

use bytemuck::{Pod, Zeroable};

use super::reply::ServiceFault;
use crate::Context;
use crate::policy::{Policy, Scope};
use crate::store::{self, Namespace, Store};
use crate::time::{MINUTE, Micros};

const UP: &str = "spillway_fleet_up";
const CALLS: &str = "spillway_fleet_calls_total";
const SERVICE: (&str, &str) = ("service", "rate_limit");

/// A flapping service logs one failure and one recovery in this time.
const QUIET_TIME: Micros = MINUTE;

/// Makes the stats exist before any call, with what earlier policies found.
pub fn announce(cx: &mut Context, namespace: &Namespace, policy: &Policy) {
    for (rule, fault) in faults(cx.store, namespace, policy) {
        cx.stats
            .gauge(UP, &[SERVICE, ("rule", rule)], fault.is_none().into());
    }
    cx.stats.add(CALLS, &[SERVICE, ("outcome", "failed")], 0);
}

pub fn count_call(cx: &mut Context, fault: Option<ServiceFault>) {
    let outcome = fault.map_or("ok", |_| "failed");
    cx.stats.count(CALLS, &[SERVICE, ("outcome", outcome)]);
}

/// Sets the gauge, and logs a change once for the whole proxy.
pub fn publish(cx: &mut Context, namespace: &Namespace, rule: &str, fault: Option<ServiceFault>) {
    cx.stats
        .gauge(UP, &[SERVICE, ("rule", rule)], fault.is_none().into());
    let cause = fault.map(|fault| fault.to_string()).unwrap_or_default();
    let is_news = store::update(cx.store, &key(namespace, rule), |old| {
        let (mut log, _) = LogState::split_from(old);
        let is_news = log.admits(fault.is_some(), cx.now);
        let new = [bytemuck::bytes_of(&log), cause.as_bytes()].concat();
        ((new != old).then_some(new), is_news)
    });
    if is_news == Ok(true) {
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

/// What the log has said of one rule. In its shared record, the current fault follows as text.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct LogState {
    /// Until then a new failure is not logged.
    quiet_until: Micros,
    /// 1 if the last line told of a failure.
    says_failing: u64,
}

impl LogState {
    fn split_from(record: &[u8]) -> (Self, &[u8]) {
        match record.split_at_checked(size_of::<Self>()) {
            Some((state, cause)) => (bytemuck::pod_read_unaligned(state), cause),
            None => (Self::zeroed(), &[]),
        }
    }

    /// Whether to write a line. A failure that outlasts the quiet time is logged then.
    fn admits(&mut self, is_failing: bool, now: Micros) -> bool {
        if is_failing == (self.says_failing == 1) || (is_failing && now < self.quiet_until) {
            return false;
        }
        if is_failing {
            self.quiet_until = now.saturating_add(QUIET_TIME);
        }
        self.says_failing = is_failing.into();
        true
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
        let (record, _) = store.read(&key(namespace, name)).unwrap_or_default();
        let cause = String::from_utf8(LogState::split_from(&record).1.to_vec()).ok();
        (name, cause.filter(|cause| !cause.is_empty()))
    };
    let fleet_rules = rules.filter(|rule| rule.scope == Scope::Fleet);
    fleet_rules.map(|rule| of_rule(&rule.name)).collect()
}

fn key(namespace: &Namespace, rule: &str) -> String {
    namespace.key("quota-health.2", rule)
}
