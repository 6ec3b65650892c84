//! A limit holds for the whole proxy, whichever workers the requests reach.

use serde_json::json;
use spillway_rig::{Batch, Protocol, eventually_eq};

use crate::support::{expect_admitted, refusing, start};

#[tokio::test]
async fn the_reserve_is_kept_for_critical_requests_and_hang_ups_give_slots_back() {
    let mut policy = refusing(200);
    policy["concurrency"]["critical_reserve"] = json!(40);
    let (envoy, service) = start(policy).await;
    let critical = envoy.get("/").header("x-class", "critical");

    let mut normal = expect_admitted(&service, envoy.get("/"), 180, 160).await;
    let reserved = expect_admitted(&service, critical.clone(), 60, 40).await;

    Batch(normal.0.split_off(110)).hang_up();
    service.wait_for_held(150).await;
    envoy.wait_for_stat("spillway_in_flight", &[], 150).await;
    let successors = expect_admitted(&service, critical.clone(), 60, 50).await;

    service.release_all();
    assert_eq!(normal.tally().await, [(200, 110)]);
    assert_eq!(reserved.tally().await, [(200, 40)]);
    assert_eq!(successors.tally().await, [(200, 50)]);
    envoy.wait_until_idle().await;
    let _all = expect_admitted(&service, critical, 210, 200).await;
    assert_eq!(service.peak(), 200);
}

#[tokio::test]
async fn of_workers_that_race_for_the_last_slot_one_wins() {
    let (envoy, service) = start(refusing(10)).await;
    let mut workers = Vec::new();
    for _ in 0..4 {
        workers.push(envoy.connect(Protocol::Http2).await);
    }
    let nine = expect_admitted(&service, envoy.get("/").reset(), 9, 9).await;

    for _ in 0..15 {
        envoy.wait_for_stat("spillway_in_flight", &[], 9).await;
        let race = workers
            .iter()
            .map(|on| envoy.get("/race").on(on).hold().spawn());
        let race: Batch = race.collect();
        eventually_eq("three losers and a winner", (3, 10), async || {
            (race.answered(), service.held())
        })
        .await;
        envoy.wait_for_stat("spillway_in_flight", &[], 10).await;
        service.release_path("/race");
        assert_eq!(race.tally().await, [(200, 1), (503, 3)]);
    }

    service.release_all();
    assert_eq!(nine.tally().await, [(503, 9)]);
    envoy.wait_until_idle().await;
    let _all = expect_admitted(&service, envoy.get("/"), 12, 10).await;
    assert_eq!(service.peak(), 10);
}

#[tokio::test]
async fn a_percentage_reserve_opens_only_to_the_class_header_that_the_policy_names() {
    let mut policy = refusing(10);
    policy["concurrency"]["critical_reserve"] = json!("20%");
    let (envoy, service) = start(policy).await;

    let background = envoy.get("/").header("x-class", "background");
    let _background = expect_admitted(&service, background, 20, 8).await;
    let pretender = envoy.get("/").header("x-request-class", "critical");
    let _none = expect_admitted(&service, pretender, 2, 0).await;
    let critical = envoy.get("/").header("x-class", "CRITICAL");
    let _critical = expect_admitted(&service, critical, 3, 2).await;
}

#[tokio::test]
async fn per_caller_caps_one_caller_across_workers_and_leaves_the_rest_to_others() {
    let mut policy = refusing(20);
    policy["concurrency"]["per_caller"] = json!(3);
    let (envoy, service) = start(policy).await;
    let from = |caller: &str| envoy.get("/").header("x-caller", caller);

    let greedy = expect_admitted(&service, from("greedy"), 12, 3).await;
    assert_eq!(from("greedy").await.header("x-shed"), Some("caller_limit"));
    let _other = expect_admitted(&service, from("other"), 3, 3).await;

    greedy.hang_up();
    service.wait_for_held(3).await;
    envoy.wait_for_stat("spillway_in_flight", &[], 3).await;
    let _again = expect_admitted(&service, from("greedy"), 12, 3).await;
}
