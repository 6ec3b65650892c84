//! Whatever it is given, the module does not trap. The host fails a test on any trap.

use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::host::{Plugin, Proxy, Request, Response, Root, Stage, StreamId};

const TICK: Duration = Duration::from_millis(20);
const TOKEN: &str = "open-sesame";
const TOKEN_SHA256: &str = "d7ecdf25eaf3deba0f2628771dbdd22d4138ab6cf38f91ed02a2ca0dec7c8ab7";

/// Reads every input that a policy can name, and keeps every kind of shared record.
fn inquisitive_policy() -> Value {
    let algorithms = [
        "token_bucket",
        "leaky_bucket",
        "fixed_window",
        "sliding_window_log",
        "sliding_window_counter",
    ];
    let rate_limits = algorithms.map(|algorithm| {
        json!({
            "name": algorithm, "algorithm": algorithm, "limit": 50,
            "match": {"not": {"path": "/open"}},
            "per": ["caller", "path", "host", "address", {"header": "x-key"}],
        })
    });
    json!({
        "caller": [{"jwt_claim": "sub"}, {"mtls": "uri_san"}, {"header": "x-caller", "reveal": true}],
        "address": {"trusted_hops": 1},
        "class": {"header": "x-class", "rules": [{"match": {"path_regex": "^/a.*z$"}, "class": "critical"}]},
        "rate_limits": rate_limits,
        "concurrency": {"max": 3, "per_caller": 20},
        "queue": {"size": 4, "timeout": "100ms"},
        "signals": [{"name": "db", "response_header": "x-db"}],
        "features": [{"name": "recs", "match": {"path": "/recs"}, "when": {"enter": 2, "exit": 0}}],
        "shed": [{"name": "db", "match": {"class": "background"}, "when": {"signal": "db", "enter": 9, "exit": 1}}],
        "admin": {"tokens": [{"name": "oncall", "role": "operator", "sha256": TOKEN_SHA256}]},
        "telemetry": {"access_log": true},
    })
}

const REQUEST_HEADERS: [&str; 15] = [
    ":authority",
    ":method",
    ":path",
    "authorization",
    "content-length",
    "content-type",
    "grpc-previous-rpc-attempts",
    "grpc-timeout",
    "upgrade",
    "x-brownout",
    "x-caller",
    "x-class",
    "x-envoy-attempt-count",
    "x-forwarded-for",
    "x-key",
];
const PROPERTIES: [&str; 4] = [
    "connection.uri_san_peer_certificate",
    "metadata",
    "source.address",
    "xds.cluster_name",
];
const RESPONSE_HEADERS: [&str; 5] = [
    "cache-control",
    "grpc-status",
    "ratelimit",
    "retry-after",
    "x-db",
];

/// Pieces of what parsers look for, so that junk gets past their first check.
const FRAGMENTS: [&str; 22] = [
    "/",
    "/..",
    "/.spillway",
    "/status",
    "%",
    "%c3",
    "?",
    ",",
    ":",
    "[",
    "]",
    " ",
    "é",
    "-",
    "0",
    "H",
    "NaN",
    "1e999",
    "99999999999999999999",
    "::ffff:10.0.0.1",
    "Bearer ",
    "application/grpc",
];

fn junk(rng: &mut Rng) -> Vec<u8> {
    let pieces = (0..rng.usize(..6)).map(|_| match rng.u8(..100) {
        0 => vec![rng.u8(..); 60_000],
        1..25 => vec![rng.u8(..)],
        _ => rng.choice(FRAGMENTS).unwrap().into(),
    });
    pieces.flatten().collect()
}

fn junk_request(rng: &mut Rng) -> Request {
    let mut request = Request::get("/");
    for name in REQUEST_HEADERS {
        if rng.u8(..3) == 0 {
            request = request.header(name, junk(rng));
        }
    }
    let property = rng.choice(PROPERTIES).unwrap();
    request.property(property, junk(rng))
}

#[test]
fn junk_in_headers_and_attributes() {
    let mut rng = Rng::with_seed(1);
    let (mut proxy, [worker]) = Proxy::with_policy(&inquisitive_policy());
    let mut served = 0;
    for _ in 0..600 {
        let id = proxy.send(worker, junk_request(&mut rng));
        proxy.advance(TICK);
        if proxy.stage(id) == Stage::AtService {
            let headers = RESPONSE_HEADERS.map(|name| (name.into(), junk(&mut rng)));
            proxy.respond(
                id,
                Response::new(rng.u32(100..600), headers.into(), Vec::new()),
            );
            served += 1;
        }
    }
    assert!(served > 400, "only {served} reached the service");
    assert_eq!(proxy.stat(&["spillway_in_flight"]), Some(0));
}

#[test]
fn junk_in_an_operators_write() {
    let mut rng = Rng::with_seed(3);
    let (mut proxy, [worker]) = Proxy::with_policy(&inquisitive_policy());
    let mut write = |body: Vec<u8>| {
        let mut request = Request::get("/.spillway/features/recs")
            .header(":method", "PUT")
            .header("x-spillway-token", TOKEN)
            .header("content-length", body.len().to_string());
        request.body = body;
        let id = proxy.send(worker, request);
        proxy.advance(10 * TICK);
        proxy.stage(id)
    };
    let whole = br#"{"state": "killed", "reason": "drill", "ttl": "30m"}"#;
    assert_eq!(write(whole.into()), Stage::Answered(200));
    for _ in 0..100 {
        let stage = write(corrupt(whole, &mut rng));
        assert!(
            matches!(stage, Stage::Answered(200 | 400..500)),
            "{stage:?}"
        );
    }
}

#[test]
fn junk_in_a_policy() {
    let mut rng = Rng::with_seed(2);
    let mut proxy = Proxy::new(1);
    let whole = inquisitive_policy().to_string().into_bytes();
    let deep = format!("{{\"exempt\": [{}", "{\"not\": ".repeat(50_000));
    assert!(proxy.configure(0, &Plugin::new(deep)).is_none());

    let accepted =
        (0..200).filter_map(|_| proxy.configure(0, &Plugin::new(corrupt(&whole, &mut rng))));
    assert!(accepted.count() < 100);
    let [worker] = proxy.load(&Plugin::new(whole));
    assert_eq!(
        proxy.exchange(worker, Request::get("/open")).stage,
        Stage::Answered(200)
    );
}

fn corrupt(bytes: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    let at = rng.usize(..=bytes.len());
    match rng.u8(..5) {
        0 => bytes.truncate(at),
        1 => bytes.extend(junk(rng)),
        2 => rng.fill(&mut bytes),
        3 => bytes[at..].fill(u8::MAX),
        _ => bytes
            .iter_mut()
            .skip(at)
            .take(8)
            .for_each(|byte| *byte = rng.u8(..)),
    }
    bytes
}

fn crowd(proxy: &mut Proxy, workers: &[Root]) -> Vec<StreamId> {
    let mut sent = Vec::new();
    for path in ["/", "/open", "/recs"] {
        for &worker in workers {
            sent.extend(proxy.send_many(worker, &Request::get(path), 2));
        }
        proxy.advance(TICK);
    }
    sent
}

#[test]
fn junk_in_shared_records() {
    for seed in 0..20 {
        let mut rng = Rng::with_seed(seed);
        let (mut proxy, workers) = Proxy::with_policy::<2>(&inquisitive_policy());
        let mut sent = crowd(&mut proxy, &workers);

        let records = proxy.shared().data.records.clone();
        for (key, record) in records {
            if rng.bool() {
                proxy
                    .shared()
                    .data
                    .set(key, corrupt(&record.value, &mut rng), 0)
                    .unwrap();
            }
        }
        sent.extend(crowd(&mut proxy, &workers));
        proxy.advance(Duration::from_secs(6));
        assert_eq!(
            proxy.count(&sent, Stage::Paused),
            0,
            "requests hang with seed {seed}"
        );
    }
}
