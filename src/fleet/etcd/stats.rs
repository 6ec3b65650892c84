//! The client's metrics.

use super::gateway::CallError;
use crate::Context;

pub const SERVICE: (&str, &str) = ("service", "etcd");
const CALLS: &str = "spillway_fleet_calls_total";

/// Makes the counters exist, so that the first failure shows in a rate.
pub fn announce(cx: &mut Context) {
    for outcome in ["ok", "failed"] {
        cx.stats.add(CALLS, &[SERVICE, ("outcome", outcome)], 0);
    }
}

pub fn count_call(cx: &mut Context, error: Option<&CallError>) {
    let outcome = error.map_or("ok", |_| "failed");
    cx.stats.count(CALLS, &[SERVICE, ("outcome", outcome)]);
}
