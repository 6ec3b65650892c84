//! Headers that no sane client sends are answered like any others.

use spillway_rig::{Config, Protocol};

use crate::support::{expect_free_slots, start_with};

/// It reads as many headers as a policy can.
const POLICY: &str = "
caller: [{header: x-caller}]
class: {header: x-class}
address: {trusted_hops: 1}
rate_limits:
  - {name: odd, match: {path_regex: '^/odd'}, per: [caller, path, address, host, {header: x-key}], limit: 10000}
concurrency: {algorithm: fixed, limit: 2}
queue: {size: 100, timeout: 5m}
signals: [{name: load, response_header: x-load}]
shed: [{name: busy, match: {header: {x-key: batch}}, when: {signal: load, enter: 10, exit: 5}}]
";

const NAMES: [&str; 10] = [
    "x-caller",
    "x-class",
    "x-key",
    "x-forwarded-for",
    "x-brownout",
    "x-feature-disabled",
    "x-envoy-attempt-count",
    "grpc-timeout",
    "authorization",
    "origin",
];

#[tokio::test]
async fn bytes_that_are_not_utf8_and_huge_values_never_trap() {
    let roomy =
        "{max_request_headers_kb: 2048, common_http_protocol_options: {max_headers_count: 5000}}";
    let (envoy, service) = start_with(Config::new(POLICY).patch_manager(roomy)).await;
    let values = [
        b"\xff\xfe\xc3(".to_vec(),
        Vec::new(),
        b"9".repeat(20_000),
        b",".repeat(20_000),
    ];

    for protocol in [Protocol::Http1, Protocol::Http2] {
        for value in &values {
            let call = envoy.get("/odd").protocol(protocol);
            let call = NAMES
                .iter()
                .fold(call, |call, name| call.header(name, value));
            let call = call.reply_header("x-load", &value[..value.len().min(2000)]);
            let call = call
                .reply_header("ratelimit", b"\xff")
                .reply_header("cache-control", b"\xff");
            assert_eq!(call.times(4).tally().await, [(200, 4)]);
        }
    }
    for path in [
        "/odd/%ff%fe%",
        &"/..".repeat(15_000),
        &"/%25".repeat(15_000),
    ] {
        assert_eq!(envoy.get(path).await.status, 200);
    }
    let many = (0..4000).fold(envoy.get("/odd"), |call, n| {
        call.header("x-key", n.to_string())
    });
    // The service, which takes only a hundred headers, is the one that refuses.
    assert_eq!(many.await.status, 431);

    expect_free_slots(&envoy, &service, 2).await;
}
