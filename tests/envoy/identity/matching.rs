use serde_json::json;
use spillway_rig::{Config, Service};

use super::{limits_on, statuses};
use crate::support::{start, start_with};

#[tokio::test]
async fn every_spelling_of_a_path_shares_one_bucket_and_is_forwarded_as_it_came() {
    let spellings = [
        "/login?x=1",
        "//login",
        "/a/../login",
        "/%6cogin",
        "/LOGIN/",
        "/healthz/../login",
    ];
    let (envoy, service) =
        start("rate_limits: {name: a, match: {path: /login}, per: path, limit: 6, period: 1h}")
            .await;
    assert_eq!(
        statuses(spellings.map(|path| envoy.get(path))).await,
        [200; 6]
    );
    assert_eq!(
        statuses(spellings.map(|path| envoy.get(path))).await,
        [429; 6]
    );
    assert_eq!(
        Vec::from_iter(service.seen().iter().map(|seen| &seen.path)),
        spellings
    );
}

#[tokio::test]
async fn leaving_the_key_out_buys_no_quota() {
    for policy in [
        "rate_limits: {name: a, per: {header: x-api-key}, limit: 2, period: 1h}",
        "{caller: {header: x-api-key}, rate_limits: {name: a, limit: 2, period: 1h}}",
    ] {
        let (envoy, _service) = start(policy).await;
        let with = |key| envoy.get("/").header("x-api-key", key);
        let calls = [
            envoy.get("/"),
            with(""),
            envoy.get("/"),
            with(""),
            with("made-up").header("x-api-key", "real"),
            with("real"),
        ];
        assert_eq!(
            statuses(calls).await,
            [200, 200, 429, 429, 429, 200],
            "{policy}"
        );
    }
}

#[tokio::test]
async fn routes_upstreams_hosts_and_metadata_match() {
    let policy = "
rate_limits:
  - {name: route, limit: 9, match: {route: checkout}}
  - {name: upstream, limit: 9, match: {upstream: orders}}
  - {name: host, limit: 9, match: {host: '*.shop.com'}}
  - {name: metadata, limit: 9, match: {metadata: {acme.auth: {tier: gold}}}}
  - {name: method, limit: 9, match: {method: DELETE}}";
    let leaves_metadata = json!({"name": "tier", "typed_config": {
        "@type": "type.googleapis.com/envoy.extensions.filters.http.header_to_metadata.v3.Config",
        "request_rules": [{"header": "x-tier", "on_header_present": {"metadata_namespace": "acme.auth", "key": "tier"}}],
    }});
    let orders = Service::start();
    let config = Config::new(policy)
        .before(leaves_metadata)
        .cluster("orders", orders.port())
        .route("{name: checkout, match: {prefix: /pay}, route: {cluster: orders}}");
    let (envoy, _service) = start_with(config).await;
    assert_eq!(limits_on(envoy.get("/pay")).await, ["route", "upstream"]);
    assert_eq!(
        limits_on(envoy.get("/").header("host", "EU.shop.com:8443")).await,
        ["host"]
    );
    assert_eq!(
        limits_on(envoy.request("DELETE", "/").header("x-tier", "gold")).await,
        ["metadata", "method"]
    );
    assert!(
        limits_on(envoy.get("/").header("x-tier", "tin"))
            .await
            .is_empty()
    );
}
