use serde_json::Value;
use sha2::{Digest, Sha256};

use super::spillway;

#[test]
fn each_token_is_new_and_comes_with_its_hash() {
    let make =
        || serde_json::from_str::<Value>(&spillway(&["token", "--json"], "").printed()).unwrap();
    let (first, second) = (make(), make());
    assert_ne!(first["token"], second["token"]);
    assert_eq!(
        first["sha256"],
        hex::encode(Sha256::digest(first["token"].as_str().unwrap()))
    );
}

#[test]
fn the_printed_lines_are_a_valid_policy_whatever_the_name() {
    let printed = spillway(&["token", "ann: {on call}", "--role", "viewer"], "").printed();
    let (_, lines) = printed.split_once("policy:").unwrap();
    assert!(lines.contains("role: viewer") && !lines.contains("spw_"));
    assert!(spillway(&["check", "-"], lines).printed().contains("ok"));
}
