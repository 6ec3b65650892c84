//! A sidecar's two listeners in one Envoy. The outbound one calls the inbound one over mutual TLS.

use serde_json::{Value, json};
use spillway_rig::{Client, Config, Envoy, Service, free_port};

use super::mesh::{WORKLOADS, certificate};
use crate::credentials::tls_socket;

pub const INBOUND_CLUSTER: &str = "inbound|8080||";

const MANAGER: &str = "/filter_chains/0/filters/0/typed_config";

/// Istio's `match.mode`.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Server,
    ClientAndServer,
}

pub struct Sidecar {
    pub envoy: Envoy,
    /// A request names the workload that it is from with the header `x-workload`.
    pub outbound: Client,
    pub service: Service,
}

pub fn outbound_cluster(workload: &str) -> String {
    format!("outbound|80|{workload}|orders.shop.svc.cluster.local")
}

impl Sidecar {
    pub async fn start(config: Config, mode: Mode) -> Self {
        let (service, outbound_port) = (Service::start(), free_port());
        let inbound_port = config.port();
        let mut config = config
            .cluster(INBOUND_CLUSTER, service.port())
            .route_to("/", INBOUND_CLUSTER)
            .patch_manager("use_remote_address: false")
            .patch_listener("traffic_direction: INBOUND");

        let (server, clients) = (certificate("orders"), WORKLOADS.map(certificate));
        let mut routes = Vec::new();
        for (workload, client) in WORKLOADS.into_iter().zip(&clients) {
            let cluster = outbound_cluster(workload);
            let socket = tls_socket("UpstreamTlsContext", client, &server);
            config = config
                .cluster(&cluster, inbound_port)
                .patch_cluster(&cluster, json!({"transport_socket": socket}));
            routes.push(json!({
                "match": {"prefix": "/", "headers": [{"name": "x-workload", "string_match": {"exact": workload}}]},
                "route": {"cluster": cluster, "timeout": "0s"},
            }));
        }
        let mut socket = tls_socket("DownstreamTlsContext", &server, &clients.concat());
        socket["typed_config"]["require_client_certificate"] = true.into();
        let config = config.edit(move |bootstrap| {
            let listeners = bootstrap["static_resources"]["listeners"]
                .as_array_mut()
                .unwrap();
            listeners.push(outbound_listener(
                &listeners[0],
                outbound_port,
                &routes,
                mode,
            ));
            listeners[0]["filter_chains"][0]["transport_socket"] = socket.clone();
        });
        Self {
            envoy: config.start().await,
            outbound: Client::new(outbound_port),
            service,
        }
    }
}

fn outbound_listener(inbound: &Value, port: u16, routes: &[Value], mode: Mode) -> Value {
    let mut listener = inbound.clone();
    listener["name"] = "outbound".into();
    listener["traffic_direction"] = "OUTBOUND".into();
    listener["address"]["socket_address"]["port_value"] = port.into();
    let manager = listener.pointer_mut(MANAGER).unwrap();
    manager["route_config"]["virtual_hosts"][0]["routes"] = routes.into();
    if mode == Mode::Server {
        let filters = manager["http_filters"].as_array_mut().unwrap();
        filters.retain(|filter| filter["name"] == "router");
    }
    listener
}
