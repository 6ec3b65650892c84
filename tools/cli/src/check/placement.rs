//! Whether the filter will run, be given its policy and be able to hold a request.

use std::sync::LazyLock;

use spillway::policy::{Policy, nearest};

use super::findings::{Findings, shipped};
use super::subject::{Chain, Subject, filter_config, name_of};
use crate::file::Node;

/// What Envoy, Istio and Envoy Gateway each call a plugin's configuration.
const POLICY_FIELDS: [&str; 3] = ["configuration", "pluginConfig", "config"];

/// Parts of the types of Envoy's other Wasm extensions.
const NOT_HTTP: [&str; 4] = [
    "filters.network.wasm",
    "WasmService",
    "access_loggers.wasm",
    "stat_sinks.wasm",
];

pub fn check(subject: &Subject, findings: &mut Findings) {
    if subject.found.within.is_empty() && subject.found.is_absent() {
        let problem = "the file is empty, as after a failed export; to mean the defaults, write:";
        findings.warn(subject.place_of(&[]), problem, "{}");
    }
    stray_policy(subject, findings);
    if let Some(resource) = subject.resource(&["WasmPlugin", "TrafficExtension"]) {
        for spec in ["spec", "spec.wasm"]
            .iter()
            .filter_map(|it| resource.at(it))
        {
            if let Some(kind) = spec.at("type").filter(|_| spec.says("type", "NETWORK")) {
                findings.error(
                    subject.place(kind),
                    "Spillway is an HTTP filter; remove `type: NETWORK`",
                );
            }
        }
    }
    if let Some(plugin) = subject.plugin() {
        settings(subject, plugin, findings);
        extension_point(subject, plugin, findings);
    }
    if let Some(chain) = subject.chain() {
        position(subject, &chain, findings);
    }
}

/// A policy, or a section of one, that a slip of spelling or indentation left beside its place.
fn stray_policy(subject: &Subject, findings: &mut Findings) {
    let Some(holder) = subject.found.within.last() else {
        return;
    };
    let (home, label) = match holder.text_at("kind") {
        Some("WasmPlugin") => ("spec.pluginConfig", "`spec.pluginConfig`"),
        Some("TrafficExtension") => ("spec.wasm.pluginConfig", "`spec.wasm.pluginConfig`"),
        _ if subject.plugin().is_some() => (
            "configuration",
            "`value`, in a `configuration` beside `vm_config`",
        ),
        _ => ("config", "`config`, in an entry of `spec.wasm`"),
    };
    // As far out as the filter's entry or the resource: farther keys belong to something else.
    let outer = subject
        .found
        .within
        .iter()
        .rev()
        .take(if subject.plugin().is_some() { 3 } else { 2 });
    let inner = outer
        .clone()
        .flat_map(|it| ["vm_config", "spec", "spec.wasm"].map(|path| it.at(path)));
    let own = home.split('.').try_fold(holder, Node::get);
    let is_in_place = |node: &Node| {
        own.is_some_and(|it| std::ptr::eq(it, node))
            || subject.found.within.iter().any(|it| it.is(node))
    };
    for (key, value) in outer.chain(inner.flatten()).flat_map(Node::fields) {
        let is_policy = nearest(key, &POLICY_FIELDS).is_some() && !key.starts_with("vm");
        if (is_policy || is_section(key, value)) && !is_in_place(value) {
            let problem =
                format!("the filter will not see {key:?} here; the policy goes under {label}");
            findings.error(subject.place(value), problem);
        }
    }
}

fn is_section(key: &str, value: &Node) -> bool {
    static SCHEMA: LazyLock<serde_json::Value> = LazyLock::new(Policy::json_schema);
    match key {
        "name" => false,
        "mode" => matches!(value.text(), Some("observe" | "enforce")),
        _ => SCHEMA["properties"].get(key).is_some(),
    }
}

fn settings(subject: &Subject, plugin: &Node, findings: &mut Findings) {
    let place = |path| subject.place(plugin.at(path).unwrap_or(plugin));
    const RESUMES: &str = "allow_on_headers_stop_iteration";
    if plugin.says(RESUMES, "true") {
        let problem = format!(
            "remove `{RESUMES}`: with it, a request with a body goes past the queue and the limit"
        );
        findings.error(place(RESUMES), problem);
    }
    if plugin.says("vm_config.runtime", "envoy.wasm.runtime.null") {
        let problem = "the null runtime cannot load a module; use `envoy.wasm.runtime.v8`";
        findings.error(place("vm_config.runtime"), problem);
    }
    const ALLOWED: &str = "capability_restriction_config.allowed_capabilities";
    if plugin.at(ALLOWED).is_some_and(|it| !it.fields().is_empty()) {
        let problem = "the filter stops working if a host call is not among the `allowed_capabilities`, \
                       and a new release can make new calls; remove `capability_restriction_config`";
        findings.warn(place(ALLOWED), problem, "");
    }
    if subject.chain().is_some()
        && plugin
            .at("failure_policy")
            .or(plugin.at("fail_open"))
            .is_none()
    {
        let problem = "after a crash of the filter, its worker would answer 503 until the configuration \
                       changes; add to the plugin:";
        findings.warn(subject.place(plugin), problem, &shipped("failure_policy"));
    }
}

fn extension_point(subject: &Subject, plugin: &Node, findings: &mut Findings) {
    let typed = subject
        .nearest(|it| it.message().is_some())
        .and_then(Node::message);
    if typed.is_some_and(|(kind, _)| NOT_HTTP.iter().any(|it| kind.contains(it))) {
        let problem = "Spillway sees no requests here; it goes in `http_filters`, as an \
                       `envoy.extensions.filters.http.wasm.v3.Wasm`";
        findings.error(subject.place(plugin), problem);
    }
    let is_per_route = subject.found.within.windows(2).any(|pair| {
        pair[0]
            .at("typed_per_filter_config")
            .is_some_and(|it| it.is(&pair[1]))
    });
    if is_per_route {
        let problem = "Envoy gives a Wasm filter no configuration by route; keep one policy, in \
                       `http_filters`, and use `match: {route: NAME}`";
        findings.error(subject.place(plugin), problem);
    }
}

fn position(subject: &Subject, chain: &Chain, findings: &mut Findings) {
    if chain
        .before
        .iter()
        .any(|it| filter_config(it, "router").is_some())
    {
        let problem = "no request gets past the router; put Spillway in front of it";
        findings.error(subject.place(chain.entry), problem);
    }
    if chain.entry.says("disabled", "true") && chain.manager.at("route_config").is_some() {
        let name = name_of(chain.entry).unwrap_or_default();
        let overrides = chain
            .manager
            .all()
            .filter_map(|it| it.at("typed_per_filter_config"));
        if !overrides
            .flat_map(Node::fields)
            .any(|(key, it)| *key == name && !it.says("disabled", "true"))
        {
            findings.error(
                subject.place(chain.entry),
                "the filter is `disabled`, and no route enables it",
            );
        }
    }
    if let Some(cors) = chain
        .after
        .iter()
        .find(|it| filter_config(it, "cors").is_some())
    {
        let problem = "Spillway's replies lack CORS headers, so a browser hides them from the page; \
                       put the CORS filter in front of it";
        findings.warn(subject.place(cors), problem, "");
    }
}
