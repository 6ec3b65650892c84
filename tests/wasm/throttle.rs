//! Rate limits, through shared data.

use std::time::Duration;

use serde_json::json;

use crate::host::{Proxy, Request, Stage};

fn from(caller: &str) -> Request {
    Request::get("/").header("x-caller", caller)
}

#[test]
fn workers_share_each_callers_bucket() {
    let (mut proxy, workers) = Proxy::with_policy::<4>(&json!({
        "caller": [{"header": "x-caller"}],
        "rate_limits": [{"name": "api", "limit": 1, "period": "1m", "burst": 20}],
    }));
    let sent = workers
        .map(|worker| proxy.send_many(worker, &from("ada"), 12))
        .concat();

    assert_eq!(proxy.count(&sent, Stage::Answered(429)), 28);
    assert_ne!(
        proxy.exchange(workers[0], from("bob")).stage,
        Stage::Answered(429)
    );
    assert_eq!(proxy.stat(&["outcome=throttled", "rule=api"]), Some(28));
}

#[test]
fn a_retry_passes_at_retry_after_and_not_before() {
    let (mut proxy, [worker]) = Proxy::with_policy(&json!({
        "rate_limits": [{"name": "api", "limit": 1, "period": "3s"}],
        "responses": {"jitter": false},
    }));
    let served = proxy.exchange(worker, Request::get("/"));
    assert_eq!(served.response_header("ratelimit"), Some("\"api\";r=0;t=3"));

    proxy.advance(Duration::from_millis(700));
    let refused = proxy.exchange(worker, Request::get("/"));
    assert_eq!(refused.response_header("retry-after"), Some("3"));

    proxy.advance(Duration::from_secs(2));
    assert_eq!(
        proxy.exchange(worker, Request::get("/")).stage,
        Stage::Answered(429)
    );
    proxy.advance(Duration::from_secs(1));
    assert_eq!(
        proxy.exchange(worker, Request::get("/")).stage,
        Stage::Answered(200)
    );
}

#[test]
fn a_leaky_bucket_lets_requests_out_at_its_rate() {
    let (mut proxy, [worker]) = Proxy::with_policy(&json!({
        "rate_limits": [{"name": "paced", "algorithm": "leaky_bucket", "limit": 1, "burst": 5}],
    }));
    let sent = proxy.send_many(worker, &Request::get("/"), 4);
    for passed in 1..=4 {
        proxy.advance(Duration::from_millis(500));
        assert_eq!(proxy.count(&sent, Stage::AtService), passed);
        proxy.advance(Duration::from_millis(500));
    }
}

/// Envoy never calls back after a call that it could not send.
#[test]
fn a_missing_rate_limit_service_leaves_the_local_limit() {
    let (mut proxy, [worker]) = Proxy::with_policy(&json!({
        "rate_limits": [{"name": "api", "limit": 3, "period": "1h", "scope": "fleet"}],
        "fleet": {"rate_limit_service": {"cluster": "missing", "domain": "shop"}},
    }));
    let sent = proxy.send_many(worker, &Request::get("/"), 5);
    proxy.advance(Duration::from_secs(1));

    assert_eq!(proxy.count(&sent, Stage::AtService), 3);
    assert_eq!(proxy.count(&sent, Stage::Answered(429)), 2);
}
