//! When a long response gives its slot back.

use std::time::Duration;

use serde_json::json;
use spillway_rig::{Config, Protocol, Stream, eventually_eq};

use crate::support::{
    expect_admitted, expect_free_slots, queueing, refusing, start, start_with_http2,
};

#[tokio::test]
async fn four_gpu_slots_serve_event_streams_four_at_a_time() {
    let (envoy, service) = start(queueing(4)).await;
    let events = envoy.post("/generate", "data: token\n\n");
    let events = events.reply_header("content-type", "text/event-stream");
    let streams = events.hold_body().times(12);

    for waiting in [8, 4, 0] {
        envoy.wait_for_queued(waiting).await;
        service.wait_for_held(4).await;
        if waiting == 8 {
            // Longer than a stream keeps its slot under an adaptive limit.
            tokio::time::sleep(Duration::from_millis(1500)).await;
        }
        service.release(4);
    }
    for reply in streams.replies().await {
        assert_eq!(reply.text(), "data: token\n\n");
    }
    assert_eq!(service.peak(), 4);
}

#[tokio::test]
async fn release_at_headers_frees_the_slot_once_and_while_the_body_flows() {
    let mut policy = queueing(2);
    policy["concurrency"]["release"] = json!("headers");
    let (envoy, service) = start(policy).await;

    let streams = envoy.get("/events").hold_body().times(10);
    service.wait_for_held(10).await;
    let _working = expect_admitted(&service, envoy.get("/"), 1, 1).await;
    service.release_path("/events");
    assert_eq!(streams.tally().await, [(200, 10)]);
    expect_free_slots(&envoy, &service, 1).await;
}

#[tokio::test]
async fn websockets_hold_no_slots_and_closing_them_frees_none() {
    let (envoy, service) = start(refusing(10)).await;
    let mut sockets = Vec::new();
    for _ in 0..20 {
        sockets.push(envoy.websocket("/chat").open().await);
    }
    assert!(sockets.iter().all(|socket| socket.status == 101));

    let _full = expect_admitted(&service, envoy.get("/"), 12, 10).await;
    drop(sockets);
    eventually_eq("the sockets to close", 0, async || {
        envoy
            .stat("http.ingress.downstream_cx_upgrades_active")
            .await
    })
    .await;
    let _none = expect_admitted(&service, envoy.get("/"), 4, 0).await;
}

#[tokio::test]
async fn thousands_of_idle_streams_leave_an_empty_policy_serving() {
    let (envoy, service) = start_with_http2(Config::new("")).await;
    let mut streams: Vec<Stream> = Vec::new();
    for _ in 0..6 {
        let connection = envoy.connect(Protocol::Http2).await;
        for _ in 0..500 {
            streams.push(
                envoy
                    .get("/events")
                    .on(&connection)
                    .hold_body()
                    .open()
                    .await,
            );
        }
    }
    assert!(streams.iter().all(|stream| stream.status == 200));

    envoy.wait_until_idle().await;
    assert_eq!(service.held(), 3000);
    for _ in 0..8 {
        assert_eq!(envoy.get("/").await.status, 200);
    }
}
