//! A cluster that answers the filter's own calls with far too much.

use spillway_rig::{Config, Service};

use super::*;
use crate::support::start_with;

/// Parsed, it would take some 250 MiB.
fn json_of_8_mb() -> String {
    format!("[{}0]", "0,".repeat(4_000_000))
}

#[tokio::test]
async fn a_reply_past_its_limit_is_refused_unread() {
    let sections = "
signals: [{name: lag, prometheus: {cluster: wrong, query: lag, every: 1s}}]
rate_limits: [{name: api, match: {path: /api}, scope: fleet, limit: 100, period: 1s}]
fleet:
  etcd: {cluster: wrong, prefix: /shop}
  rate_limit_service: {cluster: wrong_grpc, domain: shop, timeout: 10s}
";
    let wrong = Service::answering(json_of_8_mb());
    let config = Config::new(policy(sections))
        .workers(1)
        .cluster("wrong", wrong.port())
        .cluster("wrong_grpc", wrong.port())
        .http2_to("wrong_grpc");
    let (envoy, _service) = start_with(config).await;
    assert_eq!(envoy.get("/api").await.status, 200);
    envoy.wait_for_log("signal lag counts as no pressure").await;
    envoy.wait_for_log("fleet switches stay as they are").await;
    let status = status(&envoy).await;
    for (pointer, limit) in [
        ("/etcd/problem", "over 4 MiB"),
        ("/signals/0/problem", "over 1 MiB"),
        ("/quotas/0/error", "over 64 KiB"),
    ] {
        let problem = status.pointer(pointer).unwrap().to_string();
        assert!(problem.contains(limit), "{problem}");
    }
}
