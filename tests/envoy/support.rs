//! What most tests begin with.

use std::fmt::Display;

use serde_json::{Value, json};
use spillway_rig::{Batch, Call, Config, Envoy, Pending, Service, eventually_eq, yaml};

/// An Envoy with this policy, in front of a new service.
pub async fn start(policy: impl Display) -> (Envoy, Service) {
    start_with(Config::new(policy)).await
}

pub async fn start_with(config: Config) -> (Envoy, Service) {
    let service = Service::start();
    (config.upstream(service.port()).start().await, service)
}

/// The same over HTTP/2 to the service, as gRPC needs.
pub async fn start_with_http2(config: Config) -> (Envoy, Service) {
    let service = Service::start();
    let config = config.upstream(service.port()).http2_to("service");
    (config.start().await, service)
}

/// A policy with a fixed limit, and a queue that no test fills or outwaits. It takes the class from
/// `x-class` and the caller from `x-caller`.
pub fn queueing(limit: usize) -> Value {
    json!({
        "caller": [{"header": "x-caller"}],
        "class": {"header": "x-class"},
        "concurrency": {"algorithm": "fixed", "limit": limit},
        "queue": {"size": 5000, "timeout": "5m", "order": "fifo"},
        "brownout": false,
    })
}

/// The same with no queue, so that a request without a slot is refused at once.
pub fn refusing(limit: usize) -> Value {
    let mut policy = queueing(limit);
    policy["queue"] = json!({"size": 0});
    policy
}

/// Sends `sent` copies at once. Exactly `admitted` must reach the service and the rest get 503.
/// Returns those that the service now holds.
pub async fn expect_admitted(service: &Service, call: Call, sent: usize, admitted: usize) -> Batch {
    let before = service.held();
    let batch = call.hold().times(sent);
    eventually_eq("each call to be held or refused", sent, async || {
        batch.answered() + service.held() - before
    })
    .await;
    let (refused, held): (Vec<_>, _) = batch.0.into_iter().partition(Pending::is_answered);
    assert_eq!(held.len(), admitted);
    for reply in Batch(refused).replies().await {
        assert_eq!(reply.status, 503);
        assert!(reply.header("x-shed").is_some(), "{reply:?}");
    }
    Batch(held)
}

/// Under a [`queueing`] policy, proves by using them that exactly this many slots are free.
pub async fn expect_free_slots(envoy: &Envoy, service: &Service, free: usize) {
    envoy.wait_for_queued(0).await;
    let probes = envoy.get("/probe").hold().times(free + 1);
    // Only probes count: a waiter that gets a slot as its client leaves is held for a moment too.
    eventually_eq("held probes", free, async || service.held_at("/probe")).await;
    envoy.wait_for_queued(1).await;
    assert_eq!(service.held_at("/probe"), free);
    eventually_eq("the probes to end", free + 1, async || {
        service.release_path("/probe");
        probes.answered()
    })
    .await;
    assert_eq!(probes.tally().await, [(200, free + 1)]);
}

/// The connection manager of the shipped `envoy/envoy.yaml`.
pub fn shipped_manager() -> Value {
    let mut bootstrap = yaml(include_str!("../../envoy/envoy.yaml"));
    let listener = &mut bootstrap["static_resources"]["listeners"][0];
    listener["filter_chains"][0]["filters"][0]["typed_config"].take()
}
