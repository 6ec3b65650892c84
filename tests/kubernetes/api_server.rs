//! A Kubernetes API server on loopback, with no nodes and no controllers.

use std::fs;
use std::process::Command;

use anyhow::Result;
use spillway_rig::{Process, eventually, free_port, run};
use tempfile::TempDir;

pub struct ApiServer {
    port: u16,
    token: String,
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
        let mut started = Self {
            port,
            token,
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
    pub fn kubectl(&self, arguments: &[&str]) -> Result<String> {
        run(Command::new("kubectl")
            .current_dir(&self.folder)
            .args(["--kubeconfig=/dev/null", "--cache-dir=cache"])
            .arg(format!("--server=https://127.0.0.1:{}", self.port))
            .args([
                "--certificate-authority=apiserver.crt",
                "--token",
                &self.token,
            ])
            .args(arguments))
    }

    /// An unknown field is an error.
    pub fn apply(&self, manifest: &str) -> Result<String> {
        fs::write(self.folder.path().join("manifest.yaml"), manifest)?;
        self.kubectl(&[
            "apply",
            "--server-side",
            "--validate=strict",
            "-f",
            "manifest.yaml",
        ])
    }
}
