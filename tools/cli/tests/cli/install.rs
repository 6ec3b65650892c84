//! `make install` and `make dist`, with the command that Cargo built for these tests.

use std::fs;
use std::path::Path;
use std::process::Command;

use spillway_rig::{checkout, module, run};
use tempfile::TempDir;

use super::init::expect_protection;

fn make(target: &str, variable: &str, folder: &Path) {
    module::shipped();
    let command = format!("CLI={}", env!("CARGO_BIN_EXE_spillway"));
    let mut make = Command::new("make");
    make.args([target, &command, "--old-file=dist/spillway.wasm"]);
    run(make
        .arg(format!("{variable}={}", folder.display()))
        .current_dir(checkout("")))
    .unwrap();
}

#[tokio::test]
async fn the_installed_command_protects_a_service() {
    let (prefix, work) = (
        TempDir::with_prefix("my tools").unwrap(),
        TempDir::with_prefix("a user's work").unwrap(),
    );
    make("install", "PREFIX", prefix.path());
    expect_protection(
        &prefix.path().join("bin/spillway"),
        work.path(),
        "envoy ",
        &[],
    )
    .await;
}

#[tokio::test]
async fn the_archive_is_whole_and_protects_a_service() {
    let (folder, work) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    make("dist", "ARCHIVE_DIR", folder.path());
    let shell = |script: &str| {
        run(Command::new("sh")
            .args(["-ec", script])
            .current_dir(&folder))
        .unwrap()
    };
    shell("tar -xzf spillway-*.tar.gz");
    let top = folder
        .path()
        .join(concat!("spillway-", env!("CARGO_PKG_VERSION")));

    let mut listed = expect_checksums(&top, &fs::read_to_string(top.join("SHA256SUMS")).unwrap());
    listed.extend(expect_checksums(folder.path(), &shell("cat *.sha256")));
    for expected in [
        "dist/spillway-image.tar",
        "envoy/istio/sidecar.yaml",
        "LICENSE",
        ".tar.gz",
    ] {
        assert!(listed.iter().any(|it| it.ends_with(expected)), "{expected}");
    }
    expect_protection(&top.join("dist/spillway"), work.path(), "envoy ", &[]).await;
}

/// Returns the files' names.
fn expect_checksums(folder: &Path, list: &str) -> Vec<String> {
    use sha2::{Digest, Sha256};
    let verify = |line: &str| {
        let (hash, name) = line.split_once("  ").unwrap();
        assert_eq!(
            hex::encode(Sha256::digest(fs::read(folder.join(name)).unwrap())),
            hash,
            "{name}"
        );
        name.to_owned()
    };
    list.lines().map(verify).collect()
}
