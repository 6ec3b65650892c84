use std::collections::HashSet;
use std::hash::Hasher;

use serde_json::json;

use super::{Sample, get};
use crate::policy::testing::policy;
use crate::policy::{Class, Per};
use crate::request::JWT_NAMESPACE;
use crate::store::Secret;

const SOURCES: &str =
    "caller: [{jwt_claim: sub}, {mtls: dns_san}, {header: x-a}, {header: x-b, reveal: true}]";

fn label(sample: Sample) -> String {
    sample.under(&policy(SOURCES), |request| request.caller().label())
}

fn id(sample: Sample) -> u64 {
    sample.under(&policy(SOURCES), |request| {
        request.caller().id(Secret([1, 2]))
    })
}

#[test]
fn the_first_source_that_is_present_names_the_caller() {
    let by_header = get("/").header("x-a", " ").header("x-b", "bob");
    let by_certificate = by_header
        .clone()
        .certificate("till.shop")
        .claims(json!({"sub": ""}));
    let by_claim = by_certificate
        .clone()
        .claims(json!({"sub": 1234567890123_u64}));
    let labels = [get("/"), by_header, by_certificate, by_claim].map(label);
    assert_eq!(
        labels,
        [
            "192.0.2.1",
            "header:bob",
            "mtls:till.shop",
            "jwt:1234567890123"
        ]
    );
}

#[test]
fn one_name_from_different_sources_is_different_callers() {
    let name = "192.0.2.1";
    let samples = [
        get("/"),
        get("/").header("x-a", name),
        get("/").header("x-b", name),
        get("/").certificate(name),
        get("/").claims(json!({"sub": name, "iss": "one"})),
        get("/").claims(json!({"sub": name, "iss": "two"})),
    ];
    assert_eq!(HashSet::from(samples.map(id)).len(), 6);
}

#[test]
fn a_claim_is_found_under_any_payload_key() {
    let payloads = json!({"status": "ok", "my_payload": {"sub": "ann"}, "other": {"sub": "bob"}});
    assert_eq!(
        label(get("/").metadata(json!({JWT_NAMESPACE: payloads}))),
        "jwt:ann"
    );
}

#[test]
fn a_header_is_shown_as_a_hash_or_as_plain_text() {
    let hidden = label(get("/").header("x-a", "secret"));
    assert!(hidden.starts_with("header:#") && !hidden.contains("secret"));
    assert_ne!(hidden, label(get("/").header("x-a", "other")));
    assert_eq!(
        label(get("/").header("x-b", b"<a \"\xff\n>")),
        "header:%3Ca%20%22%FF%0A%3E"
    );
    assert!(label(get("/").header("x-b", "a".repeat(60_000))).len() < 200);
}

#[test]
fn an_ipv6_subscriber_is_one_caller() {
    let from = |address| id(get("/").source(address));
    assert_eq!(
        from("[2001:db8:0:1::1]:1"),
        from("[2001:db8:0:1:ffff::2]:2")
    );
    assert_ne!(from("[2001:db8:0:1::1]:1"), from("[2001:db8:0:2::1]:1"));
}

#[test]
fn a_certificate_stands_in_for_an_unverified_address() {
    assert_eq!(
        label(get("/").source("1.1.1.1:0").certificate("spiffe://td/a")),
        "mtls:spiffe://td/a"
    );
    assert_eq!(
        id(get("/").source("1.1.1.1:0")),
        id(get("/").source("2.2.2.2:0"))
    );
}

fn key(sample: Sample) -> u64 {
    sample.under(&policy("{}"), |request| {
        let mut hasher = Secret::default().hasher();
        for name in ["x-a", "x-b"] {
            request.hash_per(&Per::Header(name.into()), &mut hasher);
        }
        hasher.finish()
    })
}

#[test]
fn a_key_that_is_absent_empty_or_in_doubt_shares_one_bucket() {
    let with = |value| get("/").header("x-a", value);
    assert_eq!(key(with("")), key(get("/")));
    assert_eq!(key(with("made-up").header("x-a", "real")), key(get("/")));
    assert_eq!(key(with("real").header("x-a", "real")), key(with("real")));
    assert_ne!(key(with("real")), key(get("/")));
    assert_ne!(
        key(with("ab").header("x-b", "c")),
        key(with("a").header("x-b", "bc"))
    );
}

#[test]
fn the_class_comes_from_a_rule_then_the_named_header_then_the_default() {
    let named = policy(
        "class: {rules: {match: {path: /report}, class: background}, header: x-class, default: degraded}",
    );
    let class = |path, value| {
        get(path)
            .header("x-class", value)
            .under(&named, |request| request.class())
    };
    assert_eq!(class("/report", "critical"), Class::Background);
    assert_eq!(class("/", "CRITICAL"), Class::Critical);
    assert_eq!(class("/", "urgent"), Class::Degraded);
    let unnamed = get("/").header("x-request-class", "critical");
    assert_eq!(
        unnamed.under(&policy("{}"), |request| request.class()),
        Class::Normal
    );
}
