//! Finds the Wasm plugins in a document of Envoy, Istio or Envoy Gateway.

use serde_saphyr::MergeKeyPolicy;

use super::node::Node;

/// A document with one of these at its top is not a bare policy.
const FOREIGN_KEYS: [&str; 9] = [
    "apiVersion",
    "kind",
    "@type",
    "node",
    "static_resources",
    "dynamic_resources",
    "resources",
    "configs",
    "filter_chains",
];

/// A policy, or another plugin's configuration.
pub struct Found {
    pub line: u64,
    /// The plugin's or the resource's.
    pub name: Option<String>,
    pub mentions_spillway: bool,
    pub config: Config,
}

impl Found {
    pub fn is_absent(&self) -> bool {
        matches!(self.config, Config::Absent)
    }
}

pub enum Config {
    Absent,
    Plain(Node),
    /// Envoy's `configuration`, a `google.protobuf.Any`.
    Any(Node),
}

pub fn plugins(document: &Node) -> Vec<Found> {
    let mut found = Vec::new();
    search(document, &mut found);
    if found.is_empty() && !FOREIGN_KEYS.iter().any(|key| document.get(key).is_some()) {
        let config = Config::Plain(document.clone());
        found.push(Found {
            line: document.line,
            name: None,
            mentions_spillway: true,
            config,
        });
    }
    found
}

pub fn is_kubernetes(document: &Node) -> bool {
    document.get("apiVersion").is_some()
}

fn search(node: &Node, found: &mut Vec<Found>) {
    let spec = node.get("spec");
    let wasm = spec.and_then(|spec| spec.get("wasm"));
    let plain = |config: Option<&Node>| config.cloned().map_or(Config::Absent, Config::Plain);
    match node.get("kind").and_then(Node::text) {
        Some("WasmPlugin") => {
            found.push(plugin(
                node,
                plain(spec.and_then(|spec| spec.get("pluginConfig"))),
            ));
        }
        Some("TrafficExtension") => {
            found.extend(wasm.map(|wasm| plugin(node, plain(wasm.get("pluginConfig")))));
        }
        Some("EnvoyExtensionPolicy") => {
            let modules = wasm.map(Node::items).unwrap_or_default();
            found.extend(
                modules
                    .iter()
                    .map(|module| plugin(module, plain(module.get("config")))),
            );
        }
        _ if node.get("vm_config").is_some() => {
            found.push(plugin(
                node,
                node.get("configuration")
                    .cloned()
                    .map_or(Config::Absent, Config::Any),
            ));
        }
        // A whole Envoy file as text, as in a ConfigMap.
        _ if node.text().is_some_and(|text| text.contains("vm_config")) => {
            let documents = node
                .embedded(MergeKeyPolicy::AsOrdinary)
                .unwrap_or_default();
            documents
                .iter()
                .for_each(|document| search(document, found));
        }
        _ => node.children().for_each(|child| search(child, found)),
    }
}

fn plugin(holder: &Node, config: Config) -> Found {
    let name = holder
        .get("metadata")
        .unwrap_or(holder)
        .get("name")
        .and_then(Node::text);
    Found {
        line: match &config {
            Config::Absent => holder.line,
            Config::Plain(node) | Config::Any(node) => node.line,
        },
        name: name.map(str::to_owned),
        mentions_spillway: mentions_spillway(holder),
        config,
    }
}

fn mentions_spillway(node: &Node) -> bool {
    node.text()
        .is_some_and(|text| text.to_ascii_lowercase().contains("spillway"))
        || node.children().any(mentions_spillway)
}
