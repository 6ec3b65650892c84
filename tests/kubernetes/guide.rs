//! Runs the commands of `docs/istio.md`.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use spillway_rig::yaml;

use crate::api_server::ApiServer;

const GUIDE: &str = include_str!("../../docs/istio.md");

/// What the guide takes for granted.
const CLUSTER: &str = "
kubectl create namespace shop
kubectl -n shop create deployment orders --image=orders
kubectl -n istio-system create deployment istio-ingressgateway --image=auto
for name in waypoint eg; do kubectl -n shop apply -f - <<EOF; done
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: $name}
spec: {gatewayClassName: $name, listeners: [{name: http, port: 80, protocol: HTTP}]}
EOF
printf secret > password
";

/// Every shell block without a title, less the indentation of its list item.
fn commands() -> String {
    let blocks = GUIDE.split("```sh\n").skip(1);
    let lines = blocks.flat_map(|rest| {
        let indent = rest.len() - rest.trim_start().len();
        let block = rest.split("```").next().unwrap();
        block.lines().map(move |line| &line[indent..])
    });
    // `set -e` ignores a failure to the left of `&&`.
    Vec::from_iter(lines).join("\n").replace(" &&\n", "\n")
}

pub fn follow(server: &ApiServer) -> Result<()> {
    server.shell(&format!("{CLUSTER}\n{}", commands()))?;
    let get = |what: &str| {
        server
            .shell(&format!("kubectl get --output=json {what}"))
            .map(yaml)
    };
    let has_labels =
        |annotations: &Value| annotations["sidecar.istio.io/extraStatTags"].is_string();

    let pod = get("-n shop deployment orders")?["spec"]["template"].take();
    ensure!(has_labels(&pod["metadata"]["annotations"]), "{pod}");
    let containers = pod["spec"]["containers"].as_array().map(Vec::len);
    ensure!(
        containers == Some(2),
        "the login must add one container: {pod}"
    );
    let waypoint = get("-n shop gateway waypoint")?["spec"].take();
    ensure!(
        has_labels(&waypoint["infrastructure"]["annotations"]),
        "{waypoint}"
    );
    let gateway = get("-n shop gateway eg")?["spec"].take();
    let labels = &gateway["infrastructure"]["parametersRef"]["name"];
    get(&format!("-n shop envoyproxy {labels}"))?;
    get("-n shop service spillway-orders-admin")?;

    let plugins = get("-n shop wasmplugins")?["items"].take();
    let urls = Vec::from_iter((0..2).map(|index| &plugins[index]["spec"]["url"]));
    let pushed = json!("oci://registry.example.com/platform/spillway:0.1.0");
    ensure!(urls == [&pushed; 2], "{plugins}");

    // Before Envoy 1.39, only a restart gives a filter its new environment.
    let changed = |what: &str| -> Result<u64> {
        let version = get(what)?["metadata"]["resourceVersion"].take();
        Ok(version.as_str().unwrap_or_default().parse()?)
    };
    let restart = changed("-n shop deployment orders")?;
    ensure!(
        restart > changed("-n shop wasmplugin spillway-orders")?,
        "the restart must come last"
    );
    Ok(())
}
