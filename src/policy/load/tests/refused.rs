//! What bad policies are told.

use serde_json::{Value, json};

use crate::policy::Policy;
use crate::policy::limits::*;
use crate::policy::testing::try_policy;

#[test]
fn each_fault_is_named_with_its_path_and_cause() {
    for case in include_str!("refused.txt").split("\n\n").skip(1) {
        let (yaml, expected) = case.trim().split_once('\n').unwrap();
        let message = try_policy(yaml).map(drop).expect_err(yaml).to_string();
        assert!(message.starts_with(expected), "{yaml}\n{message}");
    }
}

fn refusal(policy: Value) -> String {
    let loaded = Policy::from_plugin_config(policy.to_string().as_bytes());
    loaded.map(drop).unwrap_err().to_string()
}

#[test]
fn each_limit_is_stated_when_it_is_passed() {
    let nested = (0..MAX_DEPTH).fold(json!({"path": "/a"}), |inner, _| json!({"not": inner}));
    let cases = [
        (
            json!({"name": "a".repeat(MAX_POLICY_BYTES)}),
            MAX_POLICY_BYTES,
        ),
        (
            json!({"name": "a".repeat(MAX_NAME_BYTES + 1)}),
            MAX_NAME_BYTES,
        ),
        (json!({"exempt": nested}), MAX_DEPTH),
        (
            json!({"exempt": vec![json!({"path": "/a"}); MAX_ITEMS + 1]}),
            MAX_ITEMS,
        ),
        (
            json!({"exempt": {"path_regex": "a".repeat(MAX_REGEX_BYTES + 1)}}),
            MAX_REGEX_BYTES,
        ),
        (
            json!({"exempt": {"path_regex": vec!["a"; MAX_REGEXES + 1]}}),
            MAX_REGEXES,
        ),
        (
            json!({"responses": {"shed": {"body": "a".repeat(MAX_TEXT_BYTES + 1)}}}),
            MAX_TEXT_BYTES,
        ),
    ];
    for (policy, limit) in cases {
        let message = refusal(policy);
        assert!(message.contains(&format!(" {limit}")), "{message}");
    }
}

#[test]
fn a_message_stays_one_short_line() {
    let message = refusal(json!({"queue": {"a\n".repeat(50_000): 1}}));
    assert!(message.len() < 500 && !message.contains('\n'), "{message}");
}
