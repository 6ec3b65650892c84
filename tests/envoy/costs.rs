//! Rate limits by what a request really cost. Periods are long, so that nothing refills during a test.

use serde_json::{Value, json};
use spillway_rig::{Call, Config, Envoy, Reply, Service, yaml};

use crate::support::{start, start_with, start_with_http2};

const COSTS: &str = "spillway_rate_costs_total";

fn budget(cost: &str) -> String {
    format!(
        "rate_limits: {{name: api, limit: 1000, period: 300d, cost: {{estimate: 100, {cost}}}}}"
    )
}

fn remaining(reply: &Reply) -> u32 {
    let state = reply.header("ratelimit").unwrap();
    let (_, rest) = state.split_once(";r=").unwrap();
    rest.split(';').next().unwrap().parse().unwrap()
}

async fn wait_for_outcome(envoy: &Envoy, outcome: &str, count: u64) {
    let labels = [("outcome", outcome)];
    envoy.wait_for_stat(COSTS, &labels, count).await;
}

#[tokio::test]
async fn a_response_header_settles_the_estimate_and_a_bad_one_keeps_it() {
    let (envoy, _service) = start(budget("response_header: X-Cost")).await;
    let costing = |cost| envoy.get("/").reply_header("x-cost", cost);
    assert_eq!(remaining(&costing("30").await), 970);
    assert_eq!(remaining(&envoy.get("/").await), 870);
    assert_eq!(remaining(&costing("-7").await), 770);
    assert_eq!(remaining(&costing("18446744073709551615").await), 670);
    assert_eq!(remaining(&costing("1570").await), 0);

    // A debt of 900 and the next estimate take a whole period.
    let refused = costing("1").await;
    let days = refused
        .header("retry-after")
        .unwrap()
        .parse::<f64>()
        .unwrap()
        / 86_400.0;
    assert_eq!((refused.status, days.round()), (429, 300.0));
    for (outcome, count) in [("reported", 2), ("missing", 1), ("invalid", 2)] {
        wait_for_outcome(&envoy, outcome, count).await;
    }
}

#[tokio::test]
async fn a_trailer_settles_it_too() {
    let (envoy, _service) = start_with_http2(Config::new(budget("response_header: x-cost"))).await;
    let call = envoy
        .grpc("/shop.Search/Find")
        .reply_trailer("x-cost", "600");
    assert_eq!(remaining(&call.clone().await), 900);
    assert_eq!(remaining(&call.clone().await), 300);
    assert_eq!(call.await.grpc_status(), Some(8));
}

#[tokio::test]
async fn requests_at_once_are_admitted_by_their_estimates() {
    let (envoy, service) = start(budget("response_header: x-cost")).await;
    let batch = envoy.get("/").reply_header("x-cost", "20").hold().times(40);
    let throttled = [("outcome", "throttled")];
    envoy
        .wait_for_stat("spillway_requests_total", &throttled, 30)
        .await;
    service.stop_holding();
    assert_eq!(batch.tally().await, [(200, 10), (429, 30)]);
    assert_eq!(remaining(&envoy.get("/").await), 1000 - 10 * 20 - 100);
}

#[tokio::test]
async fn a_request_header_is_charged_on_arrival() {
    let (envoy, _service) = start(budget("request_header: x-rows")).await;
    let batch = envoy.get("/").header("x-rows", "300").times(8);
    assert_eq!(batch.tally().await, [(200, 3), (429, 5)]);
    assert_eq!(remaining(&envoy.get("/").await), 0);
}

/// The policy and the filters of "A budget of language-model tokens" in the manual.
async fn documented_gateway() -> (Envoy, Service) {
    let page = include_str!("../../docs/rate-limits.md");
    let (_, section) = page.split_once("### A budget of language-model").unwrap();
    let fences = section.split("```").skip(1).step_by(2);
    let mut blocks = fences.map(|fence| yaml(fence.split_once('\n').unwrap().1));
    let (mut policy, filters) = (blocks.next().unwrap(), blocks.next().unwrap());
    policy["rate_limits"][0]["period"] = "300d".into();
    let filters = filters.as_array().unwrap().iter();
    start_with(filters.fold(Config::new(policy), Config::after)).await
}

/// The service echoes the body, so this is also what the model replies.
fn completion(envoy: &Envoy, tenant: &str, content_type: &str, body: String) -> Call {
    let call = envoy.post("/v1/chat/completions", body);
    (call.header("x-tenant", tenant)).reply_header("content-type", content_type)
}

fn plain(envoy: &Envoy, tenant: &str, tokens: u32) -> Call {
    let body = json!({"choices": [], "usage": {"total_tokens": tokens}});
    completion(envoy, tenant, "application/json", body.to_string())
}

fn streamed(envoy: &Envoy, tenant: &str, tokens: Option<u32>) -> Call {
    let word = json!({"choices": [{"delta": {"content": "Hello"}}], "usage": Value::Null});
    let usage = tokens.map(|tokens| json!({"choices": [], "usage": {"total_tokens": tokens}}));
    let events = [word].into_iter().chain(usage);
    let events: String = events.map(|event| format!("data: {event}\n\n")).collect();
    completion(
        envoy,
        tenant,
        "text/event-stream",
        events + "data: [DONE]\n\n",
    )
}

#[tokio::test]
async fn each_tenant_has_a_budget_of_tokens_for_plain_replies() {
    let (envoy, _service) = documented_gateway().await;
    assert_eq!(remaining(&plain(&envoy, "a", 250).await), 99_750);
    assert_eq!(remaining(&plain(&envoy, "a", 60_000).await), 39_750);
    assert_eq!(plain(&envoy, "a", 60_000).await.status, 200);
    assert_eq!(plain(&envoy, "a", 1).await.status, 429);
    assert_eq!(remaining(&plain(&envoy, "b", 1).await), 99_999);
}

#[tokio::test]
async fn a_streamed_reply_is_settled_when_it_ends_however_it_ends() {
    let (envoy, service) = documented_gateway().await;
    let left = async || remaining(&plain(&envoy, "a", 0).await);

    let stream = streamed(&envoy, "a", Some(30_000)).hold_body().open().await;
    service.wait_for_held(1).await;
    assert_eq!(left().await, 99_000);
    service.release_all();
    assert!(
        stream
            .try_finish()
            .await
            .unwrap()
            .text()
            .ends_with("[DONE]\n\n")
    );
    wait_for_outcome(&envoy, "reported", 2).await;
    assert_eq!(left().await, 70_000);

    // A client that hangs up before the usage is told pays the estimate.
    drop(streamed(&envoy, "a", None).hold_body().open().await);
    wait_for_outcome(&envoy, "missing", 1).await;
    assert_eq!(left().await, 69_000);

    assert_eq!(streamed(&envoy, "a", Some(80_000)).await.status, 200);
    wait_for_outcome(&envoy, "reported", 5).await;
    assert_eq!(streamed(&envoy, "a", Some(1)).await.status, 429);
    assert_eq!(streamed(&envoy, "b", Some(1)).await.status, 200);
}
