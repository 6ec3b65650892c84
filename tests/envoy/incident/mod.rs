//! Brownout, kill switches, outside signals, the admin API and the dashboard.

mod admin;
pub mod browser;
mod callouts;
mod culprits;
mod dashboard;
mod degradation;
mod overrule;
mod signals;
mod story;
mod switches;

use std::fmt::Display;

use serde_json::{Value, json};
use spillway_rig::{Call, Envoy, eventually_eq, yaml};

use crate::support::queueing;

pub const OPERATOR: &str = "operator-secret";
pub const OPERATOR_SHA256: &str =
    "ec585b7be286a5088d8687af4ce027f389cd098e2bb0dee876d5521fa4468f59";
const VIEWER: &str = "viewer-secret";
const VIEWER_SHA256: &str = "f6aa3a0aabbb721b4aa7763a987a47688a702b1bcf4850cb4ba5bdab26f9cc4b";

/// A [`queueing`] policy with two slots and both tokens, in which `sections` replace its own.
fn policy(sections: impl Display) -> Value {
    let mut policy = queueing(2);
    policy["admin"] = json!({"tokens": [
        {"name": "oncall", "role": "operator", "sha256": OPERATOR_SHA256},
        {"name": "wall", "role": "viewer", "sha256": VIEWER_SHA256},
    ]});
    for (name, section) in yaml(sections).as_object().unwrap() {
        policy[name] = section.clone();
    }
    policy
}

pub fn admin_call(envoy: &Envoy, method: &str, path: &str, token: &str) -> Call {
    let call = envoy.request(method, &format!("/.spillway/{path}"));
    call.header("authorization", format!("Bearer {token}"))
}

/// An operator's write that must succeed, with its fields in the query. Returns the receipt.
async fn put(envoy: &Envoy, path_and_query: &str) -> Value {
    let reply = admin_call(envoy, "PUT", path_and_query, OPERATOR).await;
    assert_eq!(reply.status, 200, "{}", reply.text());
    reply.json()
}

async fn status(envoy: &Envoy) -> Value {
    admin_call(envoy, "GET", "status", VIEWER).await.json()
}

async fn wait_for_status(envoy: &Envoy, pointer: &str, expected: impl Into<Value>) {
    let read = async || status(envoy).await.pointer(pointer).cloned();
    eventually_eq(pointer, Some(expected.into()), read).await;
}

async fn audit(envoy: &Envoy) -> Vec<Value> {
    let document = admin_call(envoy, "GET", "audit", VIEWER).await.json();
    document["entries"].as_array().unwrap().clone()
}

/// The audit trail, as in `spillway: features/recs live -> killed`.
async fn story(envoy: &Envoy) -> Vec<String> {
    let line = |entry: &Value| {
        let [who, switch, before, after] =
            ["who", "switch", "before", "after"].map(|field| entry[field].as_str().unwrap());
        format!("{who}: {switch} {before} -> {after}")
    };
    audit(envoy).await.iter().map(line).collect()
}

/// Waits until each of the four workers answers the call with this status.
async fn wait_for_all(call: Call, status: u16) {
    let tally = async || call.clone().times(8).tally().await;
    eventually_eq("every worker's answer", vec![(status, 8)], tally).await;
}
