//! Requests that the filter leaves alone: exempt ones, observed ones, and trusted marks.

use serde_json::json;
use spillway_rig::Config;

use crate::support::{expect_admitted, queueing, refusing, start, start_with_http2};

#[tokio::test]
async fn health_checks_pass_when_buckets_slots_and_queue_are_all_used_up() {
    let mut policy = queueing(1);
    policy["queue"]["size"] = json!(1);
    policy["rate_limits"] = json!([{"name": "all", "per": [], "limit": 2, "period": "1h"}]);
    let (envoy, _service) = start_with_http2(Config::new(policy)).await;
    let _busy = envoy.get("/").hold().times(2);
    envoy.wait_for_queued(1).await;

    for path in ["/healthz", "/readyz?verbose", "/livez"] {
        assert_eq!(envoy.get(path).await.status, 200, "{path}");
    }
    let grpc = envoy.grpc("/grpc.health.v1.Health/Check").await;
    assert_eq!(grpc.grpc_status(), Some(0));
    for path in ["/", "/healthz/../login", "/login/../healthz", "/healthzz"] {
        assert_eq!(envoy.get(path).await.status, 429, "{path}");
    }
    let exempt = [("outcome", "exempt")];
    envoy
        .wait_for_stat("spillway_requests_total", &exempt, 4)
        .await;
}

#[tokio::test]
async fn an_exempt_request_takes_no_slot() {
    let mut policy = refusing(2);
    policy["exempt"] = json!([{"path_prefix": "/internal"}]);
    let (envoy, service) = start(policy).await;

    let _exempt = expect_admitted(&service, envoy.get("/internal/dump"), 10, 10).await;
    let _others = expect_admitted(&service, envoy.get("/"), 4, 2).await;
}

#[tokio::test]
async fn observe_changes_no_traffic_and_counts_what_it_would_have_shed() {
    let mut policy = refusing(3);
    policy["mode"] = json!("observe");
    policy["brownout"] = json!({"when": {"signal": "in_flight", "enter": 2, "exit": 1}});
    let (envoy, service) = start(policy).await;

    let all = expect_admitted(&service, envoy.get("/"), 10, 10).await;
    service.release_all();
    for reply in all.replies().await {
        assert_eq!((reply.status, reply.header("x-brownout")), (200, None));
    }
    assert!(
        service
            .seen()
            .iter()
            .all(|seen| seen.header("x-brownout").is_none())
    );
    let would_shed = [("outcome", "would_shed")];
    envoy
        .wait_for_stat("spillway_requests_total", &would_shed, 7)
        .await;
    let shed = [("outcome", "shed")];
    assert_eq!(envoy.stats().await.sum("spillway_requests_total", &shed), 0);
    envoy.wait_until_idle().await;
}

#[tokio::test]
async fn marks_reach_the_service_only_from_a_trusted_source() {
    let (envoy, service) = start("trust_marks: {source: 127.0.0.9/32}").await;
    let marked = |path| {
        let call = envoy.get(path).header("X-Brownout", "1");
        call.header("x-brownout", "1")
            .header("x-feature-disabled", "payments")
    };
    marked("/stranger").source(2).await;
    marked("/healthz").source(2).await;
    marked("/forger")
        .header("x-forwarded-for", "127.0.0.9")
        .await;
    marked("/gateway").source(9).await;

    for seen in service.seen() {
        let marks = (seen.header("x-brownout"), seen.header("x-feature-disabled"));
        match seen.path.as_str() {
            "/gateway" => assert_eq!(marks, (Some("1"), Some("payments"))),
            path => assert_eq!(marks, (None, None), "{path}"),
        }
    }
    assert_eq!(service.seen().len(), 4);
}
