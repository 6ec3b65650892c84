//! Each pool has its own slots and queue.

use std::time::Duration;

use serde_json::json;
use spillway_rig::{Batch, Config, Protocol, Service, eventually};

use crate::support::{expect_admitted, queueing, refusing, start, start_with};

#[tokio::test]
async fn a_stuck_upstream_costs_its_neighbour_nothing() {
    let mut policy = queueing(5);
    policy["brownout"] = json!({"when": {"enter": 3, "exit": 1}});
    let stuck = Service::start();
    let config = Config::new(policy).cluster("stuck", stuck.port());
    let (envoy, healthy) = start_with(config.route_to("/stuck", "stuck")).await;

    let backlog = envoy.get("/stuck").hold().times(25);
    let stuck_pool = [("pool", "stuck")];
    envoy
        .wait_for_stat("spillway_queue_depth", &stuck_pool, 20)
        .await;

    let neighbours = expect_admitted(&healthy, envoy.get("/"), 5, 5).await;
    healthy.release_all();
    for reply in neighbours.replies().await {
        assert_eq!((reply.status, reply.header("x-brownout")), (200, None));
    }
    stuck.stop_holding();
    assert_eq!(backlog.tally().await, [(200, 25)]);
    assert_eq!(stuck.peak(), 5);
}

#[tokio::test]
async fn an_empty_policy_sheds_for_a_hung_upstream_and_not_for_its_neighbour() {
    let hung = Service::start();
    let config = Config::new("").cluster("hung", hung.port());
    let route = "{match: {prefix: /hung}, route: {cluster: hung, timeout: 1s}}";
    let (envoy, _healthy) = start_with(config.route(route)).await;
    let quick = envoy.get("/hung").work(Duration::from_millis(5));
    for _ in 0..50 {
        assert_eq!(quick.clone().await.status, 200);
    }

    // Only requests that are lost show a hang from a pause, so these time out.
    let lost = quick.clone().hold();
    let mut backlog = Batch::default();
    eventually("the hung upstream's requests to be shed", async || {
        backlog.0.extend(lost.clone().times(5).0);
        let neighbour = envoy.get("/").await;
        assert_eq!(
            (neighbour.status, neighbour.header("x-brownout")),
            (200, None)
        );
        envoy.stats().await.sum(
            "spillway_requests_total",
            &[("pool", "hung"), ("outcome", "shed")],
        ) >= 20
    })
    .await;
}

#[tokio::test]
async fn a_named_pool_has_its_own_limit_and_inherits_the_rest() {
    let mut policy = refusing(6);
    policy["pools"] = json!([{
        "name": "writes",
        "match": {"upstream": "service", "method": ["POST", "PUT"]},
        "concurrency": {"algorithm": "fixed", "limit": 2},
    }]);
    let (envoy, service) = start(policy).await;

    let _writes = expect_admitted(&service, envoy.post("/", "order"), 5, 2).await;
    let _no_puts = expect_admitted(&service, envoy.request("PUT", "/"), 2, 0).await;
    let _reads = expect_admitted(&service, envoy.get("/"), 9, 6).await;
    envoy
        .wait_for_stat("spillway_limit", &[("pool", "writes")], 2)
        .await;
}

#[tokio::test]
async fn a_request_with_no_cluster_takes_no_slot() {
    let direct = "{match: {prefix: /robots.txt}, direct_response: {status: 200}}";
    let (envoy, service) = start_with(Config::new(refusing(1)).route(direct)).await;
    let _full = expect_admitted(&service, envoy.get("/"), 2, 1).await;
    assert_eq!(envoy.get("/robots.txt").times(8).tally().await, [(200, 8)]);
}

#[tokio::test]
async fn clusters_past_the_pool_table_pass_unlimited_and_are_counted() {
    const CLUSTERS: usize = 1100;
    let service = Service::start();
    let by_header = "{match: {prefix: /}, route: {cluster_header: x-cluster, timeout: 0s}}";
    let config = (0..CLUSTERS).fold(Config::new(refusing(2)), |config, number| {
        config.cluster(&format!("c{number}"), service.port())
    });
    let envoy = config.route(by_header).start().await;
    let to = |number: usize| envoy.get("/").header("x-cluster", format!("c{number}"));

    let _first = expect_admitted(&service, to(0), 4, 2).await;
    let connection = envoy.connect(Protocol::Http2).await;
    for numbers in Vec::from_iter(1..CLUSTERS).chunks(50) {
        let calls = numbers.iter().map(|&n| to(n).on(&connection).spawn());
        let statuses = calls.collect::<Batch>().tally().await;
        assert_eq!(statuses, [(200, numbers.len())]);
    }

    let _still_limited = expect_admitted(&service, to(0), 2, 0).await;
    let _unlimited = expect_admitted(&service, to(CLUSTERS - 1), 6, 6).await;
    eventually("the overflow to be counted", async || {
        envoy
            .stats()
            .await
            .sum("spillway_pool_table_full_total", &[])
            >= 6
    })
    .await;
}
