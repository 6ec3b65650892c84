//! Applies `envoy/istio` to a real Kubernetes API server that has Istio's CRDs.

mod api_server;

use std::{env, fs};

use anyhow::{Context, Result, ensure};
use spillway_rig::{checkout, eventually, yaml};

use api_server::ApiServer;

/// A text that every manifest has, a wrong one in its place, and what the refusal must name.
const MISTAKES: [(&str, &str, &str); 3] = [
    ("failStrategy:", "failureStrategy:", "failureStrategy"),
    ("phase: STATS", "phase: LAST", "spec.phase"),
    ("url: oci://", "url: ftp://", "url must have schema"),
];

#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn the_api_server_takes_the_istio_manifests() -> Result<()> {
    let path = env::var("ISTIO_CRDS").context("ISTIO_CRDS must name the file with Istio's CRDs")?;
    let crds = fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))?;
    let server = ApiServer::start().await?;
    server.apply(&crds)?;
    // `kubectl wait` fails on a CRD that has no conditions yet.
    let wait = ["wait", "--for=condition=Established", "crd", "--all"];
    eventually("the CRDs", async || server.kubectl(&wait).is_ok()).await;
    server.kubectl(&["create", "namespace", "istio-system"])?;

    let mut manifests = 0;
    for entry in fs::read_dir(checkout("envoy/istio"))? {
        let path = entry?.path();
        if path.is_file() {
            let manifest = fs::read_to_string(&path)?;
            check_manifest(&server, &manifest).with_context(|| path.display().to_string())?;
            println!("{} ... ok", path.display());
            manifests += 1;
        }
    }
    ensure!(manifests > 0, "envoy/istio has no manifests");
    check_label_patch(&server)?;
    check_fleet_files(&server)
}

fn check_manifest(server: &ApiServer, manifest: &str) -> Result<()> {
    server.apply(manifest)?;
    let stored = server.kubectl(&["get", "-f", "manifest.yaml", "--output=json"])?;
    ensure!(
        yaml(&stored)["spec"] == yaml(manifest)["spec"],
        "the server changed the spec to {stored}"
    );
    for (right, wrong, named) in MISTAKES {
        let refusal = server.apply(&manifest.replace(right, wrong)).err();
        let refusal = refusal.with_context(|| format!("the server took `{wrong}`"))?;
        ensure!(refusal.to_string().contains(named), refusal);
    }
    Ok(())
}

fn check_label_patch(server: &ApiServer) -> Result<()> {
    let patch = checkout("envoy/istio/patches/metric-labels.yaml")
        .display()
        .to_string();
    server.kubectl(&["create", "deployment", "orders", "--image=orders"])?;
    server.kubectl(&["patch", "deployment", "orders", "--patch-file", &patch])?;
    let stored = server.kubectl(&["get", "deployment", "orders", "--output=json"])?;
    let annotations = &yaml(&stored)["spec"]["template"]["metadata"]["annotations"];
    ensure!(
        annotations["sidecar.istio.io/extraStatTags"].is_string(),
        "the pods lack the annotation: {stored}"
    );
    println!("{patch} ... ok");
    Ok(())
}

/// Patches the Deployment that [`check_label_patch`] made.
fn check_fleet_files(server: &ApiServer) -> Result<()> {
    let folder = checkout("envoy/fleet/istio");
    check_manifest(server, &fs::read_to_string(folder.join("plugin.yaml"))?)?;
    let patch = folder.join("etcd-login.yaml").display().to_string();
    server.kubectl(&["patch", "deployment", "orders", "--patch-file", &patch])?;
    let stored = yaml(server.kubectl(&["get", "deployment", "orders", "--output=json"])?);
    let containers = &stored["spec"]["template"]["spec"]["containers"];
    ensure!(
        containers.as_array().is_some_and(|all| all.len() == 2),
        "the patch must add one container to the service's: {containers}"
    );
    println!("{} ... ok", folder.display());
    Ok(())
}
