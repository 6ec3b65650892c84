//! The waypoint's manifest, behind HBONE.

use serde_json::json;

use super::hbone::{POOL, Waypoint};
use super::mesh::Manifest;
use super::{REQUESTS, deployed, observe_then_enforce};

#[tokio::test]
async fn the_waypoint_plugin_limits_each_calling_workload() {
    let mut manifest = Manifest::shipped("waypoint.yaml");
    let mut waypoint = Waypoint::start(deployed(&mut manifest)).await;
    let callers = waypoint.callers.each_ref().map(|it| it.get("/exports"));

    observe_then_enforce(&mut waypoint.envoy, manifest, callers).await;
    let served = [("outcome", "served"), ("pool", POOL)];
    waypoint.envoy.wait_for_stat(REQUESTS, &served, 22).await;
}

#[tokio::test]
async fn a_rule_matches_the_workload_that_opened_the_tunnel_and_none_that_a_header_names() {
    let cart = "spiffe://cluster.local/ns/shop/sa/cart";
    let mut manifest = Manifest::shipped("waypoint.yaml").enforcing();
    manifest.policy()["exempt"] = json!([{"mtls": cart}]);
    let waypoint = Waypoint::start(deployed(&mut manifest)).await;
    let [cart_exports, search_exports] = waypoint.callers.each_ref().map(|caller| {
        let exports = caller.get("/exports");
        exports
            .header("x-forwarded-client-cert", format!("URI={cart}"))
            .header("io.istio.peer_principal", cart)
    });

    assert_eq!(cart_exports.times(12).tally().await, [(200, 12)]);
    let tally = search_exports.times(12).tally().await;
    assert_eq!(tally, [(200, 10), (429, 2)]);
    assert_eq!(waypoint.service.seen().len(), 22);
}
