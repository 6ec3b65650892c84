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

/// In a drill a few connections stand for all clients, so most of their requests may be given up.
/// By default Envoy closes such connections, and so does its usual HTTP/2 codec.
fn envoy() -> Config {
    let runtime = json!({"overload.premature_reset_total_stream_count": u32::MAX});
    let layers = json!({"layers": [{"name": "drill", "static_layer": runtime}]});
    let http2 = json!({"max_concurrent_streams": 100_000, "use_oghttp2_codec": true});
    Config::without_filter()
        .workers(ENVOY_WORKERS)
        .patch_manager(json!({"http2_protocol_options": http2}))
        .edit(move |bootstrap| bootstrap["layered_runtime"] = layers.clone())
}

fn gateway(services: &[Port]) -> Config {
    let mut config = envoy();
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
    let thresholds = json!([{"max_retries": 100_000, "max_requests": 100_000}]);
    envoy()
        .cluster("proxy", proxy.address.port())
        .http2_to("proxy")
        .patch_cluster(
            "proxy",
            json!({"circuit_breakers": {"thresholds": thresholds}}),
        )
        .route(json!({
            "match": {"prefix": "/"},
            "route": {"cluster": "proxy", "retry_policy": retry_policy},
        }))
}

#[cfg(test)]
mod tests {
    use http::Version;
    use spillway_rig::eventually_eq;
    use tokio::task::JoinSet;

    use super::*;
    use crate::load::{get, pool};

    #[tokio::test]
    async fn a_connection_outlives_many_requests_that_are_given_up() {
        let never_answer = json!({"name": "fault", "typed_config": {
            "@type": "type.googleapis.com/envoy.extensions.filters.http.fault.v3.HTTPFault",
            "delay": {"fixed_delay": "600s", "percentage": {"numerator": 100}},
        }});
        let proxy = Proxy::start(envoy().before(never_answer)).await.unwrap();
        let stat = async |name| proxy.envoy.stat(&format!("http.ingress.{name}")).await;
        let active = async || stat("downstream_rq_active").await;
        let connection = pool(Version::HTTP_2);
        for _ in 0..4 {
            let requests: JoinSet<_> = (0..500)
                .map(|caller| connection.request(get(proxy.address, "/", "normal", caller)))
                .collect();
            eventually_eq("active requests", 500, active).await;
            drop(requests);
            eventually_eq("active requests", 0, active).await;
        }
        assert_eq!(stat("downstream_cx_total").await, 1);
    }
}
