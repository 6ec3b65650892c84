use serde_json::json;
use spillway_rig::{Call, Config, Envoy, Service};

use super::statuses;
use crate::support::start_with;

/// Each caller gets two requests, and 10.0.0.0/8 is exempt.
async fn start(hops: &str, manager: serde_json::Value) -> (Envoy, Service) {
    let policy = format!(
        "{{address: {{trusted_hops: {hops}}}, exempt: {{source: 10.0.0.0/8}}, \
         rate_limits: {{name: all, limit: 2, period: 1h}}}}"
    );
    start_with(Config::new(policy).workers(1).patch_manager(manager)).await
}

fn forwarded(envoy: &Envoy, entries: &str) -> Call {
    envoy.get("/").header("x-forwarded-for", entries)
}

#[tokio::test]
async fn each_peer_has_a_bucket_of_its_own_whatever_it_claims() {
    let (envoy, _service) = start("0", json!({"use_remote_address": true})).await;
    let from = |peer, claimed| forwarded(&envoy, claimed).source(peer);
    let calls = [
        from(2, "1.1.1.1"),
        from(2, "2.2.2.2"),
        from(2, "10.0.0.1"),
        from(3, "1.1.1.1"),
    ];
    assert_eq!(statuses(calls).await, [200, 200, 429, 200]);
    assert!(!envoy.log().contains("use_remote_address"));
}

#[tokio::test]
async fn an_address_that_envoy_took_from_the_header_buys_nothing() {
    let listeners = [
        json!({"use_remote_address": false}),
        json!({"xff_num_trusted_hops": 1}),
    ];
    for listener in listeners {
        let (envoy, _service) = start("0", listener).await;
        let claims = ["1.1.1.1", "2.2.2.2", "3.3.3.3", "10.0.0.1"];
        assert_eq!(
            statuses(claims.map(|claimed| forwarded(&envoy, claimed))).await,
            [200, 200, 429, 429]
        );
        envoy.wait_for_log("use_remote_address").await;
        assert_eq!(envoy.log().matches("use_remote_address").count(), 1);
    }
}

#[tokio::test]
async fn one_trusted_hop_names_the_client_on_any_listener() {
    let listeners = [
        json!({"use_remote_address": true}),
        json!({"use_remote_address": false}),
        json!({"use_remote_address": true, "xff_num_trusted_hops": 1}),
    ];
    for listener in listeners {
        let (envoy, _service) = start("1", listener.clone()).await;
        let via_proxy = |entries| forwarded(&envoy, entries);
        let calls = [
            via_proxy("1.1.1.1, 198.51.100.7"),
            via_proxy("2.2.2.2,198.51.100.7:4711"),
            via_proxy("10.0.0.1").header("x-forwarded-for", "::ffff:198.51.100.7"),
            via_proxy("198.51.100.7, 198.51.100.8"),
            via_proxy("2001:db8::1"),
            via_proxy("[2001:db8::2]:443"),
            via_proxy("[2001:db8::3]"),
            via_proxy("198.51.100.7, 10.0.0.1"),
        ];
        assert_eq!(
            statuses(calls).await,
            [200, 200, 429, 200, 200, 200, 429, 200],
            "{listener}"
        );
    }
}

#[tokio::test]
async fn envoys_word_is_taken_when_the_policy_says_so() {
    let (envoy, _service) = start("envoy", json!({"xff_num_trusted_hops": 1})).await;
    let claims = ["1.1.1.1, 7.7.7.7", "2.2.2.2, 7.7.7.7", "7.7.7.7", "8.8.8.8"];
    assert_eq!(
        statuses(claims.map(|claimed| forwarded(&envoy, claimed))).await,
        [200, 200, 429, 200]
    );
}
