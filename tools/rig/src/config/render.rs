//! Turns a [`Config`] into the files that Envoy reads.

use std::path::Path;
use std::{fs, io};

use serde_json::{Value, json};

use super::{Config, Discovery, yaml};

pub const BOOTSTRAP_FILE: &str = "bootstrap.json";
const DISCOVERY_FILE: &str = "./discovery.json";
pub const FILTER_NAME: &str = "spillway";
pub const DEFAULT_CLUSTER: &str = "service";
const MODULE_FILE: &str = "spillway.wasm";

/// Tests get their metric labels from the same `stats_tags` as users.
const SHIPPED_CONFIG: &str = include_str!("../../../../envoy/envoy.yaml");

impl Config {
    /// Envoy watches for the discovery file to be moved into place, so that comes last.
    pub(crate) fn write_to(&self, folder: &Path) -> io::Result<()> {
        if self.policy.is_some() {
            let module = self.module.as_deref();
            let module = module.unwrap_or_else(|| crate::module::shipped());
            fs::copy(module, folder.join(MODULE_FILE))?;
        }
        for (name, content) in &self.files {
            fs::write(folder.join(name), content)?;
        }
        fs::write(folder.join(BOOTSTRAP_FILE), self.bootstrap().to_string())?;
        let resource = match self.discovery {
            None => return Ok(()),
            Some(Discovery::Lds) => typed("config.listener.v3.Listener", self.listener()),
            Some(Discovery::Ecds) => typed("config.core.v3.TypedExtensionConfig", self.filter()),
        };
        let draft = folder.join("discovery.draft");
        fs::write(&draft, json!({"resources": [resource]}).to_string())?;
        fs::rename(draft, folder.join(DISCOVERY_FILE))
    }

    fn bootstrap(&self) -> Value {
        let mut bootstrap = json!({
            "node": {"id": "rig", "cluster": "rig"},
            "stats_config": yaml(SHIPPED_CONFIG)["stats_config"],
            "static_resources": {"clusters": self.clusters.values().collect::<Vec<_>>()},
        });
        if self.discovery == Some(Discovery::Lds) {
            bootstrap["dynamic_resources"] = json!({"lds_config": discovery_source()});
        } else {
            bootstrap["static_resources"]["listeners"] = json!([self.listener()]);
        }
        for edit in &self.edits {
            edit(&mut bootstrap);
        }
        bootstrap["admin"] = json!({"address": loopback(self.admin_port)});
        bootstrap
    }

    fn listener(&self) -> Value {
        let listener = json!({
            "name": "ingress",
            "address": loopback(self.port),
            // Each new connection goes to the worker that has the fewest.
            "connection_balance_config": {"exact_balance": {}},
            "filter_chains": [{"filters": [{"name": "http", "typed_config": self.manager()}]}],
        });
        patched(listener, &self.listener_patches)
    }

    fn manager(&self) -> Value {
        let router = typed("extensions.filters.http.router.v3.Router", json!({}));
        let mut filters = self.before.clone();
        filters.extend(self.policy.is_some().then(|| self.filter_or_its_source()));
        filters.extend(self.after.clone());
        filters.push(json!({"name": "router", "typed_config": router}));

        let mut routes = self.routes.clone();
        if self.clusters.contains_key(DEFAULT_CLUSTER) {
            routes.push(route("/", DEFAULT_CLUSTER));
        }
        let manager = json!({
            "stat_prefix": "ingress",
            "use_remote_address": true,
            "upgrade_configs": [{"upgrade_type": "websocket"}],
            "http_filters": filters,
            "route_config": {"virtual_hosts": [{"name": "all", "domains": ["*"], "routes": routes}]},
        });
        typed(
            "extensions.filters.network.http_connection_manager.v3.HttpConnectionManager",
            patched(manager, &self.manager_patches),
        )
    }

    fn filter_or_its_source(&self) -> Value {
        let filter = self.filter();
        if self.discovery != Some(Discovery::Ecds) {
            return filter;
        }
        json!({"name": FILTER_NAME, "config_discovery": {
            "config_source": discovery_source(),
            "type_urls": [filter["typed_config"]["@type"]],
        }})
    }

    fn filter(&self) -> Value {
        let mut plugin = json!({
            "name": FILTER_NAME,
            "vm_config": {
                "runtime": "envoy.wasm.runtime.v8",
                "code": {"local": {"filename": MODULE_FILE}},
            },
        });
        if let Some(policy) = self.policy.as_ref().filter(|policy| !policy.is_null()) {
            plugin["configuration"] = json!({
                "@type": "type.googleapis.com/google.protobuf.Struct",
                "value": policy,
            });
        }
        let wasm = json!({"config": patched(plugin, &self.plugin_patches)});
        let wasm = typed("extensions.filters.http.wasm.v3.Wasm", wasm);
        json!({"name": FILTER_NAME, "typed_config": wasm})
    }
}

pub fn cluster(name: &str, ports: &[u16]) -> Value {
    let unlimited = 1_000_000;
    let host = |&port: &u16| json!({"endpoint": {"address": loopback(port)}});
    json!({
        "name": name,
        "connect_timeout": "60s",
        "circuit_breakers": {"thresholds": [{
            "max_connections": unlimited,
            "max_pending_requests": unlimited,
            "max_requests": unlimited,
        }]},
        "load_assignment": {
            "cluster_name": name,
            "endpoints": [{"lb_endpoints": Vec::from_iter(ports.iter().map(host))}],
        },
    })
}

pub fn route(prefix: &str, cluster: &str) -> Value {
    json!({"match": {"prefix": prefix}, "route": {"cluster": cluster, "timeout": "0s"}})
}

fn loopback(port: u16) -> Value {
    json!({"socket_address": {"address": "127.0.0.1", "port_value": port}})
}

fn discovery_source() -> Value {
    json!({"path_config_source": {"path": DISCOVERY_FILE}})
}

fn typed(message: &str, mut fields: Value) -> Value {
    fields["@type"] = format!("type.googleapis.com/envoy.{message}").into();
    fields
}

fn patched(mut value: Value, patches: &[Value]) -> Value {
    for patch in patches {
        merge(&mut value, patch);
    }
    value
}

pub fn merge(value: &mut Value, patch: &Value) {
    let (Value::Object(fields), Value::Object(changes)) = (&mut *value, patch) else {
        *value = patch.clone();
        return;
    };
    for (name, change) in changes {
        if change.is_null() {
            fields.remove(name);
        } else {
            merge(fields.entry(name).or_insert(Value::Null), change);
        }
    }
}
