use serde_json::{Value, json};

use super::spillway;

pub fn schema() -> Value {
    serde_json::from_str(&spillway(&["schema"], "").printed()).unwrap()
}

#[test]
fn the_schema_states_what_check_enforces() {
    let schema = schema();
    let rule = &schema["definitions"]["RateLimit"];
    assert_eq!(rule["required"], json!(["name", "limit"]));
    assert_eq!(rule["additionalProperties"], false);
    assert_eq!(rule["properties"]["limit"]["minimum"], 1);
    let complaint = spillway(&["check", "-"], "zzz: 1").complaint();
    let mut allowed: Vec<_> = complaint
        .trim()
        .split_once("allowed: ")
        .unwrap()
        .1
        .split(", ")
        .collect();
    allowed.sort_unstable();
    assert_eq!(
        Vec::from_iter(schema["properties"].as_object().unwrap().keys()),
        allowed
    );
}
