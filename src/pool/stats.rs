//! A pool's own metrics.

use crate::Context;
use crate::gate::{PerClass, Snapshot};
use crate::telemetry::SeriesId;
use crate::time::{MILLISECOND, Micros};

/// The series that every request reports to, once they have been needed.
#[derive(Default)]
pub struct PoolStats {
    pub served: PerClass<Option<SeriesId>>,
    latency: Option<SeriesId>,
}

impl PoolStats {
    pub fn record_latency(&mut self, cx: &mut Context, pool: &str, latency: Micros) {
        let find = || cx.stats.histogram("spillway_latency_ms", &[("pool", pool)]);
        let series = *self.latency.get_or_insert_with(find);
        cx.stats.record(series, latency / MILLISECOND);
    }
}

pub fn publish_gauges(cx: &mut Context, pool: &str, snapshot: &Snapshot, load_percent: u64) {
    cx.stats
        .gauge("spillway_load_percent", &[("pool", pool)], load_percent);
    // No limit reads as 0, since an earlier policy's figure cannot be deleted.
    let limit = Some(snapshot.limits.limit).filter(|&limit| limit < u32::MAX);
    for (name, value) in [
        ("spillway_limit", limit.unwrap_or(0)),
        ("spillway_in_flight", snapshot.in_flight),
        ("spillway_queue_depth", snapshot.queue_depth),
    ] {
        cx.stats.gauge(name, &[("pool", pool)], value.into());
    }
}
