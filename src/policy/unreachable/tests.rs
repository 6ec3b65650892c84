use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::json;

use crate::policy::testing::{policy, seeded};
use crate::policy::{Policy, Step};
use crate::request::{FixedAttributes, Request};

fn faults(yaml: &str) -> Vec<String> {
    let found = policy(yaml).unreachable_rules(usize::MAX);
    found.iter().map(ToString::to_string).collect()
}

fn pools(first: &str, second: &str) -> String {
    format!("pools: [{{name: a, match: {{{first}}}}}, {{name: b, match: {{{second}}}}}]")
}

#[test]
fn a_rule_behind_a_wider_one_names_both() {
    for (wide, narrow) in [
        ("", "path: /a"),
        ("path_prefix: /", "path_prefix: /checkout"),
        ("path_prefix: /", "method: GET"),
        ("path_prefix: /API/", "path: [/api, /api/x], method: PUT"),
        ("path_prefix: /api", "path_regex: '/api/\\d+'"),
        ("path_regex: '.*'", "host: a.com"),
        ("path_regex: '/api/.*'", "path_prefix: /api/v1"),
        ("path_regex: '/users/\\d+'", "path: /users/7"),
        ("method: [GET, PUT]", "method: put, path: /a"),
        ("host: '*.shop.com'", "host: [a.shop.com, '*.b.shop.com']"),
        ("header: {x-plan: '*'}", "header: {X-Plan: pro}"),
        ("mtls: td/ns/shop/*", "mtls: td/ns/shop/sa/cart"),
        ("source: 10.0.0.0/8", "source: [10.1.0.0/16, 10.0.0.1]"),
        ("query: {format: 'c*'}", "query: {format: csv}"),
        ("class: [normal, critical]", "class: normal"),
        ("not: {method: GET}", "method: POST"),
        ("not: {path_prefix: /a/b}", "not: {path_prefix: /a}"),
    ] {
        let expected = "pools[1]: can never match: its requests all go to pools[0] first; \
                        put the narrower rule above";
        assert_eq!(faults(&pools(wide, narrow)), [expected], "{wide}");
        assert_eq!(faults(&pools(narrow, wide)), [""; 0], "{narrow}");
    }
}

#[test]
fn rules_that_only_overlap_are_left_alone() {
    for (one, other) in [
        ("path_prefix: /api", "path_prefix: /apix"),
        ("path_prefix: /api", "path_regex: '/api/?x'"),
        ("path_prefix: /api", "path_regex: '/api/x|/b'"),
        ("path_regex: '/a|/b.*'", "path_prefix: /a, method: GET"),
        ("path_regex: '/api/.*'", "path_prefix: /api, method: GET"),
        ("not: {header: {a: b}}", "header: {a: c}"),
        ("not: {host: 'a*'}", "host: '*b'"),
        ("route: a", "upstream: a"),
        ("path_regex: '/[a-z]*(/.*)?'", "path_prefix: /, method: GET"),
    ] {
        assert_eq!(faults(&pools(one, other)), [""; 0], "{one}");
        assert_eq!(faults(&pools(other, one)), [""; 0], "{other}");
    }
}

#[test]
fn several_rules_can_cover_one_between_them() {
    let rules = "class: {rules: [{match: {path_prefix: /a}, class: background}, \
                 {match: {path: /b}, class: degraded}, {match: {path: [/a/x, /b]}, class: critical}]}";
    let found = faults(rules).concat();
    assert!(found.starts_with("class.rules[2]: "), "{found}");
    assert!(
        found.contains("class.rules[0] or class.rules[1] first"),
        "{found}"
    );
}

#[test]
fn weights_are_reported_where_they_are_written() {
    let weights = "concurrency: {weights: [{weight: 2}, {match: {host: a}, weight: 3}]}";
    let policy = format!(
        "{weights}\npools: [{{name: a, match: {{host: a}}}}, {{name: b, match: {{host: b}}, {weights}}}]"
    );
    let found = faults(&policy);
    let places = Vec::from_iter(found.iter().filter_map(|it| it.split(':').next()));
    assert_eq!(
        places,
        ["concurrency.weights[1]", "pools[1].concurrency.weights[1]"]
    );
}

#[test]
fn a_redundant_rule_and_one_in_another_spelling_than_a_grant_are_no_faults() {
    for (second, class) in [("/Shop/pay", "critical"), ("/shop/pay", "background")] {
        let rules = json!({"class": {"rules": [
            {"match": {"path_prefix": "/Shop"}, "class": "critical"},
            {"match": {"path": second}, "class": class},
        ]}});
        assert_eq!(faults(&rules.to_string()), [""; 0]);
    }
}

#[test]
fn every_other_way_to_miss_says_why() {
    let limit = |rest: &str| format!("rate_limits: {{name: a, limit: 1, {rest}}}");
    let on = |test: &str| limit(&format!("match: {{{test}}}"));
    for (policy, expected) in [
        (on("path: '/users/{id}'"), "`path_regex: '/users/[^/]+'`"),
        (on("path: '/v1.0/:id/cart'"), "'/v1\\.0/[^/]+/cart'"),
        (on("path_prefix: '/u/<int:id>/'"), "'/u/[^/]+(/.*)?'"),
        (on("not: {path: [/a, '/u/[id]']}"), "\"/u/[id]\" can never"),
        (on("path: '/users/\\d+$'"), "`path_regex: '/users/\\d+'`"),
        (on("path_regex: 'users/\\d+'"), "begin it with `/`"),
        (on("path_regex: '\\.png$'"), "begin it with `/` or `.*`"),
        (on("path_regex: '^/api/'"), "without a final slash"),
        (
            on("path_regex: '/search\\?q=.*'"),
            "use `query: {NAME: VALUE}`",
        ),
        (on("path_regex: '/(a|b)[?].*'"), "without the query"),
        (
            on("path_regex: '/export?format=(csv|pdf)'"),
            "without the query",
        ),
        (on("path: /a, path_prefix: /b"), "exclude each other"),
        (on("path: /a/b, not: {path_prefix: /a}"), "exclude each"),
        (on("path: /healthz"), "are exempt"),
        (
            on("path: /a/b") + "\nexempt: {path_prefix: /a}",
            "are exempt",
        ),
        ("exempt: {path: '/{id}'}".into(), "exempt[0]: \"/{id}\""),
        (
            limit("match: {path: /a}, overrides: {match: {path: /b}, limit: 2}"),
            "rate_limits[0].overrides[0]: can never match: none of",
        ),
        (
            limit("overrides: [{match: {host: '*'}, limit: 2}, {match: {host: a}, limit: 3}]"),
            "go to rate_limits[0].overrides[0] first",
        ),
    ] {
        let found = faults(&policy);
        assert!(
            found.len() == 1 && found[0].contains(expected),
            "{policy}: {found:?}"
        );
    }
}

#[test]
fn real_paths_that_look_odd_are_left_alone() {
    for test in [
        "path: ['/v1/things:batchGet', '/:/timeline', '/odata/$metadata', '/Products(1)']",
        "path: ['/users/%7Bid%7D', '/c++', '/pkg.Service/Method', '/.well-known/x']",
        "path_regex: ['/a(\\?.*)?', '/a[^\\?]*', '/a\\??', '/a|/a\\?b', '/items?/k=v']",
        "path_regex: ['/', '(?i)/a', 'x?/a', '.*\\.png', '/a/?', 'a|/b', '\\/a', '\\.?/a']",
    ] {
        assert_eq!(faults(&pools(test, "method: GET")), [""; 0]);
    }
}

#[test]
fn a_spent_budget_ends_the_search_and_invents_nothing() {
    let rules = policy(&pools("path: [/a, /b], not: {method: GET}", "path: /b"));
    assert!((0..50).all(|budget| rules.unreachable_rules(budget).is_empty()));
    let shadowed = policy(&pools("path_prefix: /", "path: /b"));
    assert_eq!(shadowed.unreachable_rules(1), []);
}

fn any_match() -> impl Strategy<Value = String> {
    let conditions = || {
        let choices = (
            select(&["path: /a", "path: [/a/b, /b]", "path: /"][..]),
            select(
                &[
                    "path_prefix: /",
                    "path_prefix: /a",
                    "path_prefix: [/a/b, /b]",
                ][..],
            ),
            select(
                &[
                    "path_regex: '/a.*'",
                    "path_regex: '/a/.'",
                    "path_regex: '/b(/.*)?'",
                ][..],
            ),
            select(&["method: GET", "method: [GET, PUT]"][..]),
            select(&["host: 'a*'", "host: '*b'", "host: [ab, c]"][..]),
            select(&["header: {x: '*'}", "header: {x: a}", "header: {x: b}"][..]),
        );
        let some = |(a, b, c, d, e, f)| subsequence(vec![a, b, c, d, e, f], 1..=2);
        choices.prop_flat_map(some).prop_map(|it| it.join(", "))
    };
    (conditions(), prop::option::weighted(0.3, conditions())).prop_map(|(own, not)| match not {
        Some(not) => format!("{{{own}, not: {{{not}}}}}"),
        None => format!("{{{own}}}"),
    })
}

/// The pools that take any request out of all that [`any_match`] can tell apart.
fn pools_reached(policy: &Policy) -> Vec<usize> {
    let mut reached = Vec::new();
    let attributes = FixedAttributes::default();
    for path in [
        "/", "/a", "/ab", "/a/b", "/a/c", "/a/cd", "/a/b/c", "/b", "/b/c", "/c",
    ] {
        for method in ["GET", "PUT", "POST"] {
            for host in ["a", "b", "ab", "axb", "c", "d"] {
                for values in [&[][..], &["a"], &["b"], &["c"], &["a", "b"]] {
                    let mut headers =
                        vec![(":path", path), (":method", method), (":authority", host)];
                    headers.extend(values.iter().map(|value| ("x", *value)));
                    let headers =
                        Vec::from_iter(headers.iter().map(|it| (it.0.as_bytes(), it.1.as_bytes())));
                    let request = Request::new(&headers, &attributes, &policy.identity);
                    reached.extend(policy.pools.first(&request).map(|(position, _)| position));
                }
            }
        }
    }
    reached
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn no_request_reaches_a_rule_that_is_reported(matches in prop::collection::vec(any_match(), 5)) {
        let pools = matches.iter().enumerate().map(|(at, it)| format!("{{name: p{at}, match: {it}}}"));
        let policy = policy(&format!("pools: [{}]", Vec::from_iter(pools).join(", ")));
        let reached = pools_reached(&policy);
        for fault in policy.unreachable_rules(usize::MAX) {
            let is_reached = |&at: &usize| fault.path[1] == Step::Item(at);
            prop_assert!(!reached.iter().any(is_reached), "{fault}");
        }
    }
}
