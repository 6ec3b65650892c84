//! What the other tests take for granted about the rig.

use spillway_rig::{Config, Discovery, Protocol, Rejected};

use crate::support::{start, start_with, start_with_http2};

#[tokio::test]
async fn calls_made_in_turn_reach_every_worker() {
    let (envoy, _service) = start("").await;
    for _ in 0..20 {
        assert_eq!(envoy.get("/").await.status, 200);
    }
    for worker in 0..4 {
        let port = envoy.port();
        let stat = format!("listener.127.0.0.1_{port}.worker_{worker}.downstream_cx_total");
        assert!(envoy.stat(&stat).await >= 2, "{stat}");
    }
}

#[tokio::test]
async fn the_service_holds_requests_until_they_are_released_or_their_clients_leave() {
    let (envoy, service) = start_with(Config::without_filter()).await;
    for protocol in [Protocol::Http1, Protocol::Http2] {
        let call = envoy.post("/", "body").protocol(protocol).source(7);
        let leaving = call.clone().hold().times(3);
        let staying = call.clone().hold().reply_status(201).spawn();
        let stream = call.hold_body().open().await;
        service.wait_for_held(5).await;
        leaving.hang_up();
        service.wait_for_held(2).await;
        assert!(!staying.is_answered());

        service.release_all();
        assert_eq!(staying.await.status, 201);
        assert_eq!(stream.try_finish().await.unwrap().body, "body");
    }
    assert_eq!(service.peak(), 5);
    assert_eq!(
        service.seen()[0].header("x-forwarded-for"),
        Some("127.0.0.7")
    );
    assert_eq!(envoy.websocket("/").open().await.status, 101);
}

#[tokio::test]
async fn the_service_speaks_grpc() {
    let (envoy, _service) = start_with_http2(Config::without_filter()).await;
    let reply = envoy.grpc("/shop.Cart/Add").reply_status(5).await;
    assert_eq!(reply.grpc_status(), Some(5));
}

#[tokio::test]
async fn a_reload_is_reported_as_taken_or_rejected() {
    for discovery in [Discovery::Lds, Discovery::Ecds] {
        let (mut envoy, _service) = start_with(Config::new("").reloadable(discovery)).await;
        assert_eq!(envoy.reload_policy("name: other").await, Ok(()));
        let no_code = "vm_config: {code: {local: {filename: missing.wasm}}}";
        let broken = envoy.reload(|config| config.patch_plugin(no_code)).await;
        assert_eq!(broken, Err(Rejected));
        assert_eq!(envoy.get("/").await.status, 200);
    }
}
