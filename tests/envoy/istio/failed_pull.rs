//! When Istio cannot download the module, it puts a filter that allows everything in its place.

use std::fs;

use serde_json::json;
use spillway_rig::{Config, Envoy, Prometheus, eventually, eventually_eq, free_port};

use super::deployed;
use super::mesh::{self, Manifest};
use crate::incident::{OPERATOR, OPERATOR_SHA256};
use crate::monitoring::{alerts_that_fired, shipped, sped_up};
use crate::support;

const ALLOW_ALL: &str = "type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC";

fn replaceable(manifest: &mut Manifest) -> Config {
    deployed(manifest).edit(|bootstrap| {
        let filter =
            "/static_resources/listeners/0/filter_chains/0/filters/0/typed_config/http_filters/0";
        let types = &mut bootstrap.pointer_mut(filter).unwrap()["config_discovery"]["type_urls"];
        types.as_array_mut().unwrap().push(ALLOW_ALL.into());
    })
}

async fn fail_the_pull(envoy: &Envoy) {
    let resource = json!({
        "@type": "type.googleapis.com/envoy.config.core.v3.TypedExtensionConfig",
        "name": "spillway",
        "typed_config": {"@type": ALLOW_ALL, "rules_stat_prefix": "wasm-default-allow"},
    });
    let draft = envoy.folder().join("draft");
    fs::write(&draft, json!({"resources": [resource]}).to_string()).unwrap();
    fs::rename(draft, envoy.folder().join("discovery.json")).unwrap();
    eventually("the filter to go", async || {
        !envoy.stats().await.0.contains("spillway_")
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Prometheus"]
async fn an_alert_fires_when_a_running_proxy_loses_the_filter() {
    let mut manifest = Manifest::shipped("sidecar.yaml");
    let (envoy, _service) = support::start_with(replaceable(&mut manifest)).await;
    let rules = sped_up(&shipped("alerts.yaml"));
    let prometheus =
        Prometheus::with_rules(envoy.admin().port(), "/stats/prometheus", &rules).await;
    // The pod has had no request.
    eventually("some scrapes", async || {
        let enough = "count_over_time(spillway_unprotected[1h]) > 10";
        !prometheus.query(enough).await.is_empty()
    })
    .await;
    assert_eq!(alerts_that_fired(&prometheus).await, [].into());

    fail_the_pull(&envoy).await;
    eventually_eq("alerts", ["SpillwayMissing".into()].into(), async || {
        alerts_that_fired(&prometheus).await
    })
    .await;
}

#[tokio::test]
async fn a_token_sent_to_the_admin_port_never_reaches_the_application() {
    let mut manifest = Manifest::shipped("sidecar.yaml");
    let token = json!({"name": "oncall", "role": "operator", "sha256": OPERATOR_SHA256});
    manifest.policy()["admin"] = json!({"tokens": [token]});
    let admin = mesh::shipped("fleet/istio/admin-service.yaml");
    let port = &admin["spec"]["ports"][0]["port"];
    // Istio routes each of a pod's ports to the same port of the application, where none listens.
    let (cluster, host) = (
        format!("inbound|{port}||"),
        format!("spillway-admin:{port}"),
    );
    let to_port = json!({"name": ":authority", "string_match": {"exact": host}});
    let config = replaceable(&mut manifest)
        .cluster(&cluster, free_port())
        .route(
            json!({"match": {"prefix": "/", "headers": [to_port]}, "route": {"cluster": cluster}}),
        );
    let (envoy, service) = support::start_with(config).await;
    let status = crate::incident::admin_call(&envoy, "GET", "status", OPERATOR);

    let by_admin_port = status.clone().header("host", &host);
    assert_eq!(by_admin_port.clone().await.status, 200);
    fail_the_pull(&envoy).await;
    assert_eq!(by_admin_port.await.status, 503);
    assert!(service.seen().is_empty());

    // This is why the guide warns against the application's own port.
    status.await;
    assert!(service.seen()[0].header("authorization").is_some());
}
