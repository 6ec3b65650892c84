use super::{Run, spillway};

fn check(input: impl AsRef<[u8]>) -> Run {
    spillway(&["check", "-"], input)
}

/// In each file, FIELD stands for a field of a rate limit.
const FILES: [&str; 11] = [
    "# A bare policy\nrate_limits:\n  - name: a\n    limit: 1\n    FIELD: 1s\n",
    "{\n\t\"rate_limits\": [{\"name\": \"a\", \"limit\": 1,\n\t\t\"FIELD\": \"1s\"}]\n}",
    "
static_resources:
  listeners:
    - filter_chains:
        - filters:
            - typed_config:
                http_filters:
                  - typed_config:
                      config:
                        vm_config: {code: {local: {filename: filter.wasm}}}
                        configuration:
                          '@type': type.googleapis.com/google.protobuf.Struct
                          value:
                            rate_limits: {name: a, limit: 1, FIELD: 1s}",
    r#"
resources:
  - typedConfig:
      config:
        vmConfig: {}
        configuration:
          "@type": type.googleapis.com/google.protobuf.StringValue
          value: |
            {"rate_limits": {"name": "a", "limit": 1,
              "FIELD": "1s"}}
"#,
    r#"
- vm_config: {}
  configuration:
    "@type": type.googleapis.com/google.protobuf.StringValue
    value: '{"rate_limits": {"name": "a", "limit": 1, "FIELD": "1s"}}'"#,
    "
vm_config: {}
configuration:
  '@type': type.googleapis.com/xds.type.v3.TypedStruct
  type_url: a.com/Policy
  value: {rate_limits: {name: a, limit: 1, FIELD: 1s}}",
    "
apiVersion: v1
kind: Service
---
---
apiVersion: extensions.istio.io/v1alpha1
kind: WasmPlugin
spec:
  pluginConfig:
    rate_limits:
      - &first {name: a, limit: 1}
      - {<<: *first, name: b, FIELD: 1s}",
    "
kind: TrafficExtension
spec:
  wasm:
    pluginConfig:
      rate_limits: {name: a, limit: 1, FIELD: 1s}",
    "
kind: List
items:
  - kind: EnvoyExtensionPolicy
    spec:
      wasm:
        - {name: firewall, config: {rules: []}}
        - name: spillway
          config: {rate_limits: {name: a, limit: 1, FIELD: 1s}}",
    "
apiVersion: v1
kind: ConfigMap
data:
  envoy.yaml: |
    vm_config: {}
    configuration:
      '@type': type.googleapis.com/google.protobuf.Struct
      value: {rate_limits: {name: a, limit: 1, FIELD: 1s}}
",
    "
rate_limits:
  - {name: a, limit: 1, match: &api {path_prefix: /api}}
  - {name: b, limit: 1, match: *api, FIELD: 1s}
...
# The end",
];

#[test]
fn a_policy_is_found_in_every_kind_of_file_and_its_typo_is_placed() {
    for file in FILES {
        assert!(
            check(file.replace("FIELD", "period"))
                .printed()
                .contains(" rate limit"),
            "{file}"
        );
        let line = 1 + file
            .lines()
            .position(|line| line.contains("FIELD"))
            .unwrap();
        let complaint = check(file.replace("FIELD", "perod")).complaint();
        assert!(
            complaint.starts_with(&format!("-:{line}: rate_limits[")),
            "{complaint}{file}"
        );
        assert!(complaint.contains("].perod: unknown field \"perod\"; did you mean `period`?"));
    }
}

#[test]
fn a_file_saved_on_windows_gives_the_same_answer() {
    for file in FILES.map(|file| file.replace("FIELD", "perod")) {
        let windows = format!("\u{feff}{}", file.replace('\n', "\r\n"));
        let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let expected = check(&file).complaint();
        assert_eq!(
            [check(windows).complaint(), check(utf16).complaint()],
            [expected.as_str(); 2]
        );
    }
}

#[test]
fn no_configuration_is_valid_and_is_pointed_out() {
    for empty in ["", "# Nothing yet\n"] {
        let run = check(empty);
        assert!(
            run.code == 0 && run.errors.contains("warning: the file is empty"),
            "{run:?}"
        );
    }
    for file in [
        "kind: WasmPlugin\nspec: {url: a}",
        "kind: WasmPlugin\nspec:\n  pluginConfig:\n",
        "vm_config: {}",
    ] {
        let printed = check(file).printed();
        assert_eq!(
            printed,
            "-:1: ok: there is no policy here, so the defaults apply\n"
        );
    }
    assert_eq!(check("{}").printed(), "-:1: ok: the policy enforces\n");
    assert!(
        spillway(&["explain", "-", "/"], "")
            .errors
            .contains("no policy here")
    );
}

#[test]
fn what_envoy_would_refuse_is_refused() {
    let plugin = |rest: &str| {
        format!(
            "vm_config: {{}}\nconfiguration:\n  '@type': type.googleapis.com/google.protobuf.{rest}"
        )
    };
    let cases = [
        (
            plugin("StringValue\n  value: 'mode: observe'"),
            "YAML goes in a Struct",
        ),
        (
            plugin("Struct\n  mode: observe"),
            "the policy goes under `value`",
        ),
        (
            plugin("Struct\n  value: {queue: {<<: {size: 1}}}"),
            "merge key",
        ),
        (
            plugin("BytesValue\n  value: eyJtb2RlIjogMX0="),
            "mode: found 1",
        ),
        (
            "mode: observe\nmode: enforce".to_owned(),
            "-:2: bad YAML: duplicate mapping key `mode`",
        ),
        ("name:\u{a0}a\nmode: observe".to_owned(), "no-break space"),
        (
            "// Why\n{\n\"mode\": \"observe\"}".to_owned(),
            "// comments",
        ),
        ("```yaml\nmode: observe\n```".to_owned(), "Markdown fence"),
        ("queue:\n\tsize: 1".to_owned(), "-:2: bad YAML: "),
        (
            "apiVersion: v1\nkind: Service".to_owned(),
            "found neither a policy nor a Wasm plugin",
        ),
    ];
    for (file, expected) in cases {
        let complaint = check(file).complaint();
        assert!(complaint.contains(expected), "{complaint}");
    }
}

#[test]
fn text_that_only_mentions_a_plugin_is_text() {
    let printed = check("name: vm_config").printed();
    assert_eq!(printed, "-:1: ok: vm_config enforces\n");
}

#[test]
fn one_run_reports_on_every_file_and_policy() {
    let run = spillway(
        &["check", "no-such-file.yaml", "-"],
        "mode: a\n---\nname: good\n---\nmode: b",
    );
    assert_eq!(run.out, "-:3: ok: good enforces\n");
    let complaint = run.complaint();
    let places: Vec<_> = complaint
        .lines()
        .map(|line| line.split_once(": ").unwrap().0)
        .collect();
    assert_eq!(places, ["no-such-file.yaml", "-:1", "-:5"]);
}

#[test]
fn aliases_that_multiply_and_deep_nesting_are_refused() {
    let multiplying = format!("- &a [{}]\n{}", "~,".repeat(500), "- *a\n".repeat(500));
    for file in [multiplying, "[".repeat(100_000)] {
        assert!(check(file).complaint().contains("bad YAML"));
    }
}
