//! A Kubernetes API server on loopback, with no nodes and no controllers.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::Result;
use serde_json::json;
use spillway_rig::{Process, checkout, eventually, free_port, run};
use tempfile::TempDir;

pub struct ApiServer {
    server: Process,
    _etcd: Process,
    folder: TempDir,
}

impl ApiServer {
    pub async fn start() -> Result<Self> {
        let folder = TempDir::with_prefix("spillway-kubernetes-")?;
        let command = |program: &str| {
            let mut command = Command::new(program);
            command.current_dir(&folder);
            command
        };
        run(command("openssl").args(["genrsa", "-out", "accounts.key"]))?;
        let token = run(command("openssl").args(["rand", "-hex", "16"]))?
            .trim()
            .to_owned();
        let administrator = format!("{token},test,test,system:masters\n");
        fs::write(folder.path().join("tokens.csv"), administrator)?;

        let (port, etcd_url) = (free_port(), format!("http://127.0.0.1:{}", free_port()));
        let etcd = Process::spawn(
            command("etcd")
                .arg(format!("--listen-client-urls={etcd_url}"))
                .arg(format!("--advertise-client-urls={etcd_url}"))
                .arg(format!(
                    "--listen-peer-urls=http://127.0.0.1:{}",
                    free_port()
                )),
        );
        let server = Process::spawn(
            command("kube-apiserver")
                .arg(format!("--etcd-servers={etcd_url}"))
                .arg(format!("--secure-port={port}"))
                .args(["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1"])
                .args(["--endpoint-reconciler-type=none", "--cert-dir=."])
                .args(["--token-auth-file=tokens.csv", "--authorization-mode=RBAC"])
                .arg("--service-account-issuer=spillway")
                .arg("--service-account-key-file=accounts.key")
                .arg("--service-account-signing-key-file=accounts.key"),
        );
        let cluster = json!({"server": format!("https://127.0.0.1:{port}"), "certificate-authority": "apiserver.crt"});
        let kubeconfig = json!({
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        });
        fs::write(folder.path().join("kubeconfig"), kubeconfig.to_string())?;
        link_checkout(folder.path())?;
        let mut started = Self {
            server,
            _etcd: etcd,
            folder,
        };
        eventually("the API server to start", async || {
            assert!(!started.server.has_exited(), "the API server quit");
            started.kubectl(&["get", "namespace", "default"]).is_ok()
        })
        .await;
        Ok(started)
    }

    /// Ignores the user's own kubeconfig, so it can reach no other cluster.
    fn client(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.folder).env_clear();
        command.env("PATH", env::var_os("PATH").unwrap_or_default());
        command.env("HOME", self.folder.path());
        command.env("KUBECONFIG", self.folder.path().join("kubeconfig"));
        command
    }

    pub fn kubectl(&self, arguments: &[&str]) -> Result<String> {
        run(self.client("kubectl").args(arguments))
    }

    /// Runs a script in what looks like a checkout, up to its first failure.
    pub fn shell(&self, script: &str) -> Result<String> {
        run(self.client("bash").args(["-euo", "pipefail", "-c", script]))
    }

    /// An unknown field is an error.
    pub fn apply(&self, manifest: &str) -> Result<String> {
        fs::write(self.folder.path().join("manifest.yaml"), manifest)?;
        self.apply_path(Path::new("manifest.yaml"))
    }

    /// The same for a file or a folder.
    pub fn apply_path(&self, path: &Path) -> Result<String> {
        let apply = ["apply", "--server-side", "--validate=strict", "-f"];
        run(self.client("kubectl").args(apply).arg(path))
    }
}

fn link_checkout(folder: &Path) -> Result<()> {
    for part in ["chart", "envoy"] {
        symlink(checkout(part), folder.join(part))?;
    }
    // A test is in `deps`, below the command that `cargo test --workspace` has built.
    let command = env::current_exe()?.with_file_name("../spillway");
    fs::create_dir(folder.join("dist"))?;
    Ok(symlink(command, folder.join("dist/spillway"))?)
}
