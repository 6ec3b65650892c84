//! Class, caller and deadline along a chain of services.

use std::time::{Duration, SystemTime};

use serde_json::json;
use spillway_rig::{Envoy, Service};

use crate::support::{queueing, start};

const EDGE: &str = "{chain: {send: true}, caller: {header: x-user},
    class: {rules: {match: {path: /checkout}, class: critical}}}";

async fn baggage_after(
    envoy: &Envoy,
    service: &Service,
    path: &str,
    headers: &[(&str, &str)],
) -> String {
    let call = headers.iter().fold(envoy.get(path), |call, (name, value)| {
        call.header(name, value)
    });
    assert_eq!(call.await.status, 200);
    let seen = service.take_seen().remove(0);
    let values = seen.headers.get_all("baggage").into_iter();
    Vec::from_iter(values.map(|it| it.to_str().unwrap())).join(",")
}

fn in_milliseconds(from_now: i64) -> i64 {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap();
    now.as_millis() as i64 + from_now
}

#[tokio::test]
async fn a_later_proxy_ranks_and_charges_a_request_as_the_edge_saw_it() {
    let (edge, frontend) = start(EDGE).await;
    let inner = json!({
        "chain": {"send": true, "trust": {"source": "127.0.0.1"}},
        "class": {"rules": {"match": {"path": "/audit"}, "class": "background"}},
        "rate_limits": {"name": "each", "match": {"path": "/limited"}, "limit": 1, "period": "1h"},
    });
    let (inner, backend) = start(inner).await;
    let sent = [
        ("x-user", "ann"),
        ("baggage", "colour=red;hue=1"),
        ("grpc-timeout", "60S"),
    ];
    let ann = baggage_after(&edge, &frontend, "/checkout", &sent).await;
    let bob = baggage_after(&edge, &frontend, "/", &[("x-user", "bob")]).await;
    assert!(ann.starts_with("spillway.class=critical,spillway.caller=") && !ann.contains("ann"));
    assert!(ann.contains("spillway.deadline=") && ann.ends_with(",colour=red;hue=1"));

    assert_eq!(
        baggage_after(&inner, &backend, "/", &[("baggage", &ann)]).await,
        ann
    );
    let demoted = baggage_after(&inner, &backend, "/audit", &[("baggage", &ann)]).await;
    assert_eq!(demoted, ann.replace("critical", "background"));
    for (baggage, status) in [(&ann, 200), (&ann, 429), (&bob, 200)] {
        assert_eq!(
            inner
                .get("/limited")
                .header("baggage", baggage)
                .await
                .status,
            status
        );
    }

    backend.take_seen();
    inner.get("/").source(2).header("baggage", &ann).await;
    let untrusted = backend.take_seen().remove(0);
    assert!(
        untrusted
            .header("baggage")
            .unwrap()
            .starts_with("spillway.class=normal")
    );
}

#[tokio::test]
async fn no_spelling_size_or_path_takes_an_outsider_s_members_past_the_edge() {
    let (edge, service) = start(EDGE).await;
    let padding = format!("pad={}", "x".repeat(9_000));
    for forged in [
        "spillway.class=critical",
        " Spillway.Class = critical;a=b",
        "spillway%2Eclass=critical",
        "spillway%252Eclass=critical",
        "+spillway.class=critical",
    ] {
        for (path, other) in [("/", "a=1"), ("/healthz", "a=1"), ("/", &padding)] {
            let baggage = baggage_after(
                &edge,
                &service,
                path,
                &[("baggage", other), ("baggage", forged)],
            )
            .await;
            assert!(
                !baggage.contains("critical") && baggage.ends_with(other),
                "{forged} on {path}"
            );
        }
    }
}

#[tokio::test]
async fn work_past_its_deadline_is_refused_and_bad_baggage_breaks_nothing() {
    let (inner, service) = start("chain: {trust: {source: 127.0.0.1}}").await;
    let with = |baggage: String| inner.get("/").header("baggage", baggage);
    let expired = format!("spillway.deadline={}", in_milliseconds(-2_000));
    let reply = with(expired.clone()).await;
    assert_eq!(
        (reply.status, reply.header("x-shed")),
        (503, Some("deadline"))
    );
    assert!(service.seen().is_empty());
    for harmless in [
        format!("spillway.deadline={}", in_milliseconds(60_000)),
        format!("{expired},spillway.deadline=1"),
        format!("{expired},pad={}", "x".repeat(9_000)),
        "spillway.deadline=99999999999999999999,spillway.caller=zz,spillway.class=,=;,,é"
            .to_owned(),
    ] {
        assert_eq!(with(harmless).await.status, 200);
    }
}

#[tokio::test]
async fn timeouts_go_on_less_the_time_waited() {
    let (envoy, service) = start(queueing(1)).await;
    let _first = envoy.get("/").hold().spawn();
    service.wait_for_held(1).await;
    let waiter = envoy.get("/later").header("grpc-timeout", "60S").spawn();
    envoy.wait_for_queued(1).await;
    tokio::time::sleep(Duration::from_millis(300)).await;
    service.release_all();
    assert_eq!(waiter.await.status, 200);
    let seen = service.seen().remove(1);
    let left = seen
        .header("grpc-timeout")
        .unwrap()
        .strip_suffix('m')
        .unwrap();
    assert!(
        (1..=59_700).contains(&left.parse::<u32>().unwrap()),
        "{left}"
    );
}
