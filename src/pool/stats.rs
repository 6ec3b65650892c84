//! A pool's own metrics.

use crate::Context;
use crate::gate::{PerClass, Snapshot};
use crate::telemetry::SeriesId;
use crate::time::{MILLISECOND, Micros};

/// The series that every request or step reports to, once they have been needed.
#[derive(Default)]
pub struct PoolStats {
    pub served: PerClass<Option<SeriesId>>,
    latency: Option<SeriesId>,
    gauges: Option<[SeriesId; 4]>,
    /// What this worker last set them to.
    values: Option<[u64; 4]>,
}

impl PoolStats {
    pub fn record_latency(&mut self, cx: &mut Context, pool: &str, latency: Micros) {
        let find = || cx.stats.histogram("spillway_latency_ms", &[("pool", pool)]);
        let series = *self.latency.get_or_insert_with(find);
        cx.stats.record(series, latency / MILLISECOND);
    }

    /// Has the gauges set again, since a worker that is gone may have set them last.
    pub fn forget_gauges(&mut self) {
        self.values = None;
    }

    /// Those of a pool that stays empty are not set again.
    pub fn set_gauges(
        &mut self,
        cx: &mut Context,
        pool: &str,
        snapshot: &Snapshot,
        load_percent: u64,
    ) {
        // No limit reads as 0, since an earlier policy's figure cannot be deleted.
        let limit = Some(snapshot.limits.limit).filter(|&limit| limit < u32::MAX);
        let gauges = [
            ("spillway_load_percent", load_percent),
            ("spillway_limit", limit.unwrap_or(0).into()),
            ("spillway_in_flight", snapshot.in_flight.into()),
            ("spillway_queue_depth", snapshot.queue_depth.into()),
        ];
        let values = Some(gauges.map(|(_, value)| value));
        if std::mem::replace(&mut self.values, values) == values && !snapshot.is_occupied() {
            return;
        }
        let find = || gauges.map(|(name, _)| cx.stats.gauge_id(name, &[("pool", pool)]));
        for (series, (_, value)) in self.gauges.get_or_insert_with(find).iter().zip(gauges) {
            cx.stats.record(*series, value);
        }
    }
}
