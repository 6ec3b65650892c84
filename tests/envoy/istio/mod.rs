//! The shipped manifests' policies, in Envoy set up as Istio and Envoy Gateway set it up.

mod ambient;
mod ejection;
mod envoy_gateway;
mod failed_pull;
mod hbone;
pub mod mesh;
mod sidecar;

use serde_json::json;
use spillway_rig::{Call, Config, Discovery, Envoy, Rejected};

use crate::credentials::{KEY, jwt_filter, signed};
use crate::support;
use mesh::Manifest;
use sidecar::{INBOUND_CLUSTER, Mode, Sidecar};

const REQUESTS: &str = "spillway_requests_total";

/// Istio delivers a plugin by extension discovery.
fn deployed(manifest: &mut Manifest) -> Config {
    let config = Config::new("").patch_plugin(manifest.plugin());
    mesh::with_bootstrap(config).reloadable(Discovery::Ecds)
}

async fn apply(envoy: &mut Envoy, manifest: &mut Manifest) -> Result<(), Rejected> {
    envoy
        .reload(|config| config.patch_plugin(manifest.plugin()))
        .await
}

/// Follows the guide: every manifest allows each caller ten exports, and at first only observes.
async fn observe_then_enforce(
    envoy: &mut Envoy,
    mut manifest: Manifest,
    [first, second]: [Call; 2],
) {
    assert_eq!(first.times(12).tally().await, [(200, 12)]);
    let filter = manifest.policy()["name"].as_str().unwrap().to_owned();
    let observed = [
        ("filter", &*filter),
        ("outcome", "would_throttle"),
        ("rule", "exports"),
    ];
    envoy.wait_for_stat(REQUESTS, &observed, 2).await;

    manifest.policy()["mode"] = "enforce".into();
    apply(envoy, &mut manifest).await.unwrap();
    assert_eq!(second.times(12).tally().await, [(200, 10), (429, 2)]);
}

async fn run_in_a_sidecar(name: &str) {
    let mut manifest = Manifest::shipped(name);
    let mut sidecar = Sidecar::start(deployed(&mut manifest), Mode::Server).await;
    let exports = sidecar.outbound.get("/exports");
    let callers = mesh::WORKLOADS.map(|workload| exports.clone().header("x-workload", workload));

    observe_then_enforce(&mut sidecar.envoy, manifest, callers).await;
    let served = [("outcome", "served"), ("pool", INBOUND_CLUSTER)];
    sidecar.envoy.wait_for_stat(REQUESTS, &served, 22).await;
}

#[tokio::test]
async fn the_sidecar_plugin_limits_each_calling_workload() {
    run_in_a_sidecar("sidecar.yaml").await;
}

#[tokio::test]
async fn the_traffic_extension_does_the_same() {
    run_in_a_sidecar("traffic-extension.yaml").await;
}

#[tokio::test]
async fn the_gateway_plugin_limits_each_user() {
    let mut manifest = Manifest::shipped("gateway.yaml");
    let config = deployed(&mut manifest).before(jwt_filter("payload"));
    let (mut envoy, _service) =
        support::start_with(config.patch_listener("traffic_direction: OUTBOUND")).await;
    let exports = envoy.get("/exports");
    let users = ["ada", "bob"].map(|user| {
        exports
            .clone()
            .header("authorization", signed(KEY, json!({"sub": user})))
    });

    observe_then_enforce(&mut envoy, manifest, users).await;
}

#[tokio::test]
async fn two_plugins_in_both_directions_keep_their_own_buckets_and_pools() {
    let two_slots = |name: &str| {
        let mut manifest = Manifest::shipped(name).enforcing();
        manifest.policy()["concurrency"] = json!({"algorithm": "fixed", "limit": 2});
        manifest.policy()["queue"] = json!({"size": 0});
        manifest.policy()["responses"] = json!({});
        manifest
    };
    let second = mesh::second_filter(two_slots("gateway.yaml").plugin());
    let config = deployed(&mut two_slots("sidecar.yaml")).after(second);
    let sidecar = Sidecar::start(config, Mode::ClientAndServer).await;

    // A request passes four filters. If any two shared a bucket, five at most would be served.
    let export = sidecar
        .outbound
        .get("/exports")
        .header("x-workload", "cart");
    for status in [[200; 10].as_slice(), &[429]].concat() {
        assert_eq!(export.clone().await.status, status);
    }
    sidecar.envoy.wait_until_idle().await;

    // It also takes four slots. If any two were of one pool, it would leave none for a second.
    let call = sidecar.outbound.get("/").header("x-workload", "cart");
    let _held = support::expect_admitted(&sidecar.service, call, 3, 2).await;
    for filter in ["orders", "ingress"] {
        for pool in [INBOUND_CLUSTER, &sidecar::outbound_cluster("cart")] {
            let labels = [("filter", filter), ("pool", pool)];
            sidecar
                .envoy
                .wait_for_stat("spillway_in_flight", &labels, 2)
                .await;
        }
    }
}

#[tokio::test]
async fn a_typo_keeps_traffic_flowing_on_a_new_pod_and_on_a_running_one() {
    let mut good = Manifest::shipped("sidecar.yaml").enforcing();
    let with_typo = |field: &str| {
        let mut manifest = good.clone();
        manifest.policy()[field] = json!([]);
        manifest
    };
    let (mut first_typo, mut second_typo) = (with_typo("rate_limts"), with_typo("featurs"));

    let (mut envoy, _service) = support::start_with(deployed(&mut first_typo)).await;
    assert_eq!(envoy.get("/exports").times(12).tally().await, [(200, 12)]);
    envoy.wait_for_log("rate_limts").await;
    let plugin = [("filter", "default.spillway")];
    envoy
        .wait_for_stat("spillway_unprotected", &plugin, 1)
        .await;

    apply(&mut envoy, &mut good).await.unwrap();
    envoy
        .wait_for_stat("spillway_unprotected", &plugin, 0)
        .await;
    assert_eq!(
        envoy.get("/exports").times(12).tally().await,
        [(200, 10), (429, 2)]
    );

    assert_eq!(apply(&mut envoy, &mut second_typo).await, Err(Rejected));
    assert_eq!(envoy.get("/exports").await.status, 429);
    assert_eq!(envoy.get("/").await.status, 200);
}
