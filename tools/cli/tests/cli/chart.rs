//! The Helm chart, through real Helm. `make manifests` writes what these tests compare.

use std::process::Command;
use std::{env, fs};

use serde_json::{Value, json};
use spillway_rig::{checkout, run, yaml};

use super::schema::schema;
use super::spillway;

/// A file under `envoy/`, its template, and the rest of Helm's arguments.
const MANIFESTS: [(&str, &str, &str); 10] = [
    ("istio/sidecar", "istio", "spillway -f sidecar.yaml"),
    (
        "istio/traffic-extension",
        "istio",
        "spillway -f sidecar.yaml --set kind=TrafficExtension",
    ),
    (
        "istio/waypoint",
        "istio",
        "spillway-waypoint -f waypoint.yaml",
    ),
    (
        "istio/gateway",
        "istio",
        "spillway-gateway -f gateway.yaml -n istio-system",
    ),
    ("fleet/istio/plugin", "istio", FLEET),
    ("fleet/istio/admin-service", "admin", FLEET),
    (
        "envoy-gateway/extension-policy",
        "extension-policy",
        GATEWAY,
    ),
    (
        "envoy-gateway/traffic-policies",
        "traffic-policies",
        GATEWAY,
    ),
    ("envoy-gateway/metric-labels", "metric-labels", GATEWAY),
    (
        "envoy-gateway/admin-route",
        "admin",
        "spillway -f envoy-gateway.yaml -f admin.yaml",
    ),
];
const FLEET: &str = "spillway -f fleet.yaml -f admin.yaml";
const GATEWAY: &str = "spillway -f envoy-gateway.yaml";
const MODES: [&str; 4] = ["sidecar", "gateway", "waypoint", "envoy-gateway"];

/// Runs in `chart/examples`. The words of `arguments` are apart by single spaces.
fn helm(command: &str, arguments: &str) -> anyhow::Result<String> {
    run(Command::new("helm")
        .current_dir(checkout("chart/examples"))
        .env("KUBECONFIG", "/dev/null")
        .env_remove("HELM_NAMESPACE")
        .arg(command)
        .args(arguments.split(' '))
        .arg(".."))
}

fn render(arguments: &str) -> Vec<Value> {
    let rendered = helm("template", arguments).unwrap();
    rendered
        .split("---\n# Source")
        .skip(1)
        .map(|it| yaml(format!("#{it}")))
        .collect()
}

fn expect_file(path: &str, content: &str) {
    if env::var_os("SPILLWAY_WRITE_MANIFESTS").is_some() {
        fs::write(checkout(path), content).unwrap();
    }
    let found = fs::read_to_string(checkout(path)).unwrap();
    assert!(
        found == content,
        "{path} is out of date: run `make manifests`"
    );
}

#[test]
fn the_values_schema_has_that_of_the_policy() {
    let mut values = yaml(fs::read_to_string(checkout("chart/values.schema.yaml")).unwrap());
    let mut policy = schema();
    let fields = policy.as_object_mut().unwrap();
    fields.remove("$schema");
    values["definitions"] = fields.remove("definitions").unwrap();
    values["definitions"]["Policy"] = policy;
    expect_file("chart/values.schema.json", &format!("{values}\n"));
}

#[test]
#[ignore = "needs Helm"]
fn the_plain_manifests_are_what_the_chart_renders() {
    for (file, template, arguments) in MANIFESTS {
        let rendered = helm(
            "template",
            &format!("{arguments} -s templates/{template}.yaml"),
        )
        .unwrap();
        let lines = rendered.lines().skip(1);
        let lines = lines.filter(|line| !line.is_empty() && !line.starts_with("# Source:"));
        let from = arguments
            .split_once(' ')
            .unwrap()
            .1
            .replace("-f ", "-f chart/examples/");
        let body = Vec::from_iter(lines).join("\n");
        let heading =
            format!("# Rendered from the chart with: {from}\n# docs/istio.md has the steps.");
        expect_file(
            &format!("envoy/{file}.yaml"),
            &format!("{heading}\n{body}\n"),
        );
    }
}

#[test]
#[ignore = "needs Helm"]
fn every_mode_passes_a_strict_check() {
    let everything =
        "-f admin.yaml --set alerts.enabled=true,dashboard.enabled=true,imagePullSecret=pull";
    for mode in MODES {
        helm("lint", &format!("--strict -f {mode}.yaml {everything}")).unwrap();
        for more in [
            "--set policy.mode=enforce",
            "--set kind=TrafficExtension",
            everything,
        ] {
            let rendered = helm("template", &format!("shop -f {mode}.yaml {more}")).unwrap();
            let verdict = spillway(&["check", "--strict", "-"], &rendered).printed();
            assert!(verdict.contains("1 rate limit"), "{mode} {more}: {verdict}");
        }
    }
}

#[test]
#[ignore = "needs Helm"]
fn a_policy_arrives_as_written_and_over_the_defaults() {
    let policy = json!({
        "mode": "enforce",
        "caller": [],
        "brownout": false,
        "rate_limits": [{"name": "no", "limit": 12_000_000}],
        "responses": {"jitter": false, "shed": {"status": 503, "body": "{{.Release.Name}}\n---\n#:'\""}},
    });
    let values = json!({"image": "oci://localhost:5000/a@sha256:00", "selector": {"app": "0123"}, "policy": policy});
    let spec = render(&format!("123 --set-json {values}"))[0]["spec"].take();

    let mut expected = policy;
    expected["name"] = "123".into();
    expected["responses"]["shed"]["grpc_status"] = 8.into();
    assert_eq!(spec["pluginConfig"], expected);
    assert_eq!(spec["selector"]["matchLabels"], values["selector"]);
    assert_eq!(spec["url"], values["image"]);
}

#[test]
#[ignore = "needs Helm"]
fn a_field_left_empty_keeps_its_default() {
    let policy = |written: Value| {
        let values = json!({"image": "example.com/a", "selector": {"app": "a"}, "policy": written});
        render(&format!("shop --set-json {values}"))[0]["spec"]["pluginConfig"].take()
    };
    for empty in [
        json!({"name": null, "mode": null, "caller": null, "responses": null}),
        json!({"responses": {"shed": null}}),
        json!({"responses": {"shed": {"status": null}}}),
    ] {
        assert_eq!(policy(empty), policy(json!({})));
    }
}

#[test]
#[ignore = "needs Helm"]
fn the_alerts_and_the_dashboard_are_the_shipped_ones() {
    let resources = render("shop -f sidecar.yaml --set alerts.enabled=true,dashboard.enabled=true");
    let of_kind = |kind: &str| resources.iter().find(|it| it["kind"] == kind).unwrap();
    let shipped = |name| yaml(fs::read_to_string(checkout("envoy/monitoring").join(name)).unwrap());
    assert_eq!(of_kind("PrometheusRule")["spec"], shipped("alerts.yaml"));
    let dashboard = of_kind("ConfigMap")["data"]["spillway.json"]
        .as_str()
        .unwrap();
    assert_eq!(yaml(dashboard), shipped("dashboard.json"));
}

#[test]
#[ignore = "needs Helm"]
fn a_mistake_in_the_values_is_named() {
    for (arguments, named) in [
        ("--set selector.app=orders", "set `image`"),
        ("--set image=example.com/a", "needs `selector`"),
        ("--set image=example.com/a,mode=gateway", "needs `gateway`"),
        ("-f waypoint.yaml --set gateway=", "needs `gateway`"),
        ("-f envoy-gateway.yaml --set gateway=", "needs `gateway`"),
        (
            "-f sidecar.yaml --set mode=waypoint,gateway=waypoint",
            "no use for `selector`",
        ),
        (
            "-f gateway.yaml --set gateway=public",
            "either `selector` or `gateway`",
        ),
        ("-f sidecar.yaml --set mode=enforce", "/mode"),
        (
            "-f sidecar.yaml --set image=https://example.com/a",
            "/image",
        ),
        ("-f sidecar.yaml --set polcy.mode=enforce", "polcy"),
        ("-f sidecar.yaml --set policy.queue.sise=5", "sise"),
        (
            "-f sidecar.yaml --set policy.mode=enforcing",
            "/policy/mode",
        ),
    ] {
        let refusal = helm("template", &format!("shop {arguments}")).expect_err(arguments);
        let complaint = refusal
            .to_string()
            .split_once("failed:")
            .unwrap()
            .1
            .to_owned();
        assert!(complaint.contains(named), "{arguments}: {complaint}");
    }
}
