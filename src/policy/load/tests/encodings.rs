//! The forms in which Envoy hands a policy over.

use serde_json::json;

use super::EVERYTHING;
use crate::policy::Policy;
use crate::policy::testing::document;
use crate::protobuf::encode;

const TYPE_URL: &[u8] = b"type.googleapis.com/spillway.Policy";

fn fingerprint(bytes: impl AsRef<[u8]>) -> u64 {
    Policy::from_plugin_config(bytes.as_ref())
        .unwrap()
        .fingerprint
}

fn refusal(bytes: impl AsRef<[u8]>) -> String {
    Policy::from_plugin_config(bytes.as_ref())
        .map(drop)
        .unwrap_err()
        .to_string()
}

#[test]
fn every_encoding_is_the_same_policy() {
    let policy = document(EVERYTHING);
    let binary = encode::fields(&policy);
    let expected = fingerprint(policy.to_string());
    assert_eq!(fingerprint(format!("\u{feff}\r\n{policy:#}\r\n")), expected);
    assert_eq!(fingerprint(&binary), expected);
    assert_eq!(fingerprint(encode::field(2, &binary)), expected);
    assert_eq!(
        fingerprint([encode::field(1, TYPE_URL), encode::field(2, &binary)].concat()),
        expected
    );
}

#[test]
fn every_form_of_nothing_is_the_empty_policy() {
    let forms = [
        b" \n".to_vec(),
        b"{}".to_vec(),
        b"null".to_vec(),
        encode::field(1, TYPE_URL),
        encode::field(1, b"spillway"),
        encode::field(2, b""),
    ];
    for form in forms {
        assert_eq!(fingerprint(form), fingerprint(""));
    }
}

#[test]
fn the_fingerprint_follows_values_but_not_their_order_or_form() {
    let usual = fingerprint(r#"{"mode": "observe", "queue": {"size": 5}}"#);
    assert_eq!(
        fingerprint(r#"{"queue": {"size": 5.0}, "mode": "observe"}"#),
        usual
    );
    assert_ne!(
        fingerprint(r#"{"mode": "observe", "queue": {"size": 6}}"#),
        usual
    );
}

#[test]
fn a_struct_that_begins_like_json_is_still_a_struct() {
    let policy = json!({"name": "a".repeat(113)});
    let binary = encode::fields(&policy);
    assert!(binary.starts_with(b"\n{"));
    assert_eq!(fingerprint(binary), fingerprint(policy.to_string()));
}

#[test]
fn broken_text_is_never_taken_for_an_empty_policy() {
    assert!(
        refusal("{\"queue\": {},\n \"queue\": {}}").contains("\"queue\" is given twice at line 2")
    );
    assert!(
        refusal("\n{\"queue\": {\"size\": 5,}}").starts_with("bad JSON: trailing comma at line 2")
    );
    assert!(refusal("mode: observe").contains("YAML goes in a Struct"));
    // A newline, a length and that many bytes: the shape of a TypedStruct with only a type URL.
    assert!(refusal(format!("\n{{\"{}", "a".repeat(122))).starts_with("bad JSON"));
}

#[test]
fn a_struct_nested_too_deep_is_refused() {
    let nested = (0..100).fold(json!(1), |inner, _| json!({"a": [inner]}));
    assert_eq!(
        refusal(encode::fields(&nested)),
        "nested more than 32 levels deep"
    );
}
