//! What `check` says of the file around a policy. Each case is the shipped config with one change.

use serde_json::{Value, json};
use spillway_rig::yaml;

use super::{Run, spillway};

const SHIPPED: &str = include_str!("../../src/envoy.yaml");
const MANAGER: &str = "/static_resources/listeners/0/filter_chains/0/filters/0/typed_config";

/// An Envoy file, in which `manager`, `filter`, `plugin`, `policy`, `route` and `cluster` can begin a path.
#[derive(Clone)]
struct File(Value);

impl File {
    fn shipped() -> Self {
        Self(yaml(SHIPPED))
    }

    fn at(&mut self, path: &str) -> &mut Value {
        let (part, rest) = path.split_once('/').unwrap_or((path, ""));
        let start = match part {
            "manager" => MANAGER.to_owned(),
            "filter" => format!("{MANAGER}/http_filters/0"),
            "plugin" => format!("{MANAGER}/http_filters/0/typed_config/config"),
            "policy" => format!("{MANAGER}/http_filters/0/typed_config/config/configuration/value"),
            "route" => format!("{MANAGER}/route_config/virtual_hosts/0/routes/0"),
            "cluster" => "/static_resources/clusters/0".to_owned(),
            _ => String::new(),
        };
        let rest = if start.is_empty() { path } else { rest };
        let steps = rest.split('/').filter(|it| !it.is_empty());
        steps.fold(
            self.0.pointer_mut(&start).unwrap(),
            |node, step| match step.parse::<usize>() {
                Ok(position) => &mut node[position],
                Err(_) => &mut node[step],
            },
        )
    }

    fn set(mut self, path: &str, value: &str) -> Self {
        *self.at(path) = yaml(value);
        self
    }

    fn remove(self, path: &str) -> Self {
        self.set(path, "null")
    }

    fn insert(mut self, path: &str, position: usize, item: Value) -> Self {
        self.at(path).as_array_mut().unwrap().insert(position, item);
        self
    }

    fn with_second_filter(self, mut other: Self) -> Self {
        self.insert("manager/http_filters", 1, other.at("filter").take())
    }

    fn with_second_listener(self, mut other: Self) -> Self {
        let listener = other.at("static_resources/listeners/0").take();
        self.insert("static_resources/listeners", 1, listener)
    }

    fn check(&self, flags: &[&str]) -> Run {
        spillway(&[&["check", "-"], flags].concat(), format!("{:#}", self.0))
    }

    #[track_caller]
    fn passes(&self) {
        self.check(&["--strict"]).printed();
    }

    #[track_caller]
    fn fails(&self, expected: &str) {
        let complaint = self.check(&[]).complaint();
        let is_expected = |line: &str| line.contains(expected) && !line.contains("warning");
        assert!(complaint.lines().any(is_expected), "{complaint}");
    }

    /// Returns the lines that the one warning offers.
    #[track_caller]
    fn warns(&self, expected: &str) -> Value {
        let run = self.check(&[]);
        assert!(run.code == 0 && run.out.contains(": ok: "), "{run:?}");
        assert_eq!(run.errors.matches(": warning: ").count(), 1, "{run:?}");
        assert!(run.errors.contains(expected), "{run:?}");
        assert!(
            self.check(&["--strict"])
                .complaint()
                .starts_with(&run.errors)
        );
        yaml(run.errors.split_once('\n').unwrap().1.to_owned() + "\n    _: _")
    }
}

fn envoy_filter(name: &str, mut fields: Value) -> Value {
    fields["@type"] = format!("type.googleapis.com/envoy.extensions.filters.http.{name}").into();
    json!({"name": "other", "typed_config": fields})
}

#[test]
fn a_missing_setting_is_a_warning_whose_lines_cure_it() {
    for (part, fields) in [
        ("manager", &["use_remote_address"][..]),
        ("manager", &["http2_protocol_options"]),
        ("plugin", &["failure_policy"]),
        ("cluster", &["circuit_breakers"]),
        ("cluster", &["lb_policy", "outlier_detection"]),
        ("", &["stats_config"]),
    ] {
        let remove = |file: File, field| file.remove(&format!("{part}/{field}"));
        let mut file = fields.iter().fold(File::shipped(), remove);
        let lines = file.warns(fields[0]);
        for field in fields {
            file.at(part)[field] = lines[field].clone();
        }
        assert_eq!(file.0, File::shipped().0);
    }
    File::shipped().passes();
}

#[test]
fn a_setting_that_is_there_but_falls_short_is_a_warning() {
    let file = File::shipped;
    let blind = || file().remove("cluster/outlier_detection");
    file()
        .set("manager/use_remote_address", "false")
        .warns("X-Forwarded-For");
    file()
        .set("manager/xff_num_trusted_hops", "1")
        .warns("trusted_hops: envoy");
    let window = "manager/http2_protocol_options/initial_connection_window_size";
    file()
        .set(window, "1048576")
        .warns("initial_connection_window_size: 4194304");
    file()
        .remove("cluster/circuit_breakers/thresholds/0/max_requests")
        .warns("of 1024");
    file()
        .set("cluster/circuit_breakers/thresholds/0/priority", "HIGH")
        .warns("of 1024");
    file()
        .set("route/route/priority", "HIGH")
        .warns("{priority: HIGH, ");
    blind()
        .set("cluster/lb_policy", "round_robin")
        .warns("LEAST_REQUEST");
    let weighted = "{weighted_clusters: {clusters: [{name: service, weight: 1}]}}";
    blind()
        .remove("cluster/lb_policy")
        .set("route/route", weighted)
        .warns("\"service\"");
    let lines = file()
        .remove("stats_config/stats_tags/1/regex")
        .warns("labels");
    assert_eq!(
        lines["stats_config"]["stats_tags"],
        json!([file().at("stats_config/stats_tags/1")])
    );
    let skipping = file().set("manager/skip_xff_append", "true");
    skipping.passes();
    skipping
        .set("policy/address", "{trusted_hops: 2}")
        .warns("xff_num_trusted_hops: 2");
}

#[test]
fn other_ways_to_the_same_end_are_left_alone() {
    let file = File::shipped;
    file().remove("cluster/outlier_detection").passes();
    file().remove("cluster/lb_policy").passes();
    file()
        .remove("manager/http2_protocol_options")
        .set("manager/codec_type", "http1")
        .passes();
    file()
        .remove("manager/use_remote_address")
        .set("policy/address", "{trusted_hops: 1}")
        .passes();
    file().set("manager/use_remote_address", "'true'").passes();
    file()
        .set("plugin/allow_on_headers_stop_iteration", "false")
        .passes();
    let alone = "{maxConnections: '9999', maxPendingRequests: 9999, maxRequests: 1e4}";
    file()
        .set("cluster/circuit_breakers/thresholds", alone)
        .passes();
    file()
        .insert("static_resources/clusters", 1, json!({"name": "tracing"}))
        .passes();
}

#[test]
fn what_keeps_the_filter_from_working_is_an_error() {
    let file = File::shipped;
    file()
        .set("plugin/allow_on_headers_stop_iteration", "true")
        .fails("goes past the queue");
    file()
        .set("plugin/allowOnHeadersStopIteration", "'true'")
        .fails("goes past the queue");
    file()
        .set("plugin/vm_config/runtime", "envoy.wasm.runtime.null")
        .fails("null runtime");
    let network = "type.googleapis.com/envoy.extensions.filters.network.wasm.v3.Wasm";
    file()
        .set("filter/typed_config/@type", network)
        .fails("sees no requests");
    let router = envoy_filter("router.v3.Router", json!({}));
    file()
        .insert("manager/http_filters", 0, router)
        .fails("past the router");
    let own = file().at("filter/typed_config").to_string();
    file()
        .set("route/typed_per_filter_config/spillway", &own)
        .fails("by route");
    let disabled = file().set("filter/disabled", "true");
    disabled.fails("no route enables it");
    disabled
        .set("route/typed_per_filter_config/spillway", "{config: {}}")
        .passes();
}

#[test]
fn filters_in_the_wrong_order_are_a_warning() {
    let filters = "manager/http_filters";
    let cors = envoy_filter("cors.v3.Cors", json!({}));
    File::shipped().insert(filters, 0, cors.clone()).passes();
    File::shipped().insert(filters, 1, cors).warns("CORS");

    let by_claim = || File::shipped().set("policy/caller", "{jwt_claim: sub}");
    let jwt = |provider| {
        envoy_filter(
            "jwt_authn.v3.JwtAuthentication",
            json!({"providers": {"a": provider}}),
        )
    };
    let passing_on = jwt(json!({"payload_in_metadata": "claims"}));
    by_claim().insert(filters, 0, passing_on.clone()).passes();
    by_claim()
        .insert(filters, 1, passing_on)
        .warns("no `jwt_authn` filter comes first");
    by_claim()
        .insert(filters, 0, jwt(json!({})))
        .warns("passes none on");
}

#[test]
fn a_policy_that_the_filter_will_not_see_is_an_error() {
    let policy = File::shipped().at("plugin/configuration").to_string();
    for place in [
        "plugin/vm_config/configuration",
        "filter/typed_config/configuration",
        "plugin/configuraton",
    ] {
        let file = File::shipped()
            .remove("plugin/configuration")
            .set(place, &policy);
        file.fails("the filter will not see \"configura");
    }
    File::shipped()
        .set("plugin/rate_limits", "[]")
        .fails("will not see \"rate_limits\"");
    for (resource, expected) in [
        (
            "kind: WasmPlugin\nspec: {pluginConfg: {}}",
            "under `spec.pluginConfig`",
        ),
        ("kind: WasmPlugin\nspec: {config: {}}", "\"config\""),
        ("kind: WasmPlugin\nspec: {}\npluginConfig: {}", "-:3: "),
        (
            "kind: WasmPlugin\nspec:\n  pluginConfig:\n  mode: observe",
            "-:4: ",
        ),
        ("kind: WasmPlugin\nspec: {type: NETWORK}", "HTTP filter"),
        (
            "kind: TrafficExtension\nspec: {wasm: {url: a}, pluginConfig: {}}",
            "`spec.wasm.pluginConfig`",
        ),
        (
            "kind: EnvoyExtensionPolicy\nspec: {wasm: [{pluginConfig: {}}]}",
            "under `config`",
        ),
    ] {
        let complaint = spillway(&["check", "-"], resource).complaint();
        assert!(complaint.contains(expected), "{resource}: {complaint}");
    }
}

#[test]
fn a_name_that_a_static_bootstrap_lacks_is_an_error() {
    for (section, text, expected) in [
        (
            "fleet",
            "{etcd: {cluster: servce, prefix: /a}}",
            "fleet.etcd.cluster: this file has no cluster \"servce\"; did you mean \"service\"?",
        ),
        (
            "fleet",
            "{rate_limit_service: {cluster: rls, domain: a}}",
            "fleet.rate_limit_service.cluster: ",
        ),
        (
            "signals",
            "{name: a, prometheus: {cluster: prom, query: up}}",
            "signals[0].prometheus.cluster: ",
        ),
        (
            "pools",
            "{name: a, match: {upstream: orders}}",
            "pools[0]: can never match: ",
        ),
        (
            "shed",
            "{name: a, when: {signal: in_flight, pool: b, enter: 2, exit: 1}}",
            "no pool or cluster \"b\"",
        ),
    ] {
        let file = File::shipped().set(&format!("policy/{section}"), text);
        file.fails(expected);
        file.set("dynamic_resources/cds_config", "{ads: {}}")
            .passes();
    }
    let pool = |test| File::shipped().set("policy/pools", &format!("{{name: a, match: {test}}}"));
    pool("{upstream: [service, 'orders*']}").passes();
    pool("{upstream: [service, orders]}").warns("no cluster \"orders\"");
    pool("{not: {upstream: orders}}").warns("no cluster \"orders\"");
    pool("{route: pay}").fails("no route \"pay\"");
    pool("{route: pay}").set("route/name", "pay").passes();
    let fleet = "{rate_limit_service: {cluster: service, domain: a}}";
    File::shipped()
        .set("policy/fleet", fleet)
        .fails("needs HTTP/2");
}

#[test]
fn one_name_for_two_filters_is_never_an_accident() {
    let file = File::shipped;
    let limit = |slots: u32| {
        file().set(
            "policy/concurrency",
            &format!("{{algorithm: fixed, limit: {slots}}}"),
        )
    };
    limit(10)
        .with_second_filter(limit(4))
        .fails("both called \"spillway\"");
    file().with_second_filter(file()).fails("both called");
    limit(10)
        .with_second_filter(limit(4).set("policy/name", "inner"))
        .passes();
    limit(10)
        .with_second_filter(limit(4).set("plugin/name", "inner"))
        .passes();

    file().with_second_listener(file()).passes();
    limit(10)
        .with_second_listener(limit(4))
        .warns("their policies differ");
    let apart = || file().set("plugin/vm_config/vm_id", "other");
    file().with_second_listener(apart()).warns("share nothing");
    file()
        .with_second_listener(apart().set("policy/name", "other"))
        .passes();

    let plugin = |name, app| {
        format!(
            "kind: WasmPlugin\nmetadata: {{name: {name}}}\n\
             spec: {{selector: {{matchLabels: {{app: {app}}}}}, pluginConfig: {{name: shop}}}}\n---\n"
        )
    };
    let check = |second| {
        spillway(
            &["check", "--strict", "-"],
            plugin("a", "cart") + &plugin("b", second),
        )
    };
    assert!(check("cart").complaint().contains("both called \"shop\""));
    check("till").printed();
}

#[test]
fn a_rule_that_can_never_match_fails_at_its_line_and_can_still_be_explained() {
    let policy = "class:
  rules:
    - {match: {path_prefix: /}, class: background}
    - {match: {path_prefix: /checkout}, class: critical}
    - {match: {path: '/users/{id}'}, class: background}";
    let run = spillway(&["check", "-"], policy);
    assert_eq!(run.out, "");
    let complaint = run.complaint();
    for expected in [
        "-:4: class.rules[1]: can never match: its requests all go to class.rules[0] first",
        "-:5: class.rules[2]: \"/users/{id}\" can never match",
    ] {
        assert!(complaint.contains(expected), "{complaint}");
    }
    assert!(
        spillway(&["explain", "-", "/checkout"], policy)
            .printed()
            .contains("background")
    );
}

#[test]
fn names_from_the_file_reach_the_terminal_as_text() {
    let name = "\"a\\u001b[2J\\u202e\"";
    let file = File::shipped()
        .set("cluster/name", name)
        .set("route/route/cluster", name);
    file.remove("cluster/circuit_breakers")
        .warns("a\\u{1b}[2J\\u{202e}");
}
