use serde_json::json;
use spillway_rig::{Config, Envoy, Service, self_signed};

use super::statuses;
use crate::credentials::tls_socket;
use crate::support::start_with;

const CLIENTS: [&str; 2] = ["cart", "till"];

/// Two sidecars as Istio sets them up. The first sends `/cart` and `/till` on under that workload's
/// certificate, and the second, which has the filter, believes `X-Forwarded-For`.
async fn start(policy: &str) -> (Envoy, (Envoy, Service)) {
    let server = self_signed("server", "DNS:localhost");
    let clients = CLIENTS
        .map(|name| self_signed(name, &format!("URI:spiffe://td/sa/{name},DNS:{name}.shop")));
    let mut socket = tls_socket("DownstreamTlsContext", &server, &clients.concat());
    socket["typed_config"]["require_client_certificate"] = json!(true);
    let inbound = Config::new(policy)
        .workers(1)
        .patch_manager("use_remote_address: false")
        .edit(move |bootstrap| {
            bootstrap["static_resources"]["listeners"][0]["filter_chains"][0]["transport_socket"] =
                socket.clone();
        });
    let mut outbound = Config::without_filter().workers(1);
    for (name, identity) in CLIENTS.into_iter().zip(&clients) {
        let socket =
            json!({"transport_socket": tls_socket("UpstreamTlsContext", identity, &server)});
        outbound = outbound
            .cluster(name, inbound.port())
            .patch_cluster(name, socket)
            .route_to(&format!("/{name}"), name);
    }
    tokio::join!(outbound.start(), start_with(inbound))
}

#[tokio::test]
async fn a_certificate_names_the_caller_and_stands_in_for_an_unverified_address() {
    for caller in ["{mtls: uri_san}", "[]"] {
        let policy =
            format!("{{caller: {caller}, rate_limits: {{name: all, limit: 1, period: 1h}}}}");
        let (mesh, _server) = start(&policy).await;
        let calls = ["/cart", "/cart", "/till"].map(|path| mesh.get(path));
        assert_eq!(statuses(calls).await, [200, 429, 200], "{caller}");
    }
}

#[tokio::test]
async fn each_name_in_a_certificate_can_be_matched() {
    let policy = "
rate_limits:
  - {name: uri, limit: 9, match: {mtls: 'spiffe://td/sa/c*'}}
  - {name: dns, limit: 9, match: {mtls: till.shop}}
  - {name: subject, limit: 9, match: {mtls: CN=till}}";
    let (mesh, _server) = start(policy).await;
    assert_eq!(super::limits_on(mesh.get("/cart")).await, ["uri"]);
    assert_eq!(
        super::limits_on(mesh.get("/till")).await,
        ["dns", "subject"]
    );
}
