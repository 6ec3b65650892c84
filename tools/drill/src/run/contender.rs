//! The ways to protect a service, as Envoy configuration.

use std::path::Path;

use serde_json::{Value, json};
use spillway_rig::{Config, Envoy};

use crate::drill::Drill;

/// Both the connections and the pending requests: what suits the spike best.
const BREAKER_SIZE: u32 = 20;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Contender {
    /// No protection
    None,
    /// Envoy's circuit breaker, tuned to the spike
    Breaker,
    /// Envoy's adaptive_concurrency filter
    Adaptive,
    /// Spillway without the feature that the drill is about
    Baseline,
    /// Spillway
    Spillway,
}

impl Contender {
    pub fn label(self, drill: &Drill) -> &'static str {
        match self {
            Self::None => "No protection",
            Self::Breaker => "Breaker",
            Self::Adaptive => "Envoy adaptive",
            Self::Baseline => drill.baseline.as_ref().map_or("Baseline", |it| it.label),
            Self::Spillway => "Spillway",
        }
    }

    pub fn takes_part_in(self, drill: &Drill) -> bool {
        match self {
            Self::None | Self::Breaker | Self::Adaptive => drill.baseline.is_none(),
            Self::Baseline => drill.baseline.is_some(),
            Self::Spillway => true,
        }
    }

    /// Adds this protection to an Envoy that has these clusters.
    pub(super) fn protect(
        self,
        config: Config,
        clusters: &[String],
        drill: &Drill,
        module: &Path,
    ) -> Config {
        match (self, &drill.baseline) {
            (Self::None, _) => config,
            (Self::Breaker, _) => clusters.iter().fold(config, |config, cluster| {
                config.patch_cluster(cluster, circuit_breaker())
            }),
            (Self::Adaptive, _) => config.before(adaptive_concurrency(3)),
            (Self::Baseline, Some(baseline)) => config.policy(&baseline.policy).module(module),
            (Self::Baseline | Self::Spillway, _) => config.policy(&drill.policy).module(module),
        }
    }

    /// The limit and the queue depth for `cluster`, where this protection has them.
    pub(super) async fn gauges(self, envoy: &Envoy, cluster: &str) -> (Option<f64>, Option<f64>) {
        match self {
            Self::None => (None, None),
            Self::Breaker => {
                let pending = format!("cluster.{cluster}.upstream_rq_pending_active");
                let pending = envoy.stat(&pending).await as f64;
                (Some(BREAKER_SIZE.into()), Some(pending))
            }
            Self::Adaptive => {
                let limit =
                    "http.ingress.adaptive_concurrency.gradient_controller.concurrency_limit";
                (Some(envoy.stat(limit).await as f64), None)
            }
            Self::Baseline | Self::Spillway => {
                let stats = envoy.stats().await;
                let read = |name| stats.values(name, &[("pool", cluster)]).first().copied();
                (read("spillway_limit"), read("spillway_queue_depth"))
            }
        }
    }
}

fn circuit_breaker() -> Value {
    json!({"circuit_breakers": {"thresholds": [{
        "max_connections": BREAKER_SIZE,
        "max_pending_requests": BREAKER_SIZE,
    }]}})
}

/// The filter has no defaults for its two intervals. Its default `min_concurrency` is 3.
pub fn adaptive_concurrency(min_concurrency: u32) -> Value {
    json!({"name": "adaptive_concurrency", "typed_config": {
        "@type": "type.googleapis.com/envoy.extensions.filters.http.adaptive_concurrency.v3.AdaptiveConcurrency",
        "gradient_controller_config": {
            "concurrency_limit_params": {"concurrency_update_interval": "0.1s"},
            "min_rtt_calc_params": {"interval": "60s", "min_concurrency": min_concurrency},
        },
    }})
}
