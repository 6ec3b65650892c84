//! A real Prometheus that scrapes one loopback port, five times a second.

use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Client, Process, eventually, free_port};

/// Prometheus allows no timeout longer than the interval. A scrape that is late is only a gap.
const INTERVAL: &str = "200ms";

pub struct Prometheus {
    client: Client,
    process: Process,
    _folder: TempDir,
}

impl Prometheus {
    /// Returns once it answers queries. Its first scrape comes about five seconds later.
    pub async fn scraping(port: u16, path: &str) -> Self {
        Self::with_rules(port, path, "groups: []").await
    }

    /// `rules` is the text of a rule file.
    pub async fn with_rules(port: u16, path: &str, rules: &str) -> Self {
        let config = json!({
            "global": {"scrape_interval": INTERVAL, "evaluation_interval": INTERVAL},
            "rule_files": ["rules.yaml"],
            "scrape_configs": [{
                "job_name": "rig",
                "metrics_path": path,
                "static_configs": [{
                    "targets": [format!("127.0.0.1:{port}")],
                    // As in Kubernetes.
                    "labels": {"namespace": "shop", "pod": "orders-1"},
                }],
            }],
        });
        let folder = TempDir::with_prefix("spillway-prometheus-").expect("a temporary folder");
        for (name, content) in [
            ("prometheus.yaml", &*config.to_string()),
            ("rules.yaml", rules),
        ] {
            std::fs::write(folder.path().join(name), content).expect("a writable folder");
        }
        let client = Client::new(free_port());
        let mut process = Process::spawn(
            Command::new("prometheus")
                .current_dir(&folder)
                .args(["--config.file=prometheus.yaml", "--storage.tsdb.path=data"])
                .arg("--scrape.discovery-reload-interval=100ms")
                .arg(format!("--web.listen-address=127.0.0.1:{}", client.port())),
        );
        eventually("Prometheus to start", async || {
            assert!(!process.has_exited(), "Prometheus quit");
            let ready = client.get("/-/ready").try_send().await;
            ready.is_ok_and(|reply| reply.status == 200)
        })
        .await;
        Self {
            client,
            process,
            _folder: folder,
        }
    }

    pub fn port(&self) -> u16 {
        self.client.port()
    }

    pub fn process(&self) -> &Process {
        &self.process
    }

    /// The series of an instant query, each with its `metric` and `value`.
    pub async fn query(&self, query: &str) -> Vec<Value> {
        let encoded: String = query.bytes().map(|byte| format!("%{byte:02X}")).collect();
        let reply = self
            .client
            .get(&format!("/api/v1/query?query={encoded}"))
            .await;
        let series = reply.json()["data"]["result"].as_array().cloned();
        series.unwrap_or_else(|| panic!("{query} failed: {}", reply.text()))
    }
}
