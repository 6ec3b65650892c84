//! However a request ends, its slot is released exactly once.

use std::time::Duration;

use serde_json::{Value, json};
use spillway_rig::{
    Call, Config, Envoy, Manners, Outcome, Pending, Protocol, Service, Traffic, eventually,
    free_port, self_signed,
};

use super::http3;
use crate::support::{expect_free_slots, queueing, start, start_with, start_with_http2};

const LIMIT: usize = 4;
/// One slot stays taken throughout, so that a second release would show as a slot too many.
const FREE: usize = LIMIT - 1;
/// Enough that some of each kind of request wait before they run.
const CROWD: usize = 2 * LIMIT;

/// All routes share one pool, and each path leads to a way of ending.
fn config() -> Config {
    let mut policy = queueing(LIMIT);
    policy["pools"] = json!([{"name": "all", "match": {"path_prefix": "/"}}]);
    Config::new(policy)
        .cluster("down", free_port())
        .route_to("/down", "down")
        .route("{match: {prefix: /timeout}, route: {cluster: service, timeout: 0.05s}}")
        .route("{match: {prefix: /direct}, direct_response: {status: 410}}")
        .route(
            "
            match: {prefix: /redirect}
            route:
              cluster: service
              internal_redirect_policy: {allow_cross_scheme_redirect: true}",
        )
        .route(
            "
            match: {prefix: /target}
            route: {cluster: service}
            request_headers_to_remove: [x-test-status]",
        )
        .before(refuse("/earlier-filter"))
        .after(refuse("/later-filter"))
}

fn refuse(path: &str) -> Value {
    json!({"name": path, "typed_config": {
        "@type": "type.googleapis.com/envoy.extensions.filters.http.fault.v3.HTTPFault",
        "headers": [{"name": ":path", "string_match": {"exact": path}}],
        "abort": {"http_status": 403, "percentage": {"numerator": 100}},
    }})
}

struct Bench<'a> {
    envoy: &'a Envoy,
    service: &'a Service,
    call: &'a dyn Fn(&str) -> Call,
    _bystander: Pending,
}

impl<'a> Bench<'a> {
    async fn new(envoy: &'a Envoy, service: &'a Service, call: &'a dyn Fn(&str) -> Call) -> Self {
        let _bystander = envoy.get("/bystander").hold().spawn();
        service.wait_for_held(1).await;
        Self {
            envoy,
            service,
            call,
            _bystander,
        }
    }

    async fn expect_slots_back(&self, ending: &str) {
        eprintln!("checking the slots after: {ending}");
        self.service.wait_for_held(1).await;
        expect_free_slots(self.envoy, self.service, FREE).await;
    }

    async fn replies(&self) {
        let call = self.call;
        let redirect = call("/redirect").reply_status(302);
        let redirect = redirect.reply_header("location", self.envoy.url("/target"));
        for (ending, call) in [
            ("served", call("/").work(Duration::from_millis(5))),
            ("upstream reset", call("/").reset()),
            ("upstream timeout", call("/timeout").hold()),
            ("no connection", call("/down")),
            ("direct response", call("/direct")),
            ("earlier filter's reply", call("/earlier-filter")),
            ("later filter's reply", call("/later-filter")),
            ("internal redirect", redirect),
        ] {
            for reply in call.times(CROWD).replies().await {
                assert_eq!(reply.header("x-shed"), None, "{ending}");
            }
            self.expect_slots_back(ending).await;
        }
    }

    async fn broken_responses(&self) {
        let streams = (self.call)("/broken").hold_body().reset().times(FREE);
        self.service.wait_for_held(LIMIT).await;
        self.service.release_path("/broken");
        streams.wait_for_answers(FREE).await;
        self.expect_slots_back("reset in the response's body").await;
    }

    async fn clients_that_leave(&self) {
        let call = (self.call)("/leaving");
        for (stage, call) in [
            ("left while uploading", call.clone().unfinished()),
            ("left while the service worked", call.clone().hold()),
            ("left during the response", call.hold_body()),
        ] {
            let crowd = call.times(CROWD);
            self.envoy.wait_for_queued(CROWD - FREE).await;
            crowd.hang_up();
            self.expect_slots_back(stage).await;
        }
    }
}

/// `call` makes a request for a path, in the protocol under test.
async fn try_every_ending(envoy: &Envoy, service: &Service, call: &dyn Fn(&str) -> Call) {
    let bench = Bench::new(envoy, service, call).await;
    bench.replies().await;
    bench.broken_responses().await;
    bench.clients_that_leave().await;
}

#[tokio::test]
async fn over_http1() {
    let (envoy, service) = start_with(config()).await;
    try_every_ending(&envoy, &service, &|path| envoy.post(path, "body")).await;
}

#[tokio::test]
async fn over_http2() {
    let (envoy, service) = start_with(config()).await;
    let call = |path: &str| envoy.post(path, "body").protocol(Protocol::Http2);
    try_every_ending(&envoy, &service, &call).await;
}

#[tokio::test]
async fn over_grpc() {
    let (envoy, service) = start_with_http2(config()).await;
    try_every_ending(&envoy, &service, &|path| envoy.grpc(path)).await;
}

#[tokio::test]
async fn over_http3() {
    let identity = self_signed("localhost", "DNS:localhost");
    let (envoy, service) = start_with(http3::listen(config(), &identity)).await;
    let gateway = http3::gateway(envoy.port(), &identity).await;
    try_every_ending(&envoy, &service, &|path| gateway.post(path, "body")).await;
    assert!(envoy.stat("http.ingress.downstream_rq_http3_total").await >= 80);
}

#[tokio::test]
async fn over_websocket() {
    let (envoy, service) = start_with(config()).await;
    let call = |path: &str| envoy.websocket(path);
    let bench = Bench::new(&envoy, &service, &call).await;
    bench.replies().await;

    let handshakes = call("/leaving").hold().times(CROWD);
    envoy.wait_for_queued(CROWD - FREE).await;
    handshakes.hang_up();
    bench.expect_slots_back("left during the handshake").await;
}

#[tokio::test]
async fn all_mixed_under_load() {
    let mut policy = queueing(LIMIT);
    policy["queue"]["size"] = json!(10);
    let (envoy, service) = start(policy).await;
    let traffic = Traffic::start(&envoy, 30, Manners::Rude);
    eventually("200 requests to be served", async || {
        service.seen().len() >= 200
    })
    .await;

    let outcomes = traffic.stop().await;
    assert!(!outcomes.contains_key(&Outcome::Hung), "{outcomes:?}");
    service.wait_for_held(0).await;
    expect_free_slots(&envoy, &service, LIMIT).await;
}
