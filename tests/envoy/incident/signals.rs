use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use spillway_rig::{Config, Prometheus, Service, eventually};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::*;
use crate::support::{start, start_with};

/// Serves the lag of each of two partitions, as a Kafka exporter does. Returns its port.
async fn export_lag(lag: Arc<AtomicU64>) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((mut scrape, _)) = listener.accept().await {
            let lag = lag.load(Ordering::Relaxed);
            let series =
                [0, 1].map(|it| format!("kafka_consumergroup_lag{{partition=\"{it}\"}} {lag}\n"));
            let response = format!(
                "HTTP/1.0 200 OK\r\ncontent-type: text/plain\r\n\r\n{}",
                series.concat()
            );
            // A scrape that Prometheus has given up on is only a gap.
            let _ = scrape.read(&mut [0; 4096]).await;
            let _ = scrape.write_all(response.as_bytes()).await;
        }
    });
    port
}

#[tokio::test]
#[ignore = "needs Prometheus"]
async fn consumer_lag_pushes_back_on_producers_and_a_silent_prometheus_lets_go() {
    let sections = r#"
signals:
  - name: lag
    prometheus: {cluster: prometheus, query: 'sum(kafka_consumergroup_lag{partition=~".+"})', every: 200ms}
    max_age: 2s
  - {name: typo, prometheus: {cluster: prometheus, query: 'sum(', every: 1s}}
shed:
  - name: backpressure
    match: {method: POST, path: /events}
    when: {signal: lag, enter: 100000, exit: 20000, hold: 0s}
    retry_after: 30s
"#;
    let lag = Arc::new(AtomicU64::new(500));
    let prometheus = Prometheus::scraping(export_lag(lag.clone()).await, "/metrics").await;
    let config = Config::new(policy(sections)).cluster("prometheus", prometheus.port());
    let (envoy, _service) = start_with(config).await;
    let produce = || envoy.post("/events", "an event");
    wait_for_status(&envoy, "/signals/0/value", 1000.0).await;
    assert_eq!(produce().await.status, 200);
    envoy
        .wait_for_log("signal typo counts as no pressure: Prometheus says")
        .await;

    lag.store(60_000, Ordering::Relaxed);
    wait_for_all(produce(), 503).await;
    let refused = produce().await;
    assert_eq!(refused.header("x-shed"), Some("rule"));
    assert!(
        refused
            .header("retry-after")
            .unwrap()
            .parse::<u32>()
            .unwrap()
            >= 30
    );
    assert_eq!(envoy.get("/events").await.status, 200);
    lag.store(9000, Ordering::Relaxed);
    wait_for_all(produce(), 200).await;

    lag.store(60_000, Ordering::Relaxed);
    wait_for_all(produce(), 503).await;
    prometheus.process().pause();
    wait_for_all(produce(), 200).await;
    envoy
        .wait_for_stat("spillway_signal_up", &[("signal", "lag")], 0)
        .await;
    assert_eq!(status(&envoy).await["signals"][0]["stale"], true);
    prometheus.process().resume();
    wait_for_all(produce(), 503).await;
}

#[tokio::test]
async fn a_proxy_polls_once_for_all_its_workers_and_outlives_a_wrong_cluster() {
    let sections = "
signals:
  - {name: lag, prometheus: {cluster: prometheus, query: lag, every: 500ms}}
  - {name: lost, prometheus: {cluster: nowhere, query: lag, every: 100ms}}
";
    let polled = Service::start();
    let (envoy, _service) =
        start_with(Config::new(policy(sections)).cluster("prometheus", polled.port())).await;
    envoy
        .wait_for_log("signal lost counts as no pressure: Prometheus did not answer")
        .await;
    let (began, before) = (Instant::now(), polled.seen().len());
    eventually("four more polls", async || {
        polled.seen().len() >= before + 4
    })
    .await;
    assert!(began.elapsed().as_millis() >= 1000);
    assert_eq!(envoy.get("/").await.status, 200);
}

#[tokio::test]
async fn a_kill_that_silences_the_header_behind_it_ends_when_the_value_is_stale() {
    let sections = "
signals: [{name: db_pool, response_header: x-db-pool-used, max_age: 1s}]
features: [{name: reports, when: {signal: db_pool, enter: 90, exit: 50, hold: 0s}, ramp: 0s}]
";
    let (envoy, _service) = start(policy(sections)).await;
    eventually("the kill", async || {
        envoy
            .get("/")
            .reply_header("x-db-pool-used", "95")
            .await
            .status
            == 204
    })
    .await;
    envoy
        .wait_for_log("killed -> live by spillway: \"db_pool has no recent value")
        .await;
    wait_for_all(envoy.get("/"), 200).await;
}

#[tokio::test]
async fn orca_reports_are_read_from_headers_and_from_grpc_trailers() {
    let config = Config::new(policy("signals: [{name: cpu, orca: cpu_utilization}]"));
    let service = Service::start();
    let envoy = config
        .upstream(service.port())
        .http2_to("service")
        .start()
        .await;
    for (report, cpu) in [
        ("TEXT cpu_utilization=0.25", 0.25),
        (r#"JSON {"cpuUtilization": 0.75}"#, 0.75),
    ] {
        envoy
            .get("/")
            .reply_header("endpoint-load-metrics", report)
            .await;
        wait_for_status(&envoy, "/signals/0/value", cpu).await;
    }
    let call = envoy.grpc("/shop.Cart/Add");
    let reply = call
        .reply_trailer("endpoint-load-metrics-bin", "CQAAAAAAAOA/")
        .await;
    assert!(reply.trailers.contains_key("endpoint-load-metrics-bin"));
    wait_for_status(&envoy, "/signals/0/value", 0.5).await;
}
