//! `make image` and `make push`, through a real registry and back into Envoy.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;
use spillway_rig::{Config, Process, checkout, free_port, module, run, wait_for_port, yaml};
use tempfile::TempDir;

use crate::support;

async fn start_registry(folder: &Path, port: u16) -> Process {
    let config = json!({
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": folder.join("registry")}},
        "http": {"addr": format!("127.0.0.1:{port}")},
    });
    let path = folder.join("registry.yaml");
    fs::write(&path, config.to_string()).unwrap();
    let registry = Process::spawn(Command::new("docker-registry").arg("serve").arg(path));
    wait_for_port(port).await;
    registry
}

/// Runs `make`, and returns the image that it wrote.
fn make(arguments: &[&str]) -> Vec<u8> {
    run(Command::new("make")
        .args(arguments)
        .current_dir(checkout("")))
    .unwrap();
    fs::read(checkout("dist/spillway-image.tar")).unwrap()
}

/// Finds the module as Istio does: `plugin.wasm` in the last layer, which is a gzipped tar.
fn pull(image: &str, folder: &Path) -> PathBuf {
    let source = format!("docker://{image}");
    let copy = ["copy", "--src-tls-verify=false", &source, "dir:pulled"];
    run(Command::new("skopeo").args(copy).current_dir(folder)).unwrap();

    let pulled = folder.join("pulled");
    let manifest = yaml(fs::read_to_string(pulled.join("manifest.json")).unwrap());
    let layer = manifest["layers"].as_array().unwrap().last().unwrap();
    assert_eq!(
        layer["mediaType"],
        "application/vnd.oci.image.layer.v1.tar+gzip"
    );
    let blob = layer["digest"]
        .as_str()
        .unwrap()
        .trim_start_matches("sha256:");
    run(Command::new("tar")
        .args(["-xzf", blob, "plugin.wasm"])
        .current_dir(&pulled))
    .unwrap();
    pulled.join("plugin.wasm")
}

#[tokio::test]
#[ignore = "needs a registry"]
async fn the_module_from_a_pushed_image_protects_a_service() {
    let built = fs::read(module::shipped()).unwrap();
    let (folder, port) = (TempDir::new().unwrap(), free_port());
    let _registry = start_registry(folder.path(), port).await;
    let image = format!("127.0.0.1:{port}/spillway:test");
    let pushed = make(&[
        "push",
        &format!("IMAGE={image}"),
        "PUSH_FLAGS=--dest-tls-verify=false",
    ]);

    let pulled = pull(&image, folder.path());
    assert!(
        fs::read(&pulled).unwrap() == built,
        "the module changed on the way"
    );

    let policy = "{concurrency: {algorithm: fixed, limit: 2}, queue: {size: 0}}";
    let (envoy, service) = support::start_with(Config::new(policy).module(pulled)).await;
    let calls = envoy.get("/").hold().times(5);
    calls.wait_for_answers(3).await;
    service.stop_holding();
    assert_eq!(calls.tally().await, [(200, 2), (503, 3)]);

    assert!(
        make(&["image"]) == pushed,
        "a later build gave another image"
    );
}
