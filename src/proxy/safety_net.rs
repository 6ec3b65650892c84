//! Keeps a bad policy from taking a pod down under Istio.
//!
//! Envoy keeps the last good policy when a new one is rejected. But if Istio's first one is
//! rejected, as on a pod that starts after the typo was applied, Envoy answers every request with
//! 500 even under `FAIL_OPEN`. So with no good policy to keep, a bad one is accepted and does
//! nothing.

use super::host::{self, SharedData};
use super::metrics::Metrics;
use crate::membership::is_alive;
use crate::policy::LabelStyle;
use crate::store::{self, Namespace, Store};
use crate::telemetry::Stats;
use crate::time::{Micros, SECOND};

const BEAT_INTERVAL: Micros = SECOND;

/// Goes by the plugin's name, since a bad policy has none.
pub struct SafetyNet {
    /// Of the record that says when a good policy last ticked.
    key: String,
    next_beat: Micros,
    stats: Stats,
    metrics: Metrics,
}

impl SafetyNet {
    pub fn under_istio() -> Option<Self> {
        let name = host::is_istio().then(host::plugin_name)?;
        Some(Self {
            key: Namespace::new(&name).key("good-policy.1", ""),
            next_beat: 0,
            stats: Stats::default(),
            metrics: Metrics::new(name, LabelStyle::Istio),
        })
    }

    pub fn is_needed(&self) -> bool {
        let beat = SharedData
            .read(&self.key)
            .and_then(|(bytes, _)| bytes.try_into().ok());
        !beat.is_some_and(|beat| is_alive(Micros::from_le_bytes(beat), host::monotonic_time()))
    }

    pub fn tick(&mut self, state: PolicyState) {
        let now = host::monotonic_time();
        if now < self.next_beat {
            return;
        }
        self.next_beat = now + BEAT_INTERVAL;
        if state == PolicyState::Good {
            // A lost race means that another worker has just written the same.
            let _ = store::update(&SharedData, &self.key, |_| {
                (Some(now.to_le_bytes().into()), ())
            });
        }
        self.stats.gauge(
            "spillway_unprotected",
            &[],
            (state == PolicyState::Bad).into(),
        );
        self.stats.flush(|series| self.metrics.publish(series));
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum PolicyState {
    Good,
    Bad,
}
