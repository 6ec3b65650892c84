//! However a request ends, its slot is released exactly once.

use std::time::Duration;

use serde_json::{Value, json};
use spillway_rig::{
    Call, Client, Config, Envoy, Manners, Outcome, Protocol, Service, Traffic, eventually,
    free_port,
};

use super::http3;
use crate::support::{expect_free_slots, queueing, start};

const LIMIT: usize = 4;
/// One slot stays taken throughout, so that a second release would show as a slot too many.
const FREE: usize = LIMIT - 1;
/// Enough that some of each kind of request wait before they run.
const CROWD: usize = 2 * LIMIT;

/// All routes share one pool, and each path leads to a way of ending.
fn config(service: &Service) -> Config {
    let mut policy = queueing(LIMIT);
    policy["pools"] = json!([{"name": "all", "match": {"path_prefix": "/"}}]);
    Config::new(policy)
        .upstream(service.port())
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
    /// Makes a request for a path, in the protocol under test.
    call: &'a dyn Fn(&str) -> Call,
}

impl Bench<'_> {
    async fn expect_slots_back(&self, ending: &str) {
        eprintln!("checking the slots after: {ending}");
        self.service.wait_for_held(1).await;
        expect_free_slots(self.envoy, self.service, FREE).await;
    }

    async fn try_every_ending(&self) {
        let _bystander = self.envoy.get("/bystander").hold().spawn();
        self.service.wait_for_held(1).await;
        self.replies().await;
        self.broken_responses().await;
        self.clients_that_leave().await;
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

async fn try_every_ending(
    config: impl Fn(&Service) -> Config,
    call: impl Fn(&Client, &str) -> Call,
) {
    let service = &Service::start();
    let envoy = &config(service).start().await;
    let call = &|path: &str| call(envoy, path);
    Bench {
        envoy,
        service,
        call,
    }
    .try_every_ending()
    .await;
}

#[tokio::test]
async fn over_http1() {
    try_every_ending(config, |client, path| client.post(path, "body")).await;
}

#[tokio::test]
async fn over_http2() {
    try_every_ending(config, |client, path| {
        client.post(path, "body").protocol(Protocol::Http2)
    })
    .await;
}

#[tokio::test]
async fn over_grpc() {
    try_every_ending(|service| config(service).http2_to("service"), Client::grpc).await;
}

#[tokio::test]
async fn over_http3() {
    let (service, identity) = (&Service::start(), http3::identity());
    let envoy = &http3::listen(config(service), &identity).start().await;
    let client = &http3::gateway(envoy.port(), &identity).await;
    let call = &|path: &str| client.post(path, "body");
    Bench {
        envoy,
        service,
        call,
    }
    .try_every_ending()
    .await;
    assert!(envoy.stat("http.ingress.downstream_rq_http3_total").await >= 80);
}

#[tokio::test]
async fn over_websocket() {
    let service = &Service::start();
    let envoy = &config(service).start().await;
    let call = &|path: &str| envoy.websocket(path);
    let bench = Bench {
        envoy,
        service,
        call,
    };
    let _bystander = envoy.get("/bystander").hold().spawn();
    service.wait_for_held(1).await;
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
