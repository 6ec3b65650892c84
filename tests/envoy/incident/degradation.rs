use std::time::Duration;

use spillway_rig::{Batch, Config, Discovery};

use super::*;
use crate::support::{start, start_with};

const BY_QUEUE_DEPTH: &str = "
brownout: {when: {enter: 4, exit: 1, hold: 200ms}, ramp: 200ms, retry_after: 7s}
features:
  - name: recs
    match: {path_prefix: /recs}
    when: {enter: 8, exit: 1, hold: 200ms}
    ramp: 200ms
";

#[tokio::test]
async fn a_deepening_queue_browns_out_then_kills_and_both_end_by_themselves() {
    let (envoy, service) = start(policy(BY_QUEUE_DEPTH)).await;
    let body = |number: usize| format!("order {number} ").repeat(5000);
    let order = |number| envoy.post("/orders", body(number)).hold().spawn();
    let mut orders: Batch = (0..5).map(order).collect();
    envoy.wait_for_queued(3).await;
    service.wait_for_held(2).await;
    assert_eq!(story(&envoy).await, [""; 0]);

    orders.0.push(order(5));
    wait_for_status(&envoy, "/pools/0/brownout/state", "on").await;
    assert_eq!(status(&envoy).await["features"][0]["state"], "live");

    orders.0.extend((6..10).map(order));
    wait_for_status(&envoy, "/features/0/state", "killed").await;
    // A worker learns of it at its next tick. Until then it would queue these behind the held orders.
    tokio::time::sleep(Duration::from_millis(600)).await;
    let (read, write) = (
        envoy.get("/recs").await,
        envoy.post("/recs", "a like").await,
    );
    assert_eq!(
        (read.status, read.header("x-feature-disabled")),
        (204, Some("recs"))
    );
    assert_eq!(
        (write.status, write.header("x-feature-disabled")),
        (429, Some("recs"))
    );

    // Between the thresholds, for longer than a hold and a ramp.
    for depth in (2..8).rev() {
        service.release(1);
        envoy.wait_for_queued(depth).await;
        service.wait_for_held(2).await;
    }
    tokio::time::sleep(Duration::from_millis(700)).await;
    assert_eq!(story(&envoy).await.len(), 2);
    let seen = service.seen();
    let marks: Vec<_> = seen.iter().map(|it| it.header("x-brownout")).collect();
    assert_eq!(marks, [&[None; 2][..], &[Some("1"); 6]].concat());

    service.stop_holding();
    for (number, reply) in orders.replies().await.into_iter().enumerate() {
        assert_eq!((reply.status, reply.text()), (200, body(number)));
        if let Some(request) = seen.iter().find(|it| it.body == reply.body) {
            assert_eq!(reply.header("x-brownout"), request.header("x-brownout"));
            assert_eq!(
                reply.header("retry-after").is_some(),
                reply.header("x-brownout").is_some()
            );
        }
    }
    // Nothing is sent while it recovers.
    envoy
        .wait_for_log("brownout in pool service: recovering -> off")
        .await;
    assert_eq!(story(&envoy).await.len(), 6);
    wait_for_all(envoy.get("/recs"), 200).await;
    envoy
        .wait_for_stat("spillway_brownout_percent", &[], 0)
        .await;
}

#[tokio::test]
async fn the_default_brownout_marks_a_standing_queue() {
    let mut policy = policy("{}");
    policy.as_object_mut().unwrap().remove("brownout");
    let (envoy, service) = start(policy).await;
    let calls = envoy.get("/").hold().times(20);
    envoy
        .wait_for_stat("spillway_brownout_percent", &[("pool", "service")], 100)
        .await;
    service.stop_holding();
    let replies = calls.replies().await;
    let marked = replies
        .iter()
        .filter(|it| it.header("x-brownout") == Some("1"));
    assert_eq!(marked.count(), 18);
}

#[tokio::test]
async fn the_arrival_that_reaches_an_in_flight_trigger_is_marked() {
    let sections = "
concurrency: {algorithm: fixed, limit: 100}
brownout: {when: {signal: in_flight, enter: 6, exit: 1}}
";
    let (envoy, service) = start(policy(sections)).await;
    let _held = envoy.get("/").hold().times(5);
    service.wait_for_held(5).await;
    assert_eq!(story(&envoy).await, [""; 0]);
    assert_eq!(envoy.get("/").await.header("x-brownout"), Some("1"));
}

#[tokio::test]
async fn disabled_kills_hard_and_soft_until_the_policy_changes() {
    let features = |disabled: bool| {
        policy(json!({"features": [
            {"name": "recs", "match": {"path": "/recs"}, "disabled": disabled},
            {"name": "reviews", "kill": "soft", "disabled": disabled},
        ]}))
    };
    let config = Config::new(features(true)).reloadable(Discovery::Ecds);
    let (mut envoy, service) = start_with(config).await;
    assert_eq!(envoy.get("/recs").await.status, 204);
    for (call, disabled) in [
        (envoy.get("/product"), "reviews"),
        (
            envoy.get("/recs").header("x-class", "critical"),
            "recs, reviews",
        ),
    ] {
        let reply = call.await;
        assert_eq!(
            (reply.status, reply.header("x-feature-disabled")),
            (200, Some(disabled))
        );
        assert_eq!(
            service.take_seen()[0].header("x-feature-disabled"),
            Some(disabled)
        );
    }
    envoy
        .wait_for_stat("spillway_feature_killed_percent", &[], 200)
        .await;

    envoy.reload_policy(features(false)).await.unwrap();
    wait_for_all(envoy.get("/recs"), 200).await;
    envoy
        .wait_for_log("features/recs: disabled -> enabled")
        .await;
    envoy
        .wait_for_stat("spillway_feature_killed_percent", &[], 0)
        .await;
}

#[tokio::test]
async fn the_services_own_errors_set_off_a_trigger() {
    let sections = "brownout: {when: {signal: error_ratio, enter: 50%}}";
    let (envoy, _service) = start(policy(sections)).await;
    assert_eq!(
        envoy.get("/").reply_status(404).times(8).tally().await,
        [(404, 8)]
    );
    wait_for_status(&envoy, "/pools/0/outcomes/served", 8).await;
    assert_eq!(story(&envoy).await, [""; 0]);
    envoy.get("/").reply_status(500).times(24).tally().await;
    envoy
        .wait_for_log("off -> on by spillway: \"error_ratio is")
        .await;
}
