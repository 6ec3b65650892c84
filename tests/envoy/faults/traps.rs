//! The filter crashes on one worker while that worker holds every slot.

use serde_json::json;
use spillway_rig::{Config, Connection, Envoy, Protocol, Service, eventually, module};

use crate::support::{expect_admitted, queueing, start_with};

const LIMIT: usize = 4;

/// Returns once the other workers have had the slots back, with the crashed worker's connection.
async fn crash_a_worker(failure_policy: &str) -> (Envoy, Service, Connection) {
    let mut policy = queueing(LIMIT);
    // The waiters are served only if the slots come back within this time.
    policy["queue"]["timeout"] = json!("10s");
    policy["rate_limits"] =
        json!([{"name": "once", "match": {"path": "/once"}, "limit": 1, "period": "1h"}]);
    let config = Config::new(policy)
        .module(module::trapping())
        .patch_plugin(json!({"failure_policy": failure_policy}))
        .route("{match: {prefix: /stranded}, route: {cluster: service, idle_timeout: 5s}}");
    let (envoy, service) = start_with(config).await;
    let victim = envoy.connect(Protocol::Http2).await;
    let survivor = envoy.connect(Protocol::Http2).await;
    assert_eq!(envoy.get("/once").on(&victim).await.status, 200);
    let in_flight = expect_admitted(&service, envoy.get("/doomed").on(&victim), LIMIT, LIMIT).await;
    let stranded = envoy.get("/stranded").on(&victim).spawn();
    envoy.wait_for_queued(1).await;

    // A probe is exempt, so its body reaches the filter though the pool is full.
    let _trap = envoy.post("/healthz", "crash").on(&victim).spawn();
    envoy
        .wait_for_log("Function: proxy_on_request_body failed")
        .await;
    service.release_path("/doomed");
    in_flight.wait_for_answers(LIMIT).await;

    let waiters = envoy.get("/").on(&survivor).hold().times(LIMIT + 2);
    service.wait_for_held(LIMIT).await;
    envoy.wait_for_queued(2).await;
    service.stop_holding();
    assert_eq!(waiters.tally().await, [(200, LIMIT + 2)]);
    assert_eq!(service.peak(), LIMIT);
    assert_eq!(envoy.get("/once").on(&survivor).await.status, 429);
    // Only the crashed filter could have answered it, so Envoy's idle timeout must.
    assert_eq!(stranded.await.status, 503);
    envoy.wait_until_idle().await;
    (envoy, service, victim)
}

#[tokio::test]
async fn under_fail_reload_the_worker_gets_a_new_filter_with_the_old_buckets() {
    let (envoy, service, victim) = crash_a_worker("FAIL_RELOAD").await;
    eventually("the worker to throttle again", async || {
        envoy.get("/once").on(&victim).await.status == 429
    })
    .await;

    service.resume_holding();
    let requests = envoy.get("/").on(&victim).hold().times(LIMIT + 1);
    envoy.wait_for_queued(1).await;
    service.stop_holding();
    assert_eq!(requests.tally().await, [(200, LIMIT + 1)]);
    assert_eq!(service.peak(), LIMIT);
}

#[tokio::test]
async fn under_fail_open_the_worker_serves_on_without_the_filter() {
    let (envoy, _service, victim) = crash_a_worker("FAIL_OPEN").await;
    assert_eq!(envoy.get("/once").on(&victim).await.status, 200);
}
