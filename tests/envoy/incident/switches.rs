//! What it takes to turn a switch on, and what becomes of an override and its reason.

use std::time::Duration;

use spillway_rig::{Config, Discovery};

use super::*;
use crate::support::{expect_admitted, start, start_with};

#[tokio::test]
async fn one_bad_request_fires_no_trigger_and_sixty_fire_each() {
    let sections = "
queue: {size: 0}
features:
  - {name: errors, match: {path: /a}, when: {signal: error_ratio, enter: 50%, hold: 1h}}
  - {name: p95, match: {path: /b}, when: {signal: latency_p95, enter: 20ms, hold: 1h}}
  - {name: p99, match: {path: /c}, when: {signal: latency_p99, enter: 20ms, hold: 1h}}
  - {name: sheds, match: {path: /d}, when: {signal: shed_ratio, enter: 20%, hold: 1h}}
";
    let (envoy, service) = start(policy(sections)).await;
    let bad = || (envoy.get("/").reply_status(500)).work(Duration::from_millis(30));
    bad().await;
    let held = expect_admitted(&service, envoy.get("/"), 3, 2).await;
    wait_for_status(&envoy, "/pools/0/outcomes/shed", 1).await;
    assert_eq!(switch_changes(&envoy).await, [""; 0]);

    let _none = expect_admitted(&service, envoy.get("/"), 60, 0).await;
    wait_for_status(&envoy, "/features/3/state", "killed").await;
    held.hang_up();
    envoy.wait_until_idle().await;
    for _ in 0..30 {
        tokio::join!(bad().into_future(), bad().into_future());
    }
    for feature in 0..3 {
        wait_for_status(&envoy, &format!("/features/{feature}/state"), "killed").await;
    }
}

async fn switch_changes(envoy: &Envoy) -> Vec<String> {
    let mut lines = story(envoy).await;
    lines.retain(|line| line.contains("features/"));
    lines
}

#[tokio::test]
async fn an_override_whose_feature_has_left_the_policy_is_listed_and_can_be_cleared() {
    let with_recs = policy("features: [{name: Recs, match: {path: /recs}}]");
    let config = Config::new(&with_recs).reloadable(Discovery::Ecds);
    let (mut envoy, _service) = start_with(config).await;
    put(&envoy, "features/recs?state=killed&reason=INC-7").await;
    envoy.reload_policy(policy("{}")).await.unwrap();
    wait_for_all(envoy.get("/recs"), 200).await;

    let unused = &status(&envoy).await["unused_orders"][0];
    assert_eq!(
        [&unused["switch"], &unused["state"], &unused["reason"]],
        ["features/Recs", "killed", "INC-7"]
    );
    let again = admin_call(&envoy, "PUT", "features/recs?state=live&reason=x", OPERATOR).await;
    assert_eq!(again.status, 400, "{}", again.text());
    let receipt = put(&envoy, "features/recs?state=auto&reason=gone").await;
    assert_eq!(receipt["changed"], true);
    assert_eq!(status(&envoy).await["unused_orders"], json!([]));

    envoy.reload_policy(with_recs).await.unwrap();
    wait_for_status(&envoy, "/features/0/state", "live").await;
}

#[tokio::test]
async fn a_reason_cannot_steer_a_terminal_and_is_kept_as_it_was_typed() {
    let (envoy, _service) = start(policy("{}")).await;
    put(
        &envoy,
        "brownout?state=forced&reason=%C3%A9%E2%80%AEgnp%C2%9B2J%F3%A0%81%81",
    )
    .await;
    envoy.wait_for_log("by oncall").await;
    let trail = admin_call(&envoy, "GET", "audit", VIEWER).await;
    for shown in [trail.text(), envoy.log()] {
        assert!(shown.contains('é'), "{shown}");
        assert!(
            !shown.contains(['\u{202e}', '\u{9b}', '\u{e0041}']),
            "{shown:?}"
        );
    }
    assert_eq!(
        trail.json()["entries"][0]["reason"],
        "é\u{202e}gnp\u{9b}2J\u{e0041}"
    );
}
