//! Tells operators whether the rate limit service answers for each rule: in stats, in the log and
//! in `/status`.

use bytemuck::{Pod, Zeroable};

use super::reply::ServiceFault;
use crate::Context;
use crate::policy::{Policy, Scope};
use crate::store::{self, Namespace, Store};
use crate::telemetry::Damper;
use crate::time::Micros;

const UP: &str = "spillway_fleet_up";
const CALLS: &str = "spillway_fleet_calls_total";
const SERVICE: (&str, &str) = ("service", "rate_limit");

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
    let note = store::update(cx.store, &key(namespace, rule), |old| {
        let (mut log, _) = LogState::split_from(old);
        let note = log.admit(fault.is_some(), cx.now);
        let new = [bytemuck::bytes_of(&log), cause.as_bytes()].concat();
        ((new != old).then_some(new), note)
    });
    if let Ok(Some(note)) = note {
        let (level, news) = match fault {
            Some(_) => (log::Level::Warn, format!("{cause}; on_failure applies")),
            None => (log::Level::Info, "answers again".to_owned()),
        };
        cx.log(
            level,
            format!("rate limit {rule}: the rate limit service {news}{note}"),
        );
    }
}

/// What the log has said of one rule. In its shared record, the current fault follows as text.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct LogState {
    damper: Damper,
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

    /// As [`Damper::admit`], for a state that differs from the last line's.
    fn admit(&mut self, is_failing: bool, now: Micros) -> Option<&'static str> {
        let is_change = is_failing != (self.says_failing == 1);
        let note = is_change.then(|| self.damper.admit(now))??;
        self.says_failing = is_failing.into();
        Some(note)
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
