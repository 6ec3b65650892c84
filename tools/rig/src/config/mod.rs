//! Describes an Envoy: one listener, with the filter in front of the router.
//!
//! Pieces of Envoy's configuration are given as YAML text, or as a `serde_json::Value`. A patch is
//! merged into what the rig would write: maps merge, `null` removes, and anything else replaces.

mod render;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};

use crate::{Envoy, Way, free_port};

pub(crate) use render::{BOOTSTRAP_FILE, FILTER_NAME};

/// Parses YAML or JSON.
pub fn yaml(text: impl Display) -> Value {
    let text = text.to_string();
    serde_json::from_str(&text)
        .or_else(|_| serde_saphyr::from_str(&text))
        .unwrap_or_else(|error| panic!("{error}\nin this YAML:\n{text}"))
}

/// How a running Envoy learns of a new configuration.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Discovery {
    /// The whole listener is replaced, and the old one drains.
    Lds,
    /// Only the filter is replaced, and connections stay.
    Ecds,
}

type Edit = Arc<dyn Fn(&mut Value) + Send + Sync>;

#[derive(Clone)]
pub struct Config {
    /// `None` leaves the filter out.
    policy: Option<Value>,
    module: Option<PathBuf>,
    before: Vec<Value>,
    after: Vec<Value>,
    routes: Vec<Value>,
    clusters: BTreeMap<String, Value>,
    plugin_patches: Vec<Value>,
    manager_patches: Vec<Value>,
    listener_patches: Vec<Value>,
    edits: Vec<Edit>,
    pub(crate) files: Vec<(String, Vec<u8>)>,
    pub(crate) env: Vec<(String, String)>,
    pub(crate) arguments: Vec<String>,
    pub(crate) discovery: Option<Discovery>,
    pub(crate) way: Option<Way>,
    pub(crate) workers: usize,
    pub(crate) port: u16,
    pub(crate) admin_port: u16,
}

impl Config {
    /// Four workers, and the filter with this policy. An empty text gives it no configuration.
    pub fn new(policy: impl Display) -> Self {
        Self::without_filter().policy(policy)
    }

    pub fn without_filter() -> Self {
        Self {
            policy: None,
            module: None,
            before: Vec::new(),
            after: Vec::new(),
            routes: Vec::new(),
            clusters: BTreeMap::new(),
            plugin_patches: Vec::new(),
            manager_patches: Vec::new(),
            listener_patches: Vec::new(),
            edits: Vec::new(),
            files: Vec::new(),
            env: Vec::new(),
            arguments: Vec::new(),
            discovery: None,
            way: None,
            workers: 4,
            port: free_port(),
            admin_port: free_port(),
        }
    }

    pub fn policy(mut self, policy: impl Display) -> Self {
        self.policy = Some(yaml(policy));
        self
    }

    /// Loads this module in place of the shipped one.
    pub fn module(mut self, path: impl AsRef<Path>) -> Self {
        self.module = Some(path.as_ref().into());
        self
    }

    pub fn workers(mut self, workers: usize) -> Self {
        self.workers = workers;
        self
    }

    /// Adds the cluster `service`, which gets every request that no other route takes.
    pub fn upstream(self, port: u16) -> Self {
        self.cluster(render::DEFAULT_CLUSTER, port)
    }

    /// Adds an HTTP/1.1 cluster on a loopback port, with no circuit breaker in the way.
    pub fn cluster(self, name: &str, port: u16) -> Self {
        self.cluster_of(name, &[port])
    }

    /// The same with several hosts, which take turns.
    pub fn cluster_of(mut self, name: &str, ports: &[u16]) -> Self {
        self.clusters
            .insert(name.into(), render::cluster(name, ports));
        self
    }

    /// Makes Envoy speak HTTP/2 to a cluster, as gRPC needs.
    pub fn http2_to(self, cluster: &str) -> Self {
        let options = "envoy.extensions.upstreams.http.v3.HttpProtocolOptions";
        let patch = json!({"typed_extension_protocol_options": {options: {
            "@type": format!("type.googleapis.com/{options}"),
            "explicit_http_config": {"http2_protocol_options": {}},
        }}});
        self.patch_cluster(cluster, patch)
    }

    /// Adds a whole Envoy route. Routes are tried in the order given.
    pub fn route(mut self, route: impl Display) -> Self {
        self.routes.push(yaml(route));
        self
    }

    /// Routes a path prefix to a cluster, with no timeout.
    pub fn route_to(self, prefix: &str, cluster: &str) -> Self {
        self.route(render::route(prefix, cluster))
    }

    /// Adds an HTTP filter in front of Spillway.
    pub fn before(mut self, filter: impl Display) -> Self {
        self.before.push(yaml(filter));
        self
    }

    /// Adds an HTTP filter between Spillway and the router.
    pub fn after(mut self, filter: impl Display) -> Self {
        self.after.push(yaml(filter));
        self
    }

    /// Patches the Wasm `PluginConfig`: `name`, `failure_policy`, `vm_config`, `configuration`.
    pub fn patch_plugin(mut self, patch: impl Display) -> Self {
        self.plugin_patches.push(yaml(patch));
        self
    }

    /// Patches the HTTP connection manager.
    pub fn patch_manager(mut self, patch: impl Display) -> Self {
        self.manager_patches.push(yaml(patch));
        self
    }

    pub fn patch_listener(mut self, patch: impl Display) -> Self {
        self.listener_patches.push(yaml(patch));
        self
    }

    pub fn patch_cluster(mut self, name: &str, patch: impl Display) -> Self {
        let cluster = self.clusters.get_mut(name).expect("a cluster of that name");
        render::merge(cluster, &yaml(patch));
        self
    }

    /// Changes the finished bootstrap in any way. Unless the config is `reloadable` by LDS, the
    /// listener is at `["static_resources"]["listeners"][0]`.
    pub fn edit(mut self, edit: impl Fn(&mut Value) + Send + Sync + 'static) -> Self {
        self.edits.push(Arc::new(edit));
        self
    }

    /// Puts a file in Envoy's working folder, where the configuration finds it by its bare name.
    pub fn file(mut self, name: &str, content: impl Into<Vec<u8>>) -> Self {
        self.files.push((name.into(), content.into()));
        self
    }

    /// Sets a variable of Envoy's process.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Adds to Envoy's command line.
    pub fn arguments(mut self, arguments: &[&str]) -> Self {
        self.arguments.extend(arguments.iter().map(|&a| a.into()));
        self
    }

    /// Allows [`Envoy::reload`].
    pub fn reloadable(mut self, discovery: Discovery) -> Self {
        self.discovery = Some(discovery);
        self
    }

    /// Overrides `SPILLWAY_ENVOY`. Benchmarks use [`Way::Binary`], to have Envoy's pid.
    pub fn way(mut self, way: Way) -> Self {
        self.way = Some(way);
        self
    }

    /// Where the listener will be.
    pub fn port(&self) -> u16 {
        self.port
    }

    pub async fn start(self) -> Envoy {
        let started = self.try_start().await;
        started.unwrap_or_else(|error| panic!("{error:#}"))
    }

    /// If Envoy refuses the configuration, the error holds its log.
    pub async fn try_start(self) -> anyhow::Result<Envoy> {
        Envoy::start(self).await
    }
}
