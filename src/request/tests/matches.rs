use serde_json::json;

use super::{Sample, call, get};
use crate::request::Attribute;

#[track_caller]
fn tells_apart(condition: &str, matching: Sample, other: Sample) {
    assert!(
        matching.is_limited_by(condition),
        "{condition} should match {matching:?}"
    );
    assert!(
        !other.is_limited_by(condition),
        "{condition} should not match {other:?}"
    );
    assert!(
        !get("/").is_limited_by(condition),
        "{condition} should not match a bare request"
    );
}

#[test]
fn all_fields_must_hold_and_any_value_of_a_list() {
    let condition = "{method: [post, PUT], path: [/a, /b]}";
    tells_apart(condition, call("POST", "/b"), call("POST", "/c"));
    tells_apart(condition, call("PUT", "/a"), call("DELETE", "/a"));
    assert!(get("/").is_limited_by("{}"));
}

#[test]
fn a_host_ignores_case_port_and_final_dot() {
    let host = |authority| get("/").header(":authority", authority);
    tells_apart(
        "{host: Shop.com}",
        host("SHOP.com.:8443"),
        host("shop.com.evil"),
    );
    tells_apart(
        "{host: '*.shop.com'}",
        host("eu.shop.com"),
        host("evilshop.com"),
    );
    tells_apart("{host: '[::1]'}", host("[::1]:80"), host("[::2]"));
    tells_apart("{host: '[::1]'}", host("[::1]"), host("[::1:80]"));
}

#[test]
fn a_header_matches_by_any_of_its_values() {
    let tier = |value| get("/").header("x-tier", value);
    tells_apart(
        "{header: {X-Tier: gold}}",
        tier("tin").header("x-tier", "gold"),
        tier("Gold"),
    );
    tells_apart("{header: {x-tier: 'g*'}}", tier("gold"), tier("tin"));
    tells_apart(
        "{header: {x-tier: '*'}}",
        tier(""),
        get("/").header("x-other", "a"),
    );
    tells_apart("{header: {x-tier: '*/*'}}", tier("*/*"), tier("*/a"));
    tells_apart("{header: {x-tier: [1, true]}}", tier("true"), tier("2"));
}

#[test]
fn routes_and_upstreams_match_by_name() {
    let upstream = |name| get("/").attribute(Attribute::Cluster, name);
    let in_istio = upstream("outbound|80||orders.shop.svc");
    tells_apart(
        "{upstream: '*|orders.shop.svc'}",
        in_istio,
        upstream("orders"),
    );
    tells_apart(
        "{route: api}",
        get("/").attribute(Attribute::Route, "api"),
        upstream("api"),
    );
}

#[test]
fn a_certificate_matches_in_the_field_that_the_name_belongs_in() {
    let with = |name| get("/").certificate(name);
    tells_apart(
        "{mtls: 'spiffe://td/ns/shop/*'}",
        with("spiffe://td/ns/shop/sa/a"),
        with("spiffe://td/ns/shopx"),
    );
    tells_apart(
        "{mtls: '*.shop.com'}",
        with("a.shop.com"),
        with("spiffe://td/a.shop.com"),
    );
    tells_apart("{mtls: CN=till}", with("CN=till"), with("till"));
    tells_apart("{mtls: '*'}", with("CN=till"), with(""));
}

#[test]
fn claims_keep_their_types() {
    let with = |claims| get("/").claims(claims);
    tells_apart(
        "{jwt_claim: {plan: pro}}",
        with(json!({"plan": "pro"})),
        with(json!({"planx": "pro"})),
    );
    tells_apart(
        "{jwt_claim: {aud: b}}",
        with(json!({"aud": ["a", "b"]})),
        with(json!({"aud": ["ab"]})),
    );
    tells_apart(
        "{jwt_claim: {tier: 3}}",
        with(json!({"tier": 3})),
        with(json!({"tier": 3.5})),
    );
    tells_apart(
        "{jwt_claim: {staff: true}}",
        with(json!({"staff": true})),
        with(json!({"staff": false})),
    );
}

#[test]
fn nested_and_dotted_names_are_found() {
    let with = |claims| get("/").claims(claims);
    let roles = with(json!({"realm": {"roles": ["admin"]}}));
    tells_apart(
        "{jwt_claim: {realm.roles: admin}}",
        roles,
        with(json!({"roles": "admin"})),
    );
    let namespaced = with(json!({"https://a.com/plan": "pro"}));
    tells_apart(
        "{jwt_claim: {'https://a.com/plan': pro}}",
        namespaced,
        with(json!({"plan": "pro"})),
    );
    let left_by = |filter: &str| get("/").metadata(json!({filter: {"user": {"tier": "gold"}}}));
    tells_apart(
        "{metadata: {envoy.authz: {user.tier: gold}}}",
        left_by("envoy.authz"),
        left_by("envoy.lua"),
    );
    assert!(!left_by("envoy.authz").is_limited_by("{jwt_claim: {tier: gold}}"));
}

#[test]
fn not_takes_a_list_of_matches_and_none_may_hold() {
    let condition = "{method: POST, not: [{path: /a}, {path: /b, header: {x-a: b}}]}";
    tells_apart(condition, call("POST", "/b"), call("POST", "/a"));
    tells_apart(
        condition,
        call("POST", "/c"),
        call("POST", "/b").header("x-a", "b"),
    );
}
