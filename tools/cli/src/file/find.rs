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
    /// From the document down to the plugin. Empty for a bare policy.
    pub within: Vec<Node>,
}

impl Found {
    pub fn bare(line: u64, config: Config) -> Self {
        Self {
            line,
            name: None,
            mentions_spillway: true,
            config,
            within: Vec::new(),
        }
    }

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
    search(document, &mut Vec::new(), &mut found);
    if found.is_empty() && !FOREIGN_KEYS.iter().any(|key| document.get(key).is_some()) {
        let config = Config::Plain(document.clone());
        found.push(Found::bare(document.line, config));
    }
    found
}

pub fn is_kubernetes(document: &Node) -> bool {
    document.get("apiVersion").is_some()
}

fn search(node: &Node, above: &mut Vec<Node>, found: &mut Vec<Found>) {
    if node
        .text()
        .is_some_and(|text| text.contains("vm_config") || text.contains("vmConfig"))
    {
        // A whole Envoy file as text, as in a ConfigMap.
        let documents = node
            .embedded(MergeKeyPolicy::AsOrdinary)
            .unwrap_or_default();
        // Mere text reads as itself, and would be searched for ever.
        for document in documents.iter().filter(|it| it.text().is_none()) {
            search(document, &mut Vec::new(), found);
        }
    }
    if node.children().next().is_none() {
        return;
    }
    above.push(node.clone());
    let plain = |config: Option<&Node>| config.cloned().map_or(Config::Absent, Config::Plain);
    match node.text_at("kind") {
        Some("WasmPlugin") => found.push(plugin(node, above, plain(node.at("spec.pluginConfig")))),
        Some("TrafficExtension") if node.at("spec.wasm").is_some() => {
            found.push(plugin(
                node,
                above,
                plain(node.at("spec.wasm.pluginConfig")),
            ));
        }
        Some("EnvoyExtensionPolicy") => {
            for module in node.list_at("spec.wasm") {
                let within = [above, std::slice::from_ref(module)].concat();
                found.push(plugin(module, &within, plain(module.at("config"))));
            }
        }
        _ if node.get("vm_config").is_some() => {
            let config = node.at("configuration").cloned();
            found.push(plugin(
                node,
                above,
                config.map_or(Config::Absent, Config::Any),
            ));
        }
        _ => node
            .children()
            .for_each(|child| search(child, above, found)),
    }
    above.pop();
}

fn plugin(holder: &Node, within: &[Node], config: Config) -> Found {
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
        within: within.to_vec(),
    }
}

fn mentions_spillway(node: &Node) -> bool {
    node.text()
        .is_some_and(|text| text.to_ascii_lowercase().contains("spillway"))
        || node.children().any(mentions_spillway)
}
