//! Refusals as real clients, browsers and calling proxies see them.

use std::time::{Duration, Instant};

use serde_json::json;
use spillway_rig::{Call, Config, Envoy, Protocol, Reply};
use tonic::transport::Endpoint;
use tonic::{Code, Status};

use crate::support::{refusing, start, start_with, start_with_http2};

const ONE_AN_HOUR: &str = "rate_limits: [{name: api, limit: 1, period: 1h}]";

fn retry_after(reply: &Reply) -> u64 {
    reply.header("retry-after").unwrap().parse().unwrap()
}

async fn grpc_call(envoy: &Envoy, method: &'static str) -> Result<(), Status> {
    let channel = Endpoint::new(envoy.url(""))
        .unwrap()
        .connect()
        .await
        .unwrap();
    let mut client = tonic::client::Grpc::new(channel);
    client.ready().await.unwrap();
    let codec = tonic_prost::ProstCodec::<(), ()>::default();
    let response = client.unary(tonic::Request::new(()), method.parse().unwrap(), codec);
    response.await.map(drop)
}

#[tokio::test]
async fn a_throttled_caller_gets_a_problem_and_a_served_one_both_sets_of_headers() {
    let (envoy, _service) = start(ONE_AN_HOUR).await;
    let served = envoy
        .get("/")
        .reply_header("ratelimit", r#""own";r=7"#)
        .await;
    let states: Vec<_> = served.headers.get_all("ratelimit").iter().collect();
    assert_eq!(states, [r#""own";r=7"#, r#""api";r=0;t=3600"#]);
    assert_eq!(
        served.header("ratelimit-policy"),
        Some(r#""api";q=1;w=3600"#)
    );
    assert_eq!(served.header("cache-control"), None);

    for protocol in [Protocol::Http1, Protocol::Http2] {
        let refused = envoy.get("/").protocol(protocol).await;
        assert_eq!(refused.status, 429);
        assert_eq!(
            refused.header("content-type"),
            Some("application/problem+json")
        );
        assert_eq!(refused.header("cache-control"), Some("no-store"));
        assert_eq!(refused.headers.get_all("ratelimit").iter().count(), 1);
        assert_eq!(refused.json()["violated-policies"], json!(["api"]));
        let head = envoy.request("HEAD", "/").protocol(protocol).await;
        assert_eq!((head.status, head.body.len()), (429, 0));
    }
}

#[tokio::test]
async fn the_older_headers_leave_the_services_own_alone() {
    let (envoy, _service) = start(format!(
        "{ONE_AN_HOUR}\nresponses: {{rate_limit_headers: x_ratelimit}}"
    ))
    .await;
    let served = envoy
        .get("/")
        .reply_header("x-ratelimit-limit", "500")
        .await;
    let limits: Vec<_> = served.headers.get_all("x-ratelimit-limit").iter().collect();
    assert_eq!(limits, ["500"]);
    let refused = envoy.get("/").await;
    assert_eq!(refused.header("x-ratelimit-remaining"), Some("0"));
    assert_eq!(refused.header("ratelimit"), None);
}

#[tokio::test]
async fn a_retry_after_the_longer_of_two_waits_passes() {
    let (envoy, _service) = start(
        "responses: {jitter: false}
rate_limits: [{name: short, limit: 1, period: 1s}, {name: long, limit: 1, period: 2300ms}]",
    )
    .await;
    let sent = Instant::now();
    let replies = envoy.get("/").times(10).replies().await;
    let refused = replies.iter().filter(|reply| reply.status == 429);
    let wait = refused.map(retry_after).max().unwrap();
    assert!(wait <= 3);
    let wait = Duration::from_secs(wait);
    assert!(sent.elapsed() + wait >= Duration::from_millis(2300));
    tokio::time::sleep(wait).await;
    assert_eq!(envoy.get("/").await.status, 200);
}

#[tokio::test]
async fn a_grpc_client_can_tell_throttling_from_an_outage() {
    let policy = |responses| {
        format!(
            "{ONE_AN_HOUR}\nresponses: {responses}
features: [{{name: recs, match: {{path_prefix: /shop.Recs}}, disabled: true}}]"
        )
    };
    for (responses, code) in [
        ("{}", Code::ResourceExhausted),
        ("{throttled: {grpc_status: 10}}", Code::Aborted),
    ] {
        let service = spillway_rig::Service::start();
        let config = Config::new(policy(responses)).upstream(service.port());
        let envoy = config.http2_to("service").start().await;
        grpc_call(&envoy, "/shop.Cart/Get").await.unwrap();

        let throttled = grpc_call(&envoy, "/shop.Cart/Get").await.unwrap_err();
        assert_eq!(
            (throttled.code(), throttled.message()),
            (code, "The rate limit api is used up.")
        );
        let pushback = throttled.metadata().get("grpc-retry-pushback-ms").unwrap();
        let pushback: u64 = pushback.to_str().unwrap().parse().unwrap();
        assert!((3_500_000..=3_630_000).contains(&pushback), "{pushback}");

        let killed = grpc_call(&envoy, "/shop.Recs/Get").await.unwrap_err();
        assert_eq!(killed.code(), Code::ResourceExhausted);
        assert_eq!(killed.metadata().get("x-feature-disabled").unwrap(), "recs");
    }
}

#[tokio::test]
async fn a_grpc_web_client_can_tell_throttling_from_an_outage_in_either_filter_order() {
    let grpc_web = json!({"name": "grpc_web", "typed_config": {
        "@type": "type.googleapis.com/envoy.extensions.filters.http.grpc_web.v3.GrpcWeb",
    }});
    let policy = format!(
        "{ONE_AN_HOUR}\nfeatures: {{name: recs, match: {{path_prefix: /shop.Recs}}, disabled: true}}"
    );
    for place in [Config::before, Config::after] {
        let (envoy, _service) =
            start_with_http2(place(Config::new(&policy), grpc_web.clone())).await;
        assert_eq!(envoy.get("/").await.status, 200);
        for content_type in [
            "application/grpc-web+proto",
            "application/grpc-web-text+proto",
        ] {
            let call = |path| {
                let call = envoy.post(path, "").header("content-type", content_type);
                call.header("accept", content_type)
            };
            let throttled = call("/shop.Cart/Get").await;
            assert_eq!(
                (throttled.status, throttled.grpc_status()),
                (200, Some(8)),
                "{throttled:?}"
            );
            assert_eq!(
                throttled.header("grpc-message"),
                Some("The rate limit api is used up.")
            );
            assert_eq!(throttled.header("content-type"), Some(content_type));
            assert!(throttled.body.is_empty() && retry_after(&throttled) > 3_000);
            let killed = call("/shop.Recs/Get").await;
            assert_eq!((killed.status, killed.grpc_status()), (200, Some(8)));
        }
    }
}

#[tokio::test]
async fn no_header_lets_a_cache_keep_a_degraded_page_or_a_refusal() {
    const FOR_AN_HOUR: [(&str, &str, &str); 8] = [
        ("cache-control", "max-age=3600", "no-store"),
        ("surrogate-control", "max-age=3600", "no-store"),
        ("cdn-cache-control", "max-age=3600", "no-store"),
        ("cloudflare-cdn-cache-control", "max-age=3600", "no-store"),
        ("x-litespeed-cache-control", "max-age=3600", "no-cache"),
        ("edge-control", "max-age=1h", "no-store"),
        ("x-accel-expires", "3600", "0"),
        ("expires", "Thu, 31 Dec 2099 23:55:55 GMT", "0"),
    ];
    let policy = "features:
- {name: soft, match: {path_prefix: /soft}, kill: soft, disabled: true}
- {name: hard, match: {path_prefix: /hard}, disabled: true}";
    // Envoy adds a route's headers to the filter's own replies too.
    let added = FOR_AN_HOUR.map(|(key, value, _)| json!({"header": {"key": key, "value": value}}));
    let route = json!({
        "match": {"prefix": "/hard"},
        "route": {"cluster": "service"},
        "response_headers_to_add": added,
    });
    let (envoy, _service) = start_with(Config::new(policy).route(route)).await;
    for (path, is_kept) in [("/whole", true), ("/soft", false), ("/hard", false)] {
        let cacheable =
            |call: Call, (name, value, _): &(&str, &str, &str)| call.reply_header(name, value);
        let reply = FOR_AN_HOUR.iter().fold(envoy.get(path), cacheable).await;
        for (name, sent, replaced) in FOR_AN_HOUR {
            let values = Vec::from_iter(reply.headers.get_all(name));
            assert_eq!(
                values,
                [if is_kept { sent } else { replaced }],
                "{path}: {name}"
            );
        }
    }
    assert_eq!(envoy.get("/soft").await.header("surrogate-control"), None);
}

#[tokio::test]
async fn probes_pass_when_the_slots_are_full() {
    let (envoy, service) = start(refusing(1)).await;
    let _occupant = envoy.get("/").hold().spawn();
    service.wait_for_held(1).await;
    for (path, status) in [
        ("/health", 200),
        ("/actuator/health", 200),
        ("/health/x", 503),
    ] {
        assert_eq!(envoy.get(path).await.status, status, "{path}");
    }
}

#[tokio::test]
async fn a_shed_grpc_call_is_unavailable() {
    let (envoy, service) = start(refusing(1)).await;
    let _occupant = envoy.get("/").hold().spawn();
    service.wait_for_held(1).await;
    let shed = grpc_call(&envoy, "/shop.Cart/Get").await.unwrap_err();
    assert_eq!(shed.code(), Code::Unavailable);
    assert!(shed.metadata().contains_key("grpc-retry-pushback-ms"));
}

#[tokio::test]
async fn a_browser_can_read_a_refusal_and_its_preflights_are_free() {
    const ORIGIN: &str = "https://shop.example";
    let types = "type.googleapis.com/envoy.extensions.filters.http.cors.v3";
    let cors = json!({"name": "cors", "typed_config": {"@type": format!("{types}.Cors")}});
    let route = json!({
        "match": {"prefix": "/"},
        "route": {"cluster": "service"},
        "typed_per_filter_config": {"cors": {
            "@type": format!("{types}.CorsPolicy"),
            "allow_origin_string_match": [{"exact": ORIGIN}],
            "expose_headers": "retry-after,ratelimit",
        }},
    });
    let behind_cors = Config::new(ONE_AN_HOUR).before(cors).route(route);
    for (config, allowed) in [
        (behind_cors, Some(ORIGIN)),
        (Config::new(ONE_AN_HOUR), None),
    ] {
        let (envoy, _service) = start_with(config).await;
        let options = envoy.request("OPTIONS", "/").header("origin", ORIGIN);
        let preflight = options
            .clone()
            .header("access-control-request-method", "GET");
        let get = envoy.get("/").header("origin", ORIGIN);
        for call in [&preflight, &get, &preflight] {
            assert_eq!(call.clone().await.status, 200);
        }
        let refused = get.await;
        assert_eq!(
            (
                refused.status,
                refused.header("access-control-allow-origin")
            ),
            (429, allowed)
        );
        assert_eq!(envoy.request("OPTIONS", "/").await.status, 429);
    }
}

#[tokio::test]
async fn a_calling_envoy_retries_only_a_critical_request_that_was_shed() {
    let (envoy, service) = start(refusing(1)).await;
    let retrying = "{match: {prefix: /}, route: {cluster: service, retry_policy: {retry_on: 5xx, num_retries: 2}}}";
    let front = Config::without_filter().workers(1).upstream(envoy.port());
    let front = front.route(retrying).start().await;
    let _occupant = envoy.get("/").hold().spawn();
    service.wait_for_held(1).await;

    for (class, attempts) in [("normal", 1), ("critical", 3)] {
        assert_eq!(front.get("/").header("x-class", class).await.status, 503);
        let labels = [("outcome", "shed"), ("class", class)];
        envoy
            .wait_for_stat("spillway_requests_total", &labels, attempts)
            .await;
    }
    assert_eq!(front.stat("cluster.service.upstream_rq_retry").await, 2);
}

#[tokio::test]
async fn a_killed_read_has_no_body_on_any_protocol() {
    let (envoy, _service) =
        start("features: [{name: recs, match: {path: /recs}, disabled: true}]").await;
    for protocol in [Protocol::Http1, Protocol::Http2] {
        let reply = envoy.get("/recs").protocol(protocol).await;
        assert_eq!((reply.status, reply.body.len()), (204, 0));
        assert_eq!(reply.header("content-type"), None);
    }
}
