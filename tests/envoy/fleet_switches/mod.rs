//! One set of switches for several Envoys, in a real etcd.

mod dashboard;
mod flips;
mod istio;
mod login;
mod outages;
mod pools;
mod stored;
mod tls;

use serde_json::{Value, json};
use spillway_rig::{Call, Config, Envoy, Reply, Service, eventually_eq};

use crate::incident::{OPERATOR, OPERATOR_SHA256, admin_call};

const PREFIX: &str = "/spillway/shop";
const FEATURES: [&str; 6] = ["recs", "reviews", "search", "chat", "ads", "banner"];

fn policy() -> Value {
    let feature = |name| json!({"name": name, "match": {"path": format!("/{name}")}});
    json!({
        "name": "shop",
        "class": {"header": "x-class"},
        "features": FEATURES.map(feature),
        "admin": {"tokens": [{"name": "oncall", "role": "operator", "sha256": OPERATOR_SHA256}]},
        "fleet": {"etcd": {"cluster": "etcd"}},
    })
}

fn config(name: &str, service: &Service, etcd_port: u16) -> Config {
    Config::new(policy())
        .workers(2)
        .upstream(service.port())
        .cluster("etcd", etcd_port)
        .arguments(&["--service-node", name])
}

/// Envoys `a`, `b` and `c`, each with its own port for etcd, once all are in step with it.
async fn three(service: &Service, etcd_ports: [u16; 3]) -> [Envoy; 3] {
    let start = |name, port| config(name, service, port).start();
    let [a, b, c] = etcd_ports;
    let envoys: [Envoy; 3] = tokio::join!(start("a", a), start("b", b), start("c", c)).into();
    wait_for_health(&envoys, 1).await;
    envoys
}

async fn wait_for_health(envoys: &[Envoy], up: u64) {
    for envoy in envoys {
        let labels = [("service", "etcd")];
        envoy.wait_for_stat("spillway_fleet_up", &labels, up).await;
    }
}

fn admin(envoy: &Envoy, method: &str, path: &str) -> Call {
    admin_call(envoy, method, path, OPERATOR)
}

fn write(envoy: &Envoy, feature: &str, state: &str) -> Call {
    let path = format!("features/{feature}?state={state}&reason=drill");
    admin(envoy, "PUT", &path)
}

/// Repeats a write until it is stored, as an operator would if a busy machine made it time out.
async fn insist(call: Call) -> Reply {
    let mut last = None;
    eventually_eq("a write to be stored", 200, async || {
        last.insert(call.clone().await).status
    })
    .await;
    last.expect("a reply")
}

/// `status` or `audit`, as read from etcd.
async fn read(envoy: &Envoy, document: &str) -> Value {
    let mut last = Value::Null;
    eventually_eq("a read from etcd", Value::Null, async || {
        last = admin(envoy, "GET", document).await.json();
        last.get("etcd").unwrap_or(&last)["problem"].clone()
    })
    .await;
    last
}

/// Waits until calls to a feature get this status, from both workers of every Envoy.
async fn wait_for_status(envoys: &[Envoy], feature: &str, status: u16) {
    for envoy in envoys {
        eventually_eq(feature, vec![(status, 4)], async || {
            envoy.get(&format!("/{feature}")).times(4).tally().await
        })
        .await;
    }
}
