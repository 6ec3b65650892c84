//! The stats tell the truth, with four workers and across reloads.

use serde_json::json;
use spillway_rig::{Config, Discovery, eventually_eq};

use super::fresh_histograms;
use crate::istio::mesh;
use crate::support;

const REQUESTS: &str = "spillway_requests_total";

#[tokio::test]
async fn every_request_counts_once_under_its_outcome() {
    let mut policy = support::queueing(1);
    policy["queue"]["size"] = 2.into();
    policy["rate_limits"] =
        json!([{"name": "api", "match": {"path": "/api"}, "limit": 1, "period": "1h"}]);
    policy["features"] = json!([
        {"name": "recs", "match": {"path": "/recs"}, "disabled": true},
        {"name": "hints", "match": {"path": "/hints"}, "disabled": true, "kill": "soft"},
    ]);
    let (envoy, service) = support::start_with(fresh_histograms(Config::new(policy))).await;
    for path in ["/api", "/api", "/recs", "/hints", "/healthz"] {
        envoy.get(path).await;
    }
    let holder = envoy.get("/").header("x-class", "critical").hold().spawn();
    service.wait_for_held(1).await;
    let (stays, leaves) = (envoy.get("/").spawn(), envoy.get("/").spawn());
    envoy.wait_for_queued(2).await;
    envoy.get("/").header("x-class", "background").await;
    leaves.hang_up();
    envoy.wait_for_queued(1).await;
    envoy
        .wait_for_stat("spillway_in_flight", &[("pool", "service")], 1)
        .await;
    envoy
        .wait_for_stat("spillway_limit", &[("pool", "service")], 1)
        .await;
    service.stop_holding();
    assert_eq!((holder.await.status, stays.await.status), (200, 200));

    for (outcome, class, rule, pool, count) in [
        ("served", "normal", "none", "service", 2),
        ("served", "critical", "none", "service", 1),
        ("browned_out", "normal", "hints", "service", 1),
        ("throttled", "normal", "api", "service", 1),
        ("killed", "normal", "recs", "service", 1),
        ("shed", "background", "queue_full", "service", 1),
        ("abandoned", "normal", "none", "service", 1),
        ("exempt", "normal", "none", "none", 1),
    ] {
        let labels = [
            ("outcome", outcome),
            ("class", class),
            ("rule", rule),
            ("pool", pool),
        ];
        envoy.wait_for_stat(REQUESTS, &labels, count).await;
    }
    assert_eq!(envoy.stats().await.sum(REQUESTS, &[]), 9);

    eventually_eq("latency and wait samples", [4, 1], async || {
        let stats = envoy.stats().await;
        ["spillway_latency_ms_count", "spillway_queue_wait_ms_count"]
            .map(|name| stats.sum(name, &[]))
    })
    .await;
}

/// The old policy's workers live on beside the new ones, and both publish.
async fn expect_true_stats_across_a_reload(setup: fn(Config) -> Config, discovery: Discovery) {
    let mut policy = support::queueing(2);
    policy["features"] = json!([{"name": "recs", "match": {"path": "/recs"}, "disabled": true}]);
    let (mut envoy, service) =
        support::start_with(setup(Config::new(policy).reloadable(discovery))).await;
    let before = envoy.get("/").hold().times(2);
    service.wait_for_held(2).await;
    let killed = ("spillway_feature_killed_percent", [("feature", "recs")]);
    envoy.wait_for_stat(killed.0, &killed.1, 100).await;

    envoy.reload_policy(support::queueing(3)).await.unwrap();
    let after = envoy.get("/").hold().times(3);
    service.wait_for_held(3).await;
    envoy.wait_for_queued(2).await;
    envoy.wait_for_stat("spillway_limit", &[], 3).await;
    envoy.wait_for_stat("spillway_in_flight", &[], 3).await;
    envoy.wait_for_stat(killed.0, &killed.1, 0).await;

    service.stop_holding();
    assert_eq!(before.tally().await, [(200, 2)]);
    assert_eq!(after.tally().await, [(200, 3)]);
    envoy.wait_until_idle().await;
    envoy.wait_for_stat(REQUESTS, &[], 5).await;
}

#[tokio::test]
async fn stats_stay_true_when_envoy_replaces_the_listener() {
    expect_true_stats_across_a_reload(|config| config, Discovery::Lds).await;
}

#[tokio::test]
async fn stats_stay_true_when_istio_replaces_the_filter() {
    expect_true_stats_across_a_reload(mesh::with_bootstrap, Discovery::Ecds).await;
}
