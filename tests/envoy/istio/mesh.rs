//! Envoy set up the way Istio sets it up, as far as the filter can tell.

use std::fs;

use serde_json::{Value, json};
use spillway_rig::{Config, checkout, self_signed, yaml};

/// The workloads that call.
pub const WORKLOADS: [&str; 2] = ["cart", "search"];

/// The built-in tags that can match anywhere in a name, and so in a label's value.
const UNANCHORED_TAGS: [(&str, &str); 8] = [
    ("response_code", r"_rq(_(\d{3}))$"),
    ("cache", r"(cache\.(.+?)\.)"),
    ("component", r"(component\.(.+?)\.)"),
    ("tag", r"(tag\.(.+?);\.)"),
    ("wasm_filter", r"(wasm_filter\.(.+?)\.)"),
    ("authz_enforce_result", r"rbac(\.(allowed|denied))"),
    ("authz_dry_run_action", r"(\.istio_dry_run_(allow|deny)_)"),
    ("authz_dry_run_result", r"(\.shadow_(allowed|denied))"),
];

/// Istio keeps only some stats. The rig needs the last of these to follow a reload.
const KEPT_STATS: [&str; 4] = [
    "wasm",
    "server",
    "listener_manager",
    "extension_config_discovery",
];

pub fn shipped(path: &str) -> Value {
    yaml(fs::read_to_string(checkout("envoy").join(path)).unwrap())
}

pub fn certificate(workload: &str) -> String {
    let identity = format!("URI:spiffe://cluster.local/ns/shop/sa/{workload}");
    self_signed(workload, &identity)
}

/// The names in the shipped annotation.
pub fn extra_stat_tags() -> Vec<String> {
    let patch = shipped("istio/patches/metric-labels.yaml");
    let tags =
        &patch["spec"]["template"]["metadata"]["annotations"]["sidecar.istio.io/extraStatTags"];
    let of_gateways = shipped("istio/patches/gateway-metric-labels.yaml");
    let annotations = &of_gateways["spec"]["infrastructure"]["annotations"];
    assert_eq!(tags, &annotations["sidecar.istio.io/extraStatTags"]);
    tags.as_str()
        .unwrap()
        .split(',')
        .map(String::from)
        .collect()
}

/// Istio's node metadata and stats settings, with the shipped annotation.
pub fn with_bootstrap(config: Config) -> Config {
    let tag = |name: &str, regex: &str| json!({"tag_name": name, "regex": regex});
    let extra = extra_stat_tags().into_iter();
    let extra = extra.map(|name| tag(&name, &format!(r"({name}=\.=(.*?);\.;)")));
    let built_in = UNANCHORED_TAGS.map(|(name, regex)| tag(name, regex));
    let stats = json!({
        "use_all_default_tags": false,
        "stats_tags": extra.chain(built_in).collect::<Vec<_>>(),
        "stats_matcher": {"inclusion_list": {"patterns": KEPT_STATS.map(|prefix| json!({"prefix": prefix}))}},
    });
    config.edit(move |bootstrap| {
        bootstrap["node"]["metadata"] = json!({"ISTIO_VERSION": "1.30.0"});
        bootstrap["stats_config"] = stats.clone();
    })
}

/// A WasmPlugin or a TrafficExtension.
#[derive(Clone)]
pub struct Manifest(Value);

impl Manifest {
    pub fn shipped(name: &str) -> Self {
        Self(shipped(&format!("istio/{name}")))
    }

    pub fn enforcing(mut self) -> Self {
        self.policy()["mode"] = "enforce".into();
        self
    }

    pub fn policy(&mut self) -> &mut Value {
        &mut self.wasm()["pluginConfig"]
    }

    /// The `PluginConfig` that Istio makes of it, less the code. Istio never sets a `vm_id`.
    pub fn plugin(&mut self) -> Value {
        let namespace = self.0["metadata"]["namespace"]
            .as_str()
            .unwrap_or("default");
        let name = format!(
            "{namespace}.{}",
            self.0["metadata"]["name"].as_str().unwrap()
        );
        json!({
            "name": name,
            "failure_policy": self.wasm()["failStrategy"],
            "configuration": json_text(&with_doubles(self.policy())),
        })
    }

    fn wasm(&mut self) -> &mut Value {
        let is_extension = self.0["kind"] == "TrafficExtension";
        let path = if is_extension { "/spec/wasm" } else { "/spec" };
        self.0.pointer_mut(path).unwrap()
    }
}

/// An HTTP filter that runs this `PluginConfig` in the same VM as the rig's own.
pub fn second_filter(mut plugin: Value) -> Value {
    plugin["vm_config"] = json!({
        "runtime": "envoy.wasm.runtime.v8",
        "code": {"local": {"filename": "spillway.wasm"}},
    });
    json!({"name": "second", "typed_config": {
        "@type": "type.googleapis.com/envoy.extensions.filters.http.wasm.v3.Wasm",
        "config": plugin,
    }})
}

/// A plugin configuration that reaches the filter as JSON.
pub fn json_text(policy: &Value) -> Value {
    json!({"@type": "type.googleapis.com/google.protobuf.StringValue", "value": policy.to_string()})
}

/// A policy passes through a protobuf Struct, which has no other kind of number.
fn with_doubles(value: &Value) -> Value {
    match value {
        Value::Number(number) => number.as_f64().into(),
        Value::Array(items) => items.iter().map(with_doubles).collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(name, field)| (name, with_doubles(field)))
            .collect(),
        other => other.clone(),
    }
}
