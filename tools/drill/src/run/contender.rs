//! The ways to protect a service, as Envoy configuration.

use std::path::Path;

use clap::ValueEnum;
use serde_json::{Value, json};
use spillway_rig::{Config, Envoy};
use spillway_sim::Point;
use spillway_sim::drills::{Drill, Group};

/// Both the connections and the pending requests: what suits the spike best.
const BREAKER_SIZE: u32 = 20;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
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

    /// Those of `wanted` that take part in a drill. If none is wanted, all are.
    pub fn in_drill(drill: &Drill, wanted: &[Self]) -> Vec<Self> {
        let is_wanted = |contender| wanted.is_empty() || wanted.contains(&contender);
        let takes_part = |contender: &Self| match (contender, drill.group) {
            (Self::Spillway, _) => is_wanted(Self::Spillway),
            // Harm is measured against it.
            (Self::None, Group::Harm) => is_wanted(Self::None) || is_wanted(Self::Spillway),
            (_, Group::Harm) => false,
            (Self::Baseline, _) => drill.baseline.is_some() && is_wanted(Self::Baseline),
            (&rival, _) => drill.baseline.is_none() && is_wanted(rival),
        };
        Self::value_variants()
            .iter()
            .copied()
            .filter(takes_part)
            .collect()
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

    /// The limit, the requests in flight and the queue's depth, summed over `clusters`. Each is 0
    /// where this protection has none.
    pub(super) async fn gauges(self, envoy: &Envoy, clusters: &[String]) -> [u64; 3] {
        match self {
            Self::None => [0; 3],
            Self::Breaker => {
                let mut pending = 0;
                for cluster in clusters {
                    pending += envoy
                        .stat(&format!("cluster.{cluster}.upstream_rq_pending_active"))
                        .await;
                }
                [u64::from(BREAKER_SIZE) * clusters.len() as u64, 0, pending]
            }
            Self::Adaptive => {
                let limit =
                    "http.ingress.adaptive_concurrency.gradient_controller.concurrency_limit";
                [envoy.stat(limit).await, 0, 0]
            }
            Self::Baseline | Self::Spillway => {
                let stats = envoy.stats().await;
                Point::GAUGES.map(|name| stats.values(name, &[]).iter().sum::<f64>() as u64)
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
