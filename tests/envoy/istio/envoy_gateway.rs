//! The manifests for Envoy Gateway, in Envoy set up as it sets it up.

use std::fs;

use serde_json::{Value, json};
use spillway_rig::{Config, Discovery, Rejected, checkout, yaml};

use super::{REQUESTS, mesh};
use crate::incident::{OPERATOR, OPERATOR_SHA256, admin_call};
use crate::{flow_control, support};

/// The `spec` of the resource of this kind in a file.
fn spec(file: &str, kind: &str) -> Value {
    let text = fs::read_to_string(checkout("envoy/envoy-gateway").join(file)).unwrap();
    let mut resources = text.split("\n---\n").map(yaml);
    resources.find(|it| it["kind"] == kind).unwrap()["spec"].take()
}

fn module() -> Value {
    spec("extension-policy.yaml", "EnvoyExtensionPolicy")["wasm"][0].take()
}

fn with_policy(config: Config, policy: &Value) -> Config {
    config.patch_plugin(json!({
        "name": module()["name"],
        "fail_open": module()["failOpen"],
        "vm_config": {"vm_id": "envoyextensionpolicy/default/spillway/wasm/0"},
        "configuration": mesh::json_text(policy),
    }))
}

#[tokio::test]
async fn the_policy_observes() {
    let config = with_policy(Config::new(""), &module()["config"]);
    let (envoy, _service) = support::start_with(config).await;

    assert_eq!(envoy.get("/exports").times(12).tally().await, [(200, 12)]);
    let observed = [("filter", "ingress"), ("outcome", "would_throttle")];
    envoy.wait_for_stat(REQUESTS, &observed, 2).await;
}

#[tokio::test]
async fn a_bad_policy_stops_every_change_to_the_listener_until_it_is_mended() {
    let (good, bad) = (module()["config"].take(), json!({"mood": "enforce"}));
    let config = with_policy(Config::new(""), &good).reloadable(Discovery::Lds);
    let (mut envoy, _service) = support::start_with(config).await;
    let renamed = |config: Config| config.patch_manager("server_name: renamed");

    let update = envoy.reload(|config| with_policy(renamed(config), &bad));
    assert_eq!(update.await, Err(Rejected));
    assert_eq!(envoy.get("/").await.header("server"), Some("envoy"));

    let update = envoy.reload(|config| with_policy(renamed(config), &good));
    assert_eq!(update.await, Ok(()));
    assert_eq!(envoy.get("/").await.header("server"), Some("renamed"));
}

#[tokio::test]
async fn queued_uploads_do_not_block_a_critical_one() {
    let http2 = &spec("traffic-policies.yaml", "ClientTrafficPolicy")["http2"];
    let bytes = |field: &str| {
        let quantity = http2[field].as_str().unwrap();
        let (number, unit) = quantity.split_at(quantity.len() - 2);
        number.parse::<u32>().unwrap() << if unit == "Ki" { 10 } else { 20 }
    };
    flow_control::expect_a_critical_upload_to_pass_stalled_ones(json!({
        "initial_stream_window_size": bytes("initialStreamWindowSize"),
        "initial_connection_window_size": bytes("initialConnectionWindowSize"),
        "max_concurrent_streams": 100,
    }))
    .await;
}

#[tokio::test]
async fn the_circuit_breaker_leaves_refusing_to_the_filter() {
    let breaker = &spec("traffic-policies.yaml", "BackendTrafficPolicy")["circuitBreaker"];
    let thresholds = json!({
        "max_connections": breaker["maxConnections"],
        "max_pending_requests": breaker["maxPendingRequests"],
        "max_requests": breaker["maxParallelRequests"],
    });
    let service = spillway_rig::Service::start();
    let config = with_policy(Config::new(""), &module()["config"])
        .upstream(service.port())
        .patch_cluster(
            "service",
            json!({"circuit_breakers": {"thresholds": [thresholds]}}),
        );
    let envoy = config.start().await;

    // Envoy Gateway's default is 1,024.
    let calls = envoy.get("/").hold().times(1100);
    service.wait_for_held(1100).await;
    service.release_all();
    assert_eq!(calls.tally().await, [(200, 1100)]);
}

#[tokio::test]
async fn the_admin_route_is_answered_by_the_filter_or_else_by_nobody() {
    let route = spec("admin-route.yaml", "HTTPRoute");
    let response = spec("admin-route.yaml", "HTTPRouteFilter")["directResponse"].take();
    let enabled =
        json!({"@type": "type.googleapis.com/envoy.config.route.v3.FilterConfig", "config": {}});
    let mut policy = module()["config"].take();
    let token = json!({"name": "oncall", "role": "operator", "sha256": OPERATOR_SHA256});
    policy["admin"] = json!({"tokens": [token]});

    for (has_filter, expected) in [(true, 200), (false, 404)] {
        let config = with_policy(Config::new(""), &policy)
            .route(json!({
                "match": {"path_separated_prefix": route["rules"][0]["matches"][0]["path"]["value"]},
                "direct_response": {"status": response["statusCode"]},
                "typed_per_filter_config": if has_filter { json!({"spillway": enabled}) } else { json!({}) },
            }))
            .edit(|bootstrap| {
                let filter = "/static_resources/listeners/0/filter_chains/0/filters/0/typed_config/http_filters/0";
                bootstrap.pointer_mut(filter).unwrap()["disabled"] = true.into();
            });
        let (envoy, service) = support::start_with(config).await;
        let status = admin_call(&envoy, "GET", "status", OPERATOR).await.status;
        assert_eq!(status, expected);
        assert!(service.seen().is_empty());
    }
}
