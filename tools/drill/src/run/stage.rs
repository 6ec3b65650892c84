//! The services and Envoys of one run.

use std::net::SocketAddr;

use serde_json::json;
use spillway_rig::Config;

use super::{Contender, Sample, Setup};
use crate::Proxy;
use crate::drill::{Drill, path_to};
use crate::service::{Port, Service};
use crate::time::Clock;

const ENVOY_WORKERS: usize = 2;

pub struct Stage {
    /// Starts when all is ready.
    pub clock: Clock,
    contender: Contender,
    services: Vec<Service>,
    proxies: Vec<Proxy>,
    /// One in front of each proxy, or none.
    calling_envoys: Vec<Proxy>,
}

impl Stage {
    pub async fn set(drill: &Drill, contender: Contender, setup: &Setup) -> anyhow::Result<Self> {
        let ports = drill.services.iter().map(|_| Port::bind());
        let ports = ports.collect::<Result<Vec<_>, _>>()?;
        let clusters: Vec<_> = (0..ports.len()).map(cluster_of).collect();
        let (mut proxies, mut calling_envoys) = (Vec::new(), Vec::new());
        for _ in 0..drill.proxies {
            let config = contender.protect(gateway(&ports), &clusters, drill, &setup.module);
            let proxy = Proxy::start(config).await?;
            if let Some(retries) = drill.calling_envoy_retries {
                calling_envoys.push(Proxy::start(calling_envoy(&proxy, retries)).await?);
            }
            proxies.push(proxy);
        }
        let clock = Clock::start();
        let services = (ports.into_iter().zip(&drill.services).zip(1..))
            .map(|((port, spec), n)| Service::start(port, spec.clone(), clock, setup.seed ^ n))
            .collect();
        Ok(Self {
            clock,
            contender,
            services,
            proxies,
            calling_envoys,
        })
    }

    /// Where clients send their requests.
    pub fn entrances(&self) -> Vec<SocketAddr> {
        let first = match self.calling_envoys.as_slice() {
            [] => &self.proxies,
            calling_envoys => calling_envoys,
        };
        first.iter().map(|proxy| proxy.address).collect()
    }

    pub async fn sample(&self) -> Sample {
        let mut gauges = Vec::new();
        for proxy in &self.proxies {
            gauges.push(self.contender.gauges(&proxy.envoy, &cluster_of(0)).await);
        }
        Sample {
            at: self.clock.now(),
            limit: gauges.iter().map(|(limit, _)| *limit).sum(),
            proxy_queue: gauges.iter().map(|(_, queue)| *queue).sum(),
            service_queue: self.services[0].waiting() as f64,
        }
    }

    pub async fn proxied(&self) -> u64 {
        let mut total = 0;
        for proxy in &self.proxies {
            total += proxy.envoy.stat("http.ingress.downstream_rq_total").await;
        }
        total
    }
}

fn cluster_of(service: usize) -> String {
    format!("service-{service}")
}

fn gateway(services: &[Port]) -> Config {
    let mut config = Config::without_filter().workers(ENVOY_WORKERS);
    for (index, port) in services.iter().enumerate() {
        let cluster = cluster_of(index);
        config = config.cluster(&cluster, port.address.port());
        config = config.route_to(&path_to(index), &cluster);
    }
    config
}

fn calling_envoy(proxy: &Proxy, retries: u32) -> Config {
    let retry_policy = json!({"retry_on": "5xx", "num_retries": retries});
    // The default of three retries at a time would hide what the filter's replies do.
    let thresholds = json!([{"max_retries": 100_000, "max_connections": 100_000}]);
    Config::without_filter()
        .workers(1)
        .cluster("proxy", proxy.address.port())
        .patch_cluster(
            "proxy",
            json!({"circuit_breakers": {"thresholds": thresholds}}),
        )
        .route(json!({
            "match": {"prefix": "/"},
            "route": {"cluster": "proxy", "retry_policy": retry_policy},
        }))
}
