//! A waypoint's listeners, and the ztunnels that call it, in one Envoy.
//!
//! Mutual TLS ends at a listener for CONNECT. The filter runs on an internal listener behind it,
//! whose connections have no certificate. A sidecar takes calls from ztunnel in the same way.

use serde_json::{Value, json};
use spillway_rig::{Client, Config, Envoy, Service, free_port};

use super::mesh::{WORKLOADS, certificate};
use crate::credentials::tls_socket;

pub const POOL: &str = "inbound-vip|8080|http|orders.shop.svc.cluster.local";
const SERVICE_ADDRESS: &str = "10.96.0.10:8080";
const INTERNAL: &str = "main_internal";
const EXTENSIONS: &str = "type.googleapis.com/envoy.extensions";

pub struct Waypoint {
    pub envoy: Envoy,
    /// One for each of the [`WORKLOADS`].
    pub callers: [Client; 2],
    pub service: Service,
}

impl Waypoint {
    pub async fn start(config: Config) -> Self {
        let (service, hbone_port) = (Service::start(), config.port());
        let (server, clients) = (certificate("waypoint"), WORKLOADS.map(certificate));
        let mut config = config
            .cluster(POOL, service.port())
            .route_to("/", POOL)
            .patch_manager("use_remote_address: false")
            .patch_listener(json!({
                "name": INTERNAL,
                "traffic_direction": "INBOUND",
                "internal_listener": {},
                "address": null,
                "connection_balance_config": null,
                "listener_filters": [extension("filters.listener.original_dst.v3.OriginalDst", json!({}))],
            }));

        let ports = WORKLOADS.map(|_| free_port());
        let mut listeners = vec![connect_terminate(hbone_port, &server, &clients.concat())];
        for ((workload, client), port) in WORKLOADS.into_iter().zip(&clients).zip(ports) {
            let socket = tls_socket("UpstreamTlsContext", client, &server);
            config = config
                .cluster(workload, hbone_port)
                .http2_to(workload)
                .patch_cluster(workload, json!({"transport_socket": socket}));
            listeners.push(ztunnel(workload, port));
        }
        let config = config.edit(move |bootstrap| {
            let internal = extension("bootstrap.internal_listener.v3.InternalListener", json!({}));
            bootstrap["bootstrap_extensions"] = json!([internal]);
            let mut add = |list: &str, items: &[Value]| {
                let list = bootstrap["static_resources"][list].as_array_mut().unwrap();
                list.extend_from_slice(items);
            };
            add("listeners", &listeners);
            add("clusters", &[internal_cluster()]);
        });
        Self {
            envoy: config.start().await,
            callers: ports.map(Client::new),
            service,
        }
    }
}

fn extension(message: &str, mut fields: Value) -> Value {
    fields["@type"] = format!("{EXTENSIONS}.{message}").into();
    json!({"name": message, "typed_config": fields})
}

fn listener(name: &str, port: u16, chain: Value) -> Value {
    let address = json!({"socket_address": {"address": "127.0.0.1", "port_value": port}});
    json!({"name": name, "address": address, "filter_chains": [chain]})
}

/// Carries each connection in an HTTP/2 CONNECT, over the cluster of its workload.
fn ztunnel(workload: &str, port: u16) -> Value {
    let tunnel = json!({
        "stat_prefix": workload,
        "cluster": workload,
        "tunneling_config": {"hostname": SERVICE_ADDRESS},
    });
    let proxy = extension("filters.network.tcp_proxy.v3.TcpProxy", tunnel);
    listener(workload, port, json!({"filters": [proxy]}))
}

fn connect_terminate(port: u16, identity: &str, trusted: &str) -> Value {
    let shared = |key: &str, factory: &str, format: &str| {
        json!({
            "object_key": key,
            "factory_key": factory,
            "format_string": {"text_format_source": {"inline_string": format}},
            "shared_with_upstream": "ONCE",
        })
    };
    // Since 1.29.2 Istio names a subclass of `envoy.string`, which only its own build of Envoy has.
    let state = json!({"on_request_headers": [
        shared("envoy.filters.listener.original_dst.local_ip", "", "%REQ(:AUTHORITY)%"),
        shared("envoy.filters.listener.original_dst.remote_ip", "", "%DOWNSTREAM_REMOTE_ADDRESS%"),
        shared("io.istio.peer_principal", "envoy.string", "%DOWNSTREAM_PEER_URI_SAN%"),
    ]});
    let route = json!({"match": {"connect_matcher": {}}, "route": {
        "cluster": INTERNAL,
        "timeout": "0s",
        "upgrade_configs": [{"upgrade_type": "CONNECT", "connect_config": {}}],
    }});
    let manager = extension(
        "filters.network.http_connection_manager.v3.HttpConnectionManager",
        json!({
            "stat_prefix": "connect_terminate",
            "http2_protocol_options": {"allow_connect": true},
            "upgrade_configs": [{"upgrade_type": "CONNECT"}],
            "route_config": {"virtual_hosts": [{"name": "all", "domains": ["*"], "routes": [route]}]},
            "http_filters": [
                extension("filters.http.set_filter_state.v3.Config", state),
                extension("filters.http.router.v3.Router", json!({})),
            ],
        }),
    );
    let mut socket = tls_socket("DownstreamTlsContext", identity, trusted);
    socket["typed_config"]["require_client_certificate"] = true.into();
    let chain = json!({"transport_socket": socket, "filters": [manager]});
    listener("connect_terminate", port, chain)
}

fn internal_cluster() -> Value {
    let address = json!({"envoy_internal_address": {"server_listener_name": INTERNAL}});
    let raw = extension("transport_sockets.raw_buffer.v3.RawBuffer", json!({}));
    json!({
        "name": INTERNAL,
        "load_assignment": {
            "cluster_name": INTERNAL,
            "endpoints": [{"lb_endpoints": [{"endpoint": {"address": address}}]}],
        },
        "transport_socket": extension(
            "transport_sockets.internal_upstream.v3.InternalUpstreamTransport",
            json!({"transport_socket": raw}),
        ),
    })
}
