//! The Envoys of one run.

use std::net::SocketAddr;

use serde_json::json;
use spillway_rig::Config;
use spillway_sim::Scenario;
use spillway_sim::drills::Drill;
use tokio::sync::Mutex;

use super::{Contender, Setup};
use crate::Proxy;
use crate::driver::LOAD_HEADER;

/// Starting an Envoy takes a core for a moment. Several at once would starve the runs under way.
static STARTING: Mutex<()> = Mutex::const_new(());

pub struct Stage {
    contender: Contender,
    scenario: Scenario,
    proxies: Vec<Proxy>,
    /// One in front of each proxy, or none.
    calling_envoys: Vec<Proxy>,
}

impl Stage {
    /// `ports` are by service and replica.
    pub async fn set(
        drill: &Drill,
        contender: Contender,
        setup: &Setup,
        ports: &[Vec<u16>],
    ) -> anyhow::Result<Self> {
        let _turn = STARTING.lock().await;
        let scenario = &drill.scenario;
        let (mut proxies, mut calling_envoys) = (Vec::new(), Vec::new());
        for _ in 0..scenario.proxies {
            let config = contender.protect(gateway(scenario, ports), drill, setup);
            let proxy = Proxy::start(config).await?;
            if scenario.mesh_retries > 0 {
                calling_envoys.push(Proxy::start(calling_envoy(&proxy, scenario)).await?);
            }
            proxies.push(proxy);
        }
        Ok(Self {
            contender,
            scenario: scenario.clone(),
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

    /// Summed over the proxies.
    pub async fn gauges(&self) -> [u64; 3] {
        let mut sums = [0; 3];
        for proxy in &self.proxies {
            let gauges = self.contender.gauges(&proxy.envoy, &self.scenario).await;
            sums = std::array::from_fn(|index| sums[index] + gauges[index]);
        }
        sums
    }

    #[cfg(test)]
    pub fn first_envoy(&self) -> &spillway_rig::Envoy {
        &self.proxies[0].envoy
    }

    pub async fn proxied(&self) -> u64 {
        let mut total = 0;
        for proxy in &self.proxies {
            total += proxy.envoy.stat("http.ingress.downstream_rq_total").await;
        }
        total
    }
}

/// In a drill a few connections stand for all clients, so most of their requests may be given up.
/// By default Envoy closes such connections, and so does its usual HTTP/2 codec.
fn envoy(workers: usize) -> Config {
    let runtime = json!({"overload.premature_reset_total_stream_count": u32::MAX});
    let layers = json!({"layers": [{"name": "drill", "static_layer": runtime}]});
    let http2 = json!({"max_concurrent_streams": 100_000, "use_oghttp2_codec": true});
    Config::without_filter()
        .workers(workers)
        .patch_manager(json!({"http2_protocol_options": http2}))
        .edit(move |bootstrap| bootstrap["layered_runtime"] = layers.clone())
}

/// Has a round-robin cluster for each service, and a route for each load.
fn gateway(scenario: &Scenario, ports: &[Vec<u16>]) -> Config {
    let mut config = envoy(scenario.threads);
    for (service, ports) in scenario.services.iter().zip(ports) {
        config = config.cluster_of(&service.name, ports);
    }
    for (index, load) in scenario.loads.iter().enumerate() {
        let of_load = json!({"name": LOAD_HEADER, "string_match": {"exact": index.to_string()}});
        config = config.route(json!({
            "match": {"prefix": "/", "headers": [of_load]},
            "route": {
                "cluster": scenario.services[load.service].name,
                "timeout": format!("{:.3}s", load.route_timeout.unwrap_or(0.0)),
            },
        }));
    }
    // A real tier's calls do not say which load they are for.
    config.route_to("/", &scenario.services[0].name)
}

fn calling_envoy(proxy: &Proxy, scenario: &Scenario) -> Config {
    let retry_policy = json!({"retry_on": "5xx", "num_retries": scenario.mesh_retries});
    // The default of three retries at a time would hide what the filter's replies do.
    let thresholds = json!([{"max_retries": 100_000, "max_requests": 100_000}]);
    envoy(scenario.threads)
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
    use crate::net::{get, pool};

    #[tokio::test]
    async fn a_connection_outlives_many_requests_that_are_given_up() {
        let never_answer = json!({"name": "fault", "typed_config": {
            "@type": "type.googleapis.com/envoy.extensions.filters.http.fault.v3.HTTPFault",
            "delay": {"fixed_delay": "600s", "percentage": {"numerator": 100}},
        }});
        let proxy = Proxy::start(envoy(2).before(never_answer)).await.unwrap();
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
