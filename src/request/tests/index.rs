use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::{Value, json};

use super::{Sample, call, get};
use crate::policy::Policy;
use crate::policy::testing::seeded;
use crate::request::index::RuleIndex;
use crate::request::{Attribute, Match, Rules};

/// Through `exempt` a match grants, and through `pools` it restricts.
fn load(section: &str, matches: &[Value]) -> Policy {
    let pool = |(position, condition)| json!({"name": format!("p{position}"), "match": condition});
    let policy = match section {
        "pools" => json!({"pools": matches.iter().enumerate().map(pool).collect::<Value>()}),
        _ => json!({section: matches}),
    };
    Policy::from_plugin_config(policy.to_string().as_bytes()).unwrap()
}

fn positions<T>(rules: &Rules<T>, sample: &Sample, policy: &Policy) -> Vec<usize> {
    sample.under(policy, |request| {
        rules
            .matching(request)
            .map(|(position, _)| position)
            .collect()
    })
}

#[test]
fn one_of_a_thousand_usual_rules_is_found_without_testing_the_others() {
    let sample = get("/api/r700?tenant=r700")
        .header(":authority", "r700")
        .header("x-tenant", "r700")
        .attribute(Attribute::Cluster, "r700")
        .attribute(Attribute::Route, "r700")
        .claims(json!({"org": "r700"}));
    let kinds = [
        r#"{"path": "/api/rN"}"#,
        r#"{"path_prefix": "/api/rN", "method": "GET"}"#,
        r#"{"host": "rN"}"#,
        r#"{"query": {"tenant": "rN"}}"#,
        r#"{"upstream": "rN"}"#,
        r#"{"route": "rN"}"#,
        r#"{"path_prefix": "/api", "header": {"x-tenant": "rN"}}"#,
        r#"{"jwt_claim": {"org": "rN"}}"#,
    ];
    for kind in kinds {
        let numbered = |number: usize| {
            let policy = format!(
                r#"{{"trust_marks": {}}}"#,
                kind.replace('N', &number.to_string())
            );
            Policy::from_plugin_config(policy.as_bytes())
                .unwrap()
                .trust_marks
                .unwrap()
        };
        let index = RuleIndex::new(&(0..1000).map(numbered).collect::<Vec<Match>>());
        let tested = sample.under(&load("exempt", &[]), |request| {
            Vec::from_iter(index.candidates(request))
        });
        assert_eq!(tested, [700], "{kind}");
    }
}

fn conditions() -> impl Strategy<Value = Value> {
    let fields = vec![
        ("path", json!(["/a", "/a/b"])),
        ("path_prefix", json!("/")),
        ("path_prefix", json!(["/a", "/a/b"])),
        ("path_prefix", json!("/B")),
        ("path_regex", json!("/a.*")),
        ("method", json!("GET")),
        ("header", json!({"x-a": ["1", "2"]})),
        ("header", json!({"x-a": "2*"})),
        ("query", json!({"q": ["1", "2"]})),
        ("not", json!({"path_prefix": "/a/b"})),
    ];
    subsequence(fields, 1..3).prop_map(Value::from_iter)
}

fn samples() -> impl Strategy<Value = Sample> {
    let paths = select(
        &[
            "/",
            "/a",
            "/a/b",
            "/a/b/c",
            "/b",
            "/B/a",
            "/a/../b",
            "/ab",
            "/a?q=1",
            "/?Q=2&q=3",
        ][..],
    );
    let values = subsequence(&["1", "2", "22"][..], 0..3);
    (select(&["GET", "PUT"][..]), paths, values).prop_map(|(method, path, values)| {
        values
            .into_iter()
            .fold(call(method, path), |sample, value| {
                sample.header("x-a", value)
            })
    })
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn the_index_finds_what_testing_each_rule_finds(
        section in select(&["pools", "exempt"][..]),
        matches in prop::collection::vec(conditions(), 5..12),
        sample in samples(),
    ) {
        let found = |matches: &[Value]| {
            let policy = load(section, matches);
            [positions(&policy.pools, &sample, &policy), positions(&policy.exempt, &sample, &policy)].concat()
        };
        let each_alone = (0..matches.len()).filter(|&position| !found(&matches[position..=position]).is_empty());
        prop_assert_eq!(found(&matches), each_alone.collect::<Vec<_>>());
    }
}
