//! Envoy's own protections. Each is told the size of the service, which Spillway is not.

use serde_json::{Value, json};
use spillway_sim::{Scenario, Service};

/// Envoy's default for `min_concurrency`.
const LEAST_LIMIT: u32 = 3;

/// The settings of `adaptive_concurrency`. The defaults did best of those in `docs/real-servers.md`.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Tune Envoy's adaptive_concurrency")]
pub struct Adaptive {
    /// Its min_concurrency, as a multiple of each proxy's share of the service's workers
    #[arg(long, value_name = "TIMES", default_value_t = Self::default().adaptive_floor)]
    adaptive_floor: f64,
    /// Its buffer over minRTT
    #[arg(long, value_name = "PERCENT", default_value_t = Self::default().adaptive_buffer)]
    adaptive_buffer: u8,
    /// Its sample_aggregate_percentile
    #[arg(long, value_name = "PERCENT", default_value_t = Self::default().adaptive_percentile)]
    adaptive_percentile: u8,
    /// Its concurrency_update_interval
    #[arg(long, value_name = "MS", default_value_t = Self::default().adaptive_interval)]
    adaptive_interval: u32,
}

impl Default for Adaptive {
    fn default() -> Self {
        Self {
            adaptive_floor: 1.0,
            adaptive_buffer: 25,
            adaptive_percentile: 50,
            adaptive_interval: 100,
        }
    }
}

impl Adaptive {
    /// One filter limits all of a proxy's clusters together.
    pub(super) fn filter_for(&self, scenario: &Scenario) -> Value {
        let workers: f64 = (scenario.services.iter())
            .map(|service| workers_per_proxy(service, scenario))
            .sum();
        self.filter(LEAST_LIMIT.max((self.adaptive_floor * workers).ceil() as u32))
    }

    pub fn filter(&self, min_concurrency: u32) -> Value {
        let interval = format!("{}s", f64::from(self.adaptive_interval) / 1e3);
        json!({"name": "adaptive_concurrency", "typed_config": {
            "@type": "type.googleapis.com/envoy.extensions.filters.http.adaptive_concurrency.v3.AdaptiveConcurrency",
            "gradient_controller_config": {
                "sample_aggregate_percentile": {"value": self.adaptive_percentile},
                "concurrency_limit_params": {"concurrency_update_interval": interval},
                "min_rtt_calc_params": {
                    "interval": "60s",
                    "min_concurrency": min_concurrency,
                    "buffer": {"value": self.adaptive_buffer},
                },
            },
        }})
    }
}

/// Both the connections and the pending requests. A few more than its workers keep a service busy.
pub(super) fn breaker_size(service: &Service, scenario: &Scenario) -> u64 {
    (1.25 * workers_per_proxy(service, scenario)).ceil() as u64
}

/// A patch for the service's cluster.
pub(super) fn circuit_breaker(service: &Service, scenario: &Scenario) -> Value {
    let size = breaker_size(service, scenario);
    json!({"circuit_breakers": {"thresholds": [{
        "max_connections": size,
        "max_pending_requests": size,
    }]}})
}

fn workers_per_proxy(service: &Service, scenario: &Scenario) -> f64 {
    f64::from(service.workers) * service.replicas as f64 / scenario.proxies as f64
}
