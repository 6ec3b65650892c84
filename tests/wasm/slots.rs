//! However a request or its worker ends, its slot comes back exactly once.

use std::time::Duration;

use serde_json::{Value, json};

use crate::host::{Plugin, Proxy, Request, Response, Root, Stage, StreamId};

const LIMIT: usize = 3;

fn no_queue(release: &str) -> Value {
    json!({
        "concurrency": {"algorithm": "fixed", "limit": LIMIT, "release": release},
        "queue": {"size": 0},
    })
}

/// Takes every free slot, then gives them back.
fn free_slots(proxy: &mut Proxy, root: Root) -> usize {
    let mut sent = proxy.send_many(root, &Request::get("/"), LIMIT + 1);
    sent.retain(|&id| proxy.stage(id) == Stage::AtService);
    sent.iter().for_each(|&id| proxy.serve(id));
    sent.len()
}

fn grpc_failure() -> Response {
    let mut response = Response::new(
        200,
        vec![("content-type".into(), "application/grpc".into())],
        Vec::new(),
    );
    response.trailers.push(("grpc-status".into(), "13".into()));
    response
}

type Ending = fn(&mut Proxy, StreamId);

const ENDINGS: [(&str, Ending); 5] = [
    ("a response", Proxy::serve),
    ("a timeout", |proxy, id| {
        proxy.respond(id, Response::empty(504))
    }),
    ("a gRPC failure", |proxy, id| {
        proxy.respond(id, grpc_failure())
    }),
    ("a client that leaves", Proxy::drop_stream),
    ("a reset in mid-response", |proxy, id| {
        proxy.begin_response(id, Response::new(200, Vec::new(), "part".into()));
        proxy.drop_stream(id);
    }),
];

#[test]
fn every_ending_releases_one_slot() {
    for release in ["end", "headers"] {
        for (ending, end) in ENDINGS {
            let (mut proxy, [worker, other]) = Proxy::with_policy(&no_queue(release));
            let holders = proxy.send_many(worker, &Request::get("/"), LIMIT);
            assert_eq!(free_slots(&mut proxy, other), 0);

            end(&mut proxy, holders[0]);
            assert_eq!(
                free_slots(&mut proxy, other),
                1,
                "{ending}, release: {release}"
            );
        }
    }
}

#[test]
fn a_request_that_took_no_slot_releases_none() {
    let (mut proxy, [worker]) = Proxy::with_policy(&no_queue("end"));
    proxy.send_many(worker, &Request::get("/"), LIMIT);

    let answered_earlier = proxy.open(worker, Request::get("/"));
    proxy.respond(answered_earlier, Response::empty(401));
    let never_seen = proxy.open(worker, Request::get("/"));
    proxy.drop_stream(never_seen);
    assert_eq!(
        proxy.exchange(worker, Request::get("/")).stage,
        Stage::Answered(503)
    );
    assert_eq!(
        proxy.exchange(worker, Request::get("/healthz")).stage,
        Stage::Answered(200)
    );

    assert_eq!(free_slots(&mut proxy, worker), 0);
}

#[test]
fn a_dead_vms_slots_return_within_ten_seconds() {
    let (mut proxy, [doomed, survivor]) = Proxy::with_policy(&no_queue("end"));
    proxy.send_many(doomed, &Request::get("/"), LIMIT);
    proxy.advance(Duration::from_secs(30));
    assert_eq!(
        free_slots(&mut proxy, survivor),
        0,
        "a slow request is not a dead one"
    );

    proxy.kill_vm(doomed);
    proxy.advance(Duration::from_secs(10));
    assert_eq!(free_slots(&mut proxy, survivor), LIMIT);
}

#[test]
fn slots_taken_under_the_old_policy_count_under_the_new() {
    let (mut proxy, [old]) = Proxy::with_policy(&no_queue("end"));
    let holders = proxy.send_many(old, &Request::get("/"), 2);
    proxy.advance(Duration::from_secs(1));
    let [new] = proxy.load(&Plugin::json(&no_queue("headers")));
    assert_eq!(free_slots(&mut proxy, new), 1);

    holders.into_iter().for_each(|id| proxy.serve(id));
    proxy.retire(old);
    assert_eq!(free_slots(&mut proxy, new), LIMIT);
}
