//! Rate limits across four workers. Periods are long, so that nothing refills during a test.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use spillway_rig::{Batch, Call, Config, Discovery, Envoy, Protocol, yaml};

use crate::support::{queueing, refusing, start, start_with};

fn with_rules(mut policy: Value, rules: &str) -> Value {
    policy["rate_limits"] = yaml(rules);
    policy
}

/// Only the rules can refuse under this policy.
fn limited(rules: &str) -> Value {
    with_rules(queueing(10_000), rules)
}

fn from(envoy: &Envoy, caller: impl ToString) -> Call {
    envoy.get("/").header("x-caller", caller.to_string())
}

/// Sends the calls at once, over a connection to each worker.
async fn on_all_workers(envoy: &Envoy, calls: impl Iterator<Item = Call>) -> Vec<(u16, usize)> {
    let mut connections = Vec::new();
    for _ in 0..8 {
        connections.push(envoy.connect(Protocol::Http2).await);
    }
    let calls = calls.zip(connections.iter().cycle());
    Batch(
        calls
            .map(|(call, connection)| call.on(connection).spawn())
            .collect(),
    )
    .tally()
    .await
}

#[tokio::test]
async fn a_burst_of_20_per_caller_and_path_lets_exactly_20_of_200_pass() {
    let rules = "[{name: api, per: [caller, path], limit: 1, period: 1h, burst: 20}]";
    let (envoy, service) = start(limited(rules)).await;
    for (caller, path) in [("a", "/one"), ("a", "/two"), ("b", "/one")] {
        let batch = envoy.get(path).header("x-caller", caller).times(200);
        assert_eq!(batch.tally().await, [(200, 20), (429, 180)]);
    }
    assert_eq!(service.seen().len(), 60);
    let labels = [("outcome", "throttled"), ("rule", "api")];
    envoy
        .wait_for_stat("spillway_requests_total", &labels, 540)
        .await;
}

#[tokio::test]
async fn workers_do_not_multiply_a_limit_whose_burst_is_unset() {
    let algorithms = [
        "token_bucket",
        "fixed_window",
        "sliding_window_log",
        "sliding_window_counter",
    ];
    let rules = algorithms.map(|name| {
        json!({"name": name, "algorithm": name, "match": {"path": format!("/{name}")}, "limit": 100, "period": "24h"})
    });
    let (envoy, _service) = start(limited(&json!(rules).to_string())).await;
    for (name, sent) in algorithms.into_iter().zip([5_000, 500, 500, 500]) {
        let calls = std::iter::repeat_n(envoy.get(&format!("/{name}")), sent);
        assert_eq!(
            on_all_workers(&envoy, calls).await,
            [(200, 100), (429, sent - 100)],
            "{name}"
        );
    }
}

#[tokio::test]
async fn ten_thousand_new_callers_do_not_free_a_throttled_one_even_in_a_small_table() {
    let mut policy = limited("[{name: api, limit: 2, period: 1h}]");
    policy["rate_table"] = json!({"size": 100});
    let config = Config::new(policy).route("{match: {prefix: /}, direct_response: {status: 200}}");
    let envoy = config.start().await;
    assert_eq!(
        from(&envoy, "a").times(3).tally().await,
        [(200, 2), (429, 1)]
    );

    let flood = (0..10_000).map(|caller| from(&envoy, caller));
    assert_eq!(on_all_workers(&envoy, flood).await, [(200, 10_000)]);
    assert_eq!(from(&envoy, "a").await.status, 429);
    // Nine sets of 64 buckets are left, of 10,001.
    envoy
        .wait_for_stat("spillway_rate_table_evictions_total", &[], 10_001 - 9 * 64)
        .await;
}

#[tokio::test]
async fn refusals_do_not_drain_the_shared_limit_in_either_order() {
    let own = "{name: own, limit: 2, period: 1h}";
    let site = "{name: site, per: [], limit: 10, period: 1h}";
    for rules in [format!("[{own}, {site}]"), format!("[{site}, {own}]")] {
        let (envoy, _service) = start(limited(&rules)).await;
        assert_eq!(
            from(&envoy, "a").times(100).tally().await,
            [(200, 2), (429, 98)]
        );
        let others = (0..20).map(|caller| from(&envoy, caller));
        assert_eq!(on_all_workers(&envoy, others).await, [(200, 8), (429, 12)]);
    }
}

#[tokio::test]
async fn a_reload_does_not_refill_a_bucket() {
    let api = "{name: api, limit: 2, period: 1h}";
    for discovery in [Discovery::Lds, Discovery::Ecds] {
        let config = Config::new(limited(&format!("[{api}]"))).reloadable(discovery);
        let (mut envoy, _service) = start_with(config).await;
        assert_eq!(
            from(&envoy, "a").times(3).tally().await,
            [(200, 2), (429, 1)]
        );

        let reordered = limited(&format!("[{{name: new, limit: 1000}}, {api}]"));
        envoy.reload_policy(reordered).await.unwrap();
        assert_eq!(from(&envoy, "a").times(8).tally().await, [(429, 8)]);
        assert_eq!(from(&envoy, "b").await.status, 200);
    }
}

#[tokio::test]
async fn what_was_spent_counts_against_an_edited_limit() {
    let hourly = |limit: u32| limited(&format!("[{{name: api, limit: {limit}, period: 1h}}]"));
    let (mut envoy, _service) = start_with(Config::new(hourly(5)).reloadable(Discovery::Lds)).await;
    assert_eq!(from(&envoy, "a").times(5).tally().await, [(200, 5)]);
    envoy.reload_policy(hourly(3)).await.unwrap();
    assert_eq!(from(&envoy, "a").times(8).tally().await, [(429, 8)]);
    envoy.reload_policy(hourly(7)).await.unwrap();
    assert_eq!(
        from(&envoy, "a").times(8).tally().await,
        [(200, 2), (429, 6)]
    );
}

#[tokio::test]
async fn a_query_parameter_selects_the_rule_and_the_bucket_in_any_spelling() {
    let rules =
        "[{name: csv, match: {query: {format: csv}}, per: {query: key}, limit: 1, period: 1h}]";
    let (envoy, service) = start(limited(rules)).await;
    for (query, status) in [
        ("format=csv&key=hunter2", 200),
        ("k%65y=hunter%32&format=json&format=%63sv", 429),
        ("format=json&key=hunter2", 200),
        ("format=csv&key=other", 200),
    ] {
        assert_eq!(
            envoy.get(&format!("/?{query}")).await.status,
            status,
            "{query}"
        );
    }
    assert_eq!(service.paths()[0], "/?format=csv&key=hunter2");
    assert!(!envoy.log().contains("hunter2"));
}

#[tokio::test]
async fn a_shed_request_is_not_charged() {
    let (envoy, service) = start(with_rules(
        refusing(1),
        "[{name: api, limit: 3, period: 1h}]",
    ))
    .await;
    let occupant = from(&envoy, "b").hold().spawn();
    service.wait_for_held(1).await;
    for _ in 0..5 {
        assert_eq!(from(&envoy, "a").await.status, 503);
    }
    service.release_all();
    assert_eq!(occupant.await.status, 200);
    envoy.wait_until_idle().await;
    let reply = from(&envoy, "a").await;
    assert!(
        reply
            .header("ratelimit")
            .unwrap()
            .starts_with(r#""api";r=2;"#),
        "{reply:?}"
    );
}

#[tokio::test]
async fn a_leaky_bucket_lets_requests_out_at_its_rate() {
    let rules = "[{name: paced, algorithm: leaky_bucket, limit: 20, burst: 19}]";
    let (envoy, service) = start(limited(rules)).await;
    let sent = Instant::now();
    assert_eq!(
        envoy.post("/", "whole").times(20).tally().await,
        [(200, 20)]
    );
    for (place, seen) in service.seen().into_iter().enumerate() {
        assert!(seen.at - sent >= Duration::from_millis(50) * place as u32);
        assert_eq!(seen.body, "whole");
    }
}

#[tokio::test]
async fn a_leaky_bucket_refuses_past_its_burst_and_forgets_one_who_leaves() {
    let rules = "[{name: paced, algorithm: leaky_bucket, limit: 1, period: 1h, burst: 1}]";
    let (envoy, service) = start(limited(rules)).await;
    assert_eq!(envoy.get("/first").await.status, 200);
    for round in 1..=2 {
        let held = envoy.get("/held").spawn();
        envoy
            .wait_for_stat("spillway_rate_paced_total", &[], round)
            .await;
        assert_eq!(envoy.get("/refused").await.status, 429);
        held.hang_up();
        let abandoned = [("outcome", "abandoned")];
        envoy
            .wait_for_stat("spillway_requests_total", &abandoned, round)
            .await;
    }
    assert_eq!(service.paths(), ["/first"]);
}

#[tokio::test]
async fn an_observed_rule_counts_and_changes_nothing() {
    let (envoy, _service) = start(limited(
        "[{name: trial, mode: observe, limit: 2, period: 1h}]",
    ))
    .await;
    for reply in envoy.get("/").times(10).replies().await {
        assert_eq!((reply.status, reply.header("ratelimit")), (200, None));
    }
    let labels = [("outcome", "would_throttle"), ("rule", "trial")];
    envoy
        .wait_for_stat("spillway_requests_total", &labels, 8)
        .await;
}
