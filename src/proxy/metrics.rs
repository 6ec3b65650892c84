//! Hands the stats that a worker has gathered to Envoy.

use proxy_wasm::hostcalls;
use proxy_wasm::types::MetricType;

use super::host;
use crate::policy::LabelStyle;
use crate::telemetry::{Pending, Series, stat_name};

pub struct Metrics {
    filter: String,
    style: LabelStyle,
}

impl Metrics {
    pub fn new(filter: String, style: LabelStyle) -> Self {
        let style = match style {
            LabelStyle::Auto if host::is_istio() => LabelStyle::Istio,
            LabelStyle::Auto => LabelStyle::Envoy,
            chosen => chosen,
        };
        Self { filter, style }
    }

    pub fn publish(&self, series: &mut Series) {
        series.handle = series.handle.or_else(|| self.define(series));
        let Some(handle) = series.handle else {
            return;
        };
        let values = match &series.pending {
            Pending::Counter(sum) => std::slice::from_ref(sum),
            Pending::Gauge(latest) => latest.as_slice(),
            Pending::Histogram(values) => values,
        };
        for &value in values {
            // Recording adds to a counter, sets a gauge and samples a histogram.
            let _ = hostcalls::record_metric(handle, value);
        }
    }

    fn define(&self, series: &Series) -> Option<u32> {
        let kind = match series.pending {
            Pending::Counter(_) => MetricType::Counter,
            Pending::Gauge(_) => MetricType::Gauge,
            Pending::Histogram(_) => MetricType::Histogram,
        };
        hostcalls::define_metric(kind, &stat_name(series, &self.filter, self.style)).ok()
    }
}
