//! An upload that waits in the queue stalls its sender, under the shipped HTTP/2 windows.

use std::time::Duration;

use serde_json::{Value, json};
use spillway_rig::{Batch, Config, Envoy, Pending, Protocol, Service, eventually};

use crate::support::{queueing, shipped_manager, start_with_http2};

const MIB: usize = 1 << 20;

fn shipped_windows() -> Value {
    shipped_manager()["http2_protocol_options"].take()
}

/// An Envoy whose only slot is taken.
async fn busy_envoy(windows: Value) -> (Envoy, Service, Pending) {
    let windows = json!({"http2_protocol_options": windows});
    let (envoy, service) = start_with_http2(Config::new(queueing(1)).patch_manager(windows)).await;
    let running = envoy.get("/running").hold().spawn();
    service.wait_for_held(1).await;
    (envoy, service, running)
}

async fn bytes_read(envoy: &Envoy) -> usize {
    envoy
        .stat("http.ingress.downstream_cx_rx_bytes_total")
        .await as usize
}

async fn wait_for_stall(upload: &Pending) {
    eventually("the upload to stall", async || {
        let before = upload.bytes_sent();
        tokio::time::sleep(Duration::from_millis(300)).await;
        upload.bytes_sent() == before
    })
    .await;
}

#[tokio::test]
async fn a_waiting_upload_stalls_in_bounded_memory_and_then_arrives_whole() {
    let (envoy, service, _running) = busy_envoy(shipped_windows()).await;
    let body: Vec<u8> = (0..=250).collect::<Vec<_>>().repeat(20 * MIB / 251);
    let http1 = envoy.post("/upload", body.clone());
    let http2 = http1.clone().protocol(Protocol::Http2);
    let grpc = envoy.grpc("/files.Store/Put").body(body.clone());

    let mut uploads = Batch::default();
    for (call, most_held) in [(http1, 3 * MIB), (http2, MIB / 4), (grpc, MIB / 4)] {
        let read_before = bytes_read(&envoy).await;
        let upload = call.spawn();
        envoy.wait_for_queued(uploads.0.len() + 1).await;
        wait_for_stall(&upload).await;
        assert!(upload.bytes_sent() < body.len());
        let held = bytes_read(&envoy).await - read_before;
        assert!(held <= most_held, "Envoy holds {held} bytes");
        uploads.0.push(upload);
    }

    service.stop_holding();
    for reply in uploads.replies().await {
        assert!(reply.body == body, "status {}", reply.status);
    }
}

#[tokio::test]
async fn stalled_uploads_do_not_block_their_connection_for_one_that_is_let_in() {
    expect_a_critical_upload_to_pass_stalled_ones(shipped_windows()).await;
}

pub async fn expect_a_critical_upload_to_pass_stalled_ones(windows: Value) {
    let (envoy, service, _running) = busy_envoy(windows).await;
    let connection = envoy.connect(Protocol::Http2).await;
    let upload = envoy.post("/upload", vec![7; MIB]).on(&connection);
    let stalled = upload.clone().hold().times(40);
    envoy.wait_for_queued(40).await;
    wait_for_stall(&stalled.0[39]).await;

    let critical = upload.header("x-class", "critical").spawn();
    envoy.wait_for_queued(41).await;
    service.release_all();
    assert_eq!(critical.await.body.len(), MIB);
}
