//! The manifests, the chart and the Istio guide, on a real Kubernetes API server.

mod api_server;
mod crds;
mod guide;

use std::fs;

use anyhow::{Context, Result, ensure};
use spillway_rig::{checkout, yaml};

use api_server::ApiServer;

/// A text that every plugin has, a wrong one in its place, and what the refusal must name.
const MISTAKES: [(&str, &str, &str); 3] = [
    ("failStrategy:", "failureStrategy:", "failureStrategy"),
    ("phase: STATS", "phase: LAST", "spec.phase"),
    ("url: oci://", "url: ftp://", "url must have schema"),
];

/// They share one server, which is slow to start.
#[tokio::test]
#[ignore = "needs Kubernetes and Helm"]
async fn the_api_server_takes_the_manifests_the_chart_and_the_guide() -> Result<()> {
    let server = ApiServer::start().await?;
    crds::install(&server).await?;
    server.kubectl(&["create", "namespace", "istio-system"])?;
    check_plain_manifests(&server)?;
    check_chart(&server)?;
    guide::follow(&server)
}

fn check_plain_manifests(server: &ApiServer) -> Result<()> {
    let istio = ["sidecar", "traffic-extension", "waypoint", "gateway"];
    let plugins = istio.map(|name| format!("envoy/istio/{name}.yaml"));
    for path in plugins
        .iter()
        .map(String::as_str)
        .chain(["envoy/fleet/istio/plugin.yaml"])
    {
        check_plugin(server, &fs::read_to_string(checkout(path))?).context(path.to_owned())?;
    }
    for path in [
        "envoy/autoscaling/hpa.yaml",
        "envoy/autoscaling/keda.yaml",
        "envoy/envoy-gateway",
        "envoy/fleet/istio/admin-service.yaml",
    ] {
        server.apply_path(&checkout(path))?;
    }
    Ok(())
}

fn check_plugin(server: &ApiServer, manifest: &str) -> Result<()> {
    server.apply(manifest)?;
    let stored = server.kubectl(&["get", "-f", "manifest.yaml", "--output=json"])?;
    ensure!(
        yaml(&stored)["spec"] == yaml(manifest)["spec"],
        "the server changed the spec to {stored}"
    );
    server.kubectl(&["delete", "-f", "manifest.yaml"])?;
    for (right, wrong, named) in MISTAKES {
        let refusal = server.apply(&manifest.replace(right, wrong)).err();
        let refusal = refusal.with_context(|| format!("the server took `{wrong}`"))?;
        ensure!(refusal.to_string().contains(named), refusal);
    }
    Ok(())
}

/// Every mode, with all that is optional.
fn check_chart(server: &ApiServer) -> Result<()> {
    for mode in ["sidecar", "gateway", "waypoint", "envoy-gateway"] {
        for kind in ["WasmPlugin", "TrafficExtension"] {
            server.apply(&server.shell(&format!(
                "helm template {mode} chart -f chart/examples/{mode}.yaml -f chart/examples/admin.yaml \
                 --set kind={kind},imagePullSecret=pull,alerts.enabled=true,dashboard.enabled=true"
            ))?)?;
        }
    }
    Ok(())
}
