//! New policies and new code arrive while requests are in flight and waiting.

use serde_json::{Value, json};
use spillway_rig::{Config, Discovery, Manners, Outcome, Rejected, Traffic, module};

use crate::support::{expect_admitted, expect_free_slots, queueing, start_with};

const LIMIT: usize = 6;

/// Each edition differs in a rule that matches no request.
fn policy(edition: usize) -> Value {
    let mut policy = queueing(LIMIT);
    policy["rate_limits"] = json!([
        {"name": "once", "match": {"path": "/once"}, "per": [], "limit": 1, "period": "1h"},
        {"name": "unused", "match": {"path": "/unused"}, "limit": edition + 1},
    ]);
    policy
}

/// Envoy takes the same code with a custom section added for a different module.
fn new_build(config: Config, edition: usize) -> Config {
    let mut code = std::fs::read(module::shipped()).unwrap();
    code.extend([0, 3, 1, b'v', edition as u8]);
    let name = format!("build-{edition}.wasm");
    let plugin = json!({"vm_config": {"code": {"local": {"filename": name}}}});
    config.file(&name, code).patch_plugin(plugin)
}

async fn survives_a_hundred_reloads(discovery: Discovery) {
    let (mut envoy, service) = start_with(Config::new(policy(0)).reloadable(discovery)).await;
    assert_eq!(envoy.get("/once").await.status, 200);
    let veterans = expect_admitted(&service, envoy.get("/veteran"), 2, 2).await;
    let traffic = Traffic::start(&envoy, 12, Manners::Polite);

    for edition in 1..=100 {
        if edition % 10 == 5 {
            let mut misspelt = policy(edition);
            misspelt["concurency"] = json!({"limit": 1000});
            assert_eq!(envoy.reload_policy(misspelt).await, Err(Rejected));
        } else if edition == 50 {
            envoy
                .reload(|config| new_build(config, edition))
                .await
                .unwrap();
        } else {
            envoy.reload_policy(policy(edition)).await.unwrap();
        }
    }

    let outcomes = traffic.stop().await;
    let endings: Vec<_> = outcomes.keys().collect();
    assert_eq!(endings, [&Outcome::Status(200)], "{outcomes:?}");
    assert_eq!(envoy.get("/once").await.status, 429);
    expect_free_slots(&envoy, &service, LIMIT - 2).await;
    service.release_all();
    assert_eq!(veterans.tally().await, [(200, 2)]);
    expect_free_slots(&envoy, &service, LIMIT).await;
    assert_eq!(service.peak(), LIMIT);
    envoy.wait_until_idle().await;
}

#[tokio::test]
async fn a_hundred_reloads_through_lds() {
    survives_a_hundred_reloads(Discovery::Lds).await;
}

#[tokio::test]
async fn a_hundred_reloads_through_ecds() {
    survives_a_hundred_reloads(Discovery::Ecds).await;
}

#[tokio::test]
async fn waiters_of_the_old_code_share_the_limit_and_the_queue_with_the_new() {
    let config = Config::new(queueing(2)).reloadable(Discovery::Ecds);
    let (mut envoy, service) = start_with(config).await;
    let old = envoy.post("/old", "body").hold().times(8);
    envoy.wait_for_queued(6).await;

    envoy.reload(|config| new_build(config, 1)).await.unwrap();
    let new = envoy
        .get("/new")
        .header("x-class", "critical")
        .hold()
        .times(2);
    envoy.wait_for_queued(8).await;
    service.release(2);
    service.wait_for_held(2).await;
    assert_eq!(service.paths(), ["/old", "/old", "/new", "/new"]);

    service.stop_holding();
    assert_eq!(old.tally().await, [(200, 8)]);
    assert_eq!(new.tally().await, [(200, 2)]);
    assert_eq!(service.peak(), 2);
}

#[tokio::test]
async fn a_new_limit_applies_to_those_already_waiting() {
    let config = Config::new(queueing(2)).reloadable(Discovery::Ecds);
    let (mut envoy, service) = start_with(config).await;
    let requests = envoy.get("/").hold().times(8);
    envoy.wait_for_queued(6).await;

    envoy.reload_policy(queueing(5)).await.unwrap();
    service.wait_for_held(5).await;
    envoy.reload_policy(queueing(1)).await.unwrap();
    envoy.wait_for_stat("spillway_limit", &[], 1).await;
    service.release(5);
    envoy.wait_for_queued(2).await;
    service.wait_for_held(1).await;

    service.stop_holding();
    assert_eq!(requests.tally().await, [(200, 8)]);
}
