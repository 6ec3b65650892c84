//! Crossings between Envoy and the module are most of what a request costs, so they are pinned.
//! A change that adds one must be worth it; a change that removes one lowers the figure here.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use crate::host::{Proxy, Request, Stage};

const REQUESTS: usize = 100;

/// The host calls of one request in steady traffic, by name, rounded to whole calls.
fn host_calls_per_request(policy: &Value, status: u32) -> BTreeMap<String, usize> {
    let (mut proxy, [worker, _]) = Proxy::with_policy(policy);
    let request = Request::get("/orders")
        .header("x-caller", "ada")
        .header("x-class", "normal");
    let mut calls = BTreeMap::new();
    for round in 0..2 * REQUESTS {
        proxy.advance(Duration::from_millis(1));
        proxy.worker(worker).host_calls.clear();
        let stage = proxy.exchange(worker, request.clone()).stage;
        // The first half warms up.
        if round >= REQUESTS {
            assert_eq!(stage, Stage::Answered(status));
            for name in proxy.worker(worker).host_calls.drain(..) {
                *calls.entry(name).or_default() += 1;
            }
        }
    }
    calls
        .values_mut()
        .for_each(|count| *count = (*count + REQUESTS / 2) / REQUESTS);
    calls.retain(|_, count| *count > 0);
    calls
}

fn assert_host_calls(policy: &Value, status: u32, pinned: usize) {
    let calls = host_calls_per_request(policy, status);
    assert_eq!(calls.values().sum::<usize>(), pinned, "{calls:#?}");
}

fn one_bucket(limit: u32) -> Value {
    json!({
        "caller": [{"header": "x-caller"}],
        "class": {"header": "x-class"},
        "rate_limits": [{"name": "api", "limit": limit, "period": "1m"}],
    })
}

#[test]
fn host_calls_under_an_empty_policy() {
    assert_host_calls(&json!({}), 200, 6);
}

#[test]
fn host_calls_with_a_caller_a_class_and_a_token_bucket() {
    assert_host_calls(&one_bucket(1_000_000), 200, 10);
}

#[test]
fn host_calls_of_a_throttled_request() {
    assert_host_calls(&one_bucket(1), 429, 6);
}

#[test]
fn a_calm_pool_does_not_ask_for_the_caller_of_a_request_near_its_limit() {
    let (mut proxy, [worker]) = Proxy::with_policy(&json!({}));
    for _ in 0..REQUESTS {
        proxy.exchange(worker, Request::get("/"));
        proxy.advance(Duration::from_millis(10));
    }
    proxy.worker(worker).host_calls.clear();
    let burst = proxy.send_many(worker, &Request::get("/"), 10);
    assert_eq!(proxy.count(&burst, Stage::AtService), 10);
    let calls = &proxy.worker(worker).host_calls;
    let count = |name| calls.iter().filter(|it| *it == name).count();
    assert!(count("proxy_set_shared_data") > 0, "{calls:?}");
    // One for each request's cluster.
    assert_eq!(count("proxy_get_property"), 10);
}

#[test]
fn a_request_enters_the_module_four_times() {
    let (mut proxy, [worker]) = Proxy::with_policy(&json!({}));
    // A worker joins at its first request, and wakes itself once.
    proxy.exchange(worker, Request::get("/"));
    proxy.worker(worker).callbacks.clear();
    proxy.exchange(worker, Request::get("/"));
    let expected = [
        "proxy_on_context_create",
        "proxy_on_request_headers",
        "proxy_on_response_headers",
        "proxy_on_delete",
    ];
    assert_eq!(proxy.worker(worker).callbacks, expected);
}
