//! Pausing and resuming, within the rules that Envoy sets for both.

use std::time::Duration;

use serde_json::{Value, json};

use crate::host::{Plugin, Proxy, Request, Stage};

/// Envoy's stack overflows at about 270.
const LARGEST_BATCH: usize = 32;

fn queueing(limit: u32, size: u32) -> Value {
    json!({
        "class": {"header": "x-class"},
        "concurrency": {"algorithm": "fixed", "limit": limit},
        "queue": {"size": size, "timeout": "5s", "order": "fifo"},
        "brownout": false,
    })
}

fn of_class(class: &str) -> Request {
    Request::get("/").header("x-class", class)
}

#[test]
fn a_freed_slot_wakes_the_best_waiter_on_another_worker_without_a_tick() {
    let (mut proxy, [first, second, third]) = Proxy::with_policy(&queueing(1, 10));
    let holder = proxy.send(first, of_class("normal"));
    let background = proxy.send(second, of_class("background"));
    let critical = proxy.send(third, of_class("critical"));
    assert_eq!(proxy.count(&[background, critical], Stage::Paused), 2);

    proxy.serve(holder);
    assert_eq!(proxy.stage(background), Stage::Paused);
    proxy.serve(critical);
    proxy.serve(background);
}

/// A reply to the waiter from inside the arrival's callback would hang the arrival.
#[test]
fn an_arrival_that_evicts_a_waiter_is_still_served() {
    let (mut proxy, [worker]) = Proxy::with_policy(&queueing(1, 1));
    let holder = proxy.send(worker, of_class("normal"));
    let evicted = proxy.send(worker, of_class("background"));
    let critical = proxy.send(worker, of_class("critical"));

    assert_eq!(proxy.stage(evicted), Stage::Answered(503));
    proxy.serve(holder);
    proxy.serve(critical);
}

#[test]
fn waiters_that_expire_together_are_answered_in_small_batches() {
    let (mut proxy, [worker]) = Proxy::with_policy(&queueing(1, 400));
    let holder = proxy.send(worker, Request::get("/"));
    let waiters = proxy.send_many(worker, &Request::get("/"), 400);

    proxy.advance(Duration::from_millis(4_900));
    assert_eq!(proxy.count(&waiters, Stage::Paused), 400);
    proxy.advance(Duration::from_millis(200));
    assert_eq!(proxy.count(&waiters, Stage::Answered(503)), 400);
    assert!(proxy.worker(worker).deepest_batch <= LARGEST_BATCH);

    proxy.serve(holder);
    assert_eq!(
        proxy.exchange(worker, Request::get("/")).stage,
        Stage::Answered(200)
    );
}

#[test]
fn waiters_that_get_slots_together_are_resumed_in_small_batches() {
    let (mut proxy, [old]) = Proxy::with_policy(&queueing(1, 400));
    let sent = proxy.send_many(old, &Request::get("/"), 300);

    proxy.advance(Duration::from_millis(100));
    let [new] = proxy.load(&Plugin::json(&queueing(500, 400)));
    proxy.exchange(new, Request::get("/"));
    proxy.advance(Duration::from_secs(2));

    assert_eq!(proxy.count(&sent, Stage::AtService), 300);
    assert!(proxy.worker(old).deepest_batch <= LARGEST_BATCH);
}

#[test]
fn a_waiter_that_left_gives_its_turn_to_the_next() {
    let (mut proxy, [first, second]) = Proxy::with_policy(&queueing(1, 10));
    let holder = proxy.send(first, Request::get("/"));
    let left = proxy.send(second, Request::get("/"));
    let next = proxy.send(second, Request::get("/"));

    proxy.drop_stream(left);
    proxy.serve(holder);
    assert_eq!(proxy.stage(next), Stage::AtService);
}

/// Envoy refuses edits to a request once it has been resumed.
#[test]
fn a_waiter_leaves_with_the_marks_of_that_moment() {
    let mut policy = queueing(1, 10);
    policy["brownout"] = json!({"when": {"enter": 2, "exit": 0, "hold": "10s"}});
    let (mut proxy, [worker]) = Proxy::with_policy(&policy);
    let sent = proxy.send_many(worker, &Request::get("/").header("x-brownout", "forged"), 4);

    proxy.serve(sent[0]);
    proxy.serve(sent[1]);
    assert_eq!(proxy.stream(sent[0]).request_header("x-brownout"), None);
    assert_eq!(
        proxy.stream(sent[1]).request_header("x-brownout"),
        Some("1")
    );
    assert_eq!(
        proxy.stream(sent[1]).response_header("x-brownout"),
        Some("1")
    );
}
