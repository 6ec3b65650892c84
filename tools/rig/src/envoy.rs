//! A running Envoy.

use std::fmt::Display;
use std::ops::Deref;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, ensure};
use tempfile::TempDir;

use crate::config::{BOOTSTRAP_FILE, FILTER_NAME};
use crate::{Client, Config, Discovery, Install, Process, Stats, Way, eventually, run};

/// Dereferences to a [`Client`] of its listener, so `envoy.get("/").await` makes a request.
pub struct Envoy {
    config: Config,
    client: Client,
    admin: Client,
    container: Option<String>,
    process: Process,
    folder: TempDir,
}

/// Envoy refused a new configuration, and keeps the one before.
#[derive(Debug, PartialEq)]
pub struct Rejected;

impl Envoy {
    pub(crate) async fn start(config: Config) -> anyhow::Result<Self> {
        let mut envoy = tokio::task::spawn_blocking(|| Self::spawn(config)).await??;
        eventually("Envoy to start", async || {
            envoy.process.has_exited() || envoy.is_ready().await
        })
        .await;
        ensure!(!envoy.process.has_exited(), "Envoy quit:\n{}", envoy.log());
        Ok(envoy)
    }

    fn spawn(config: Config) -> anyhow::Result<Self> {
        rlimit::increase_nofile_limit(u64::MAX)?;
        let install = Install::get(config.way.map_or_else(Way::from_env, Ok)?)?;
        let folder = TempDir::with_prefix("spillway-rig-")?;
        config.write_to(folder.path())?;
        let name = format!("spillway-rig-{}-{}", std::process::id(), config.port);
        let process = Process::spawn(
            install
                .command(&name, folder.path(), &config.env)
                .args(["--config-path", BOOTSTRAP_FILE, "--disable-hot-restart"])
                .args(["--concurrency", &config.workers.to_string()])
                .args(["--file-flush-interval-msec", "100"])
                .args(["--log-level", "warning"])
                .args(["--component-log-level", "wasm:info"])
                .args(&config.arguments),
        );
        Ok(Self {
            client: Client::new(config.port),
            admin: Client::new(config.admin_port),
            container: install.image().map(|_| name),
            config,
            process,
            folder,
        })
    }

    async fn is_ready(&self) -> bool {
        let ready = self.admin.get("/ready").try_send().await;
        ready.is_ok_and(|reply| reply.status == 200)
            && self.stat("listener_manager.workers_started").await == 1
    }

    /// A client of Envoy's own admin port.
    pub fn admin(&self) -> &Client {
        &self.admin
    }

    /// Envoy's own only with [`Way::Binary`]; otherwise that of the Docker client.
    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    /// Resident memory in MiB, without the pages of its binary. Needs [`Way::Binary`] and Linux.
    pub fn memory(&self) -> anyhow::Result<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid()))
            .context("measuring memory needs Linux's /proc")?;
        let field = status
            .lines()
            .find_map(|line| line.strip_prefix("RssAnon:"));
        let kib = field.context("no RssAnon")?.trim_end_matches("kB").trim();
        Ok(kib.parse::<f64>()? / 1024.0)
    }

    /// Envoy's working folder, where files that it writes under a bare name appear.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Envoy's warnings, the filter's lines, and access logs sent to standard output.
    pub fn log(&self) -> String {
        self.process.log()
    }

    pub async fn wait_for_log(&self, text: &str) {
        let what = format!("{text:?} in the log");
        eventually(&what, async || self.log().contains(text)).await;
    }

    /// The filter's stats, with their labels.
    pub async fn stats(&self) -> Stats {
        let scrape = self.admin.get("/stats/prometheus?filter=wasmcustom");
        Stats(scrape.await.text())
    }

    /// One of Envoy's own counters or gauges, by its dotted name; 0 if it does not exist.
    pub async fn stat(&self, name: &str) -> u64 {
        let found = self.admin.get(&format!("/stats?filter=%5E{name}$")).await;
        let value = found.text().rsplit(": ").next().map(|v| v.trim().parse());
        value.and_then(Result::ok).unwrap_or(0)
    }

    /// Waits until the filter's series with this name and these labels add up to `expected`.
    pub async fn wait_for_stat(&self, name: &str, labels: &[(&str, &str)], expected: u64) {
        crate::eventually_eq(&format!("{name}{labels:?}"), expected, async || {
            self.stats().await.sum(name, labels)
        })
        .await;
    }

    /// Waits until this many requests are in the filter's queues.
    pub async fn wait_for_queued(&self, count: usize) {
        self.wait_for_stat("spillway_queue_depth", &[], count as u64)
            .await;
    }

    /// Waits until the filter counts no request as waiting or in flight.
    pub async fn wait_until_idle(&self) {
        self.wait_for_queued(0).await;
        self.wait_for_stat("spillway_in_flight", &[], 0).await;
    }

    pub async fn reload_policy(&mut self, policy: impl Display) -> Result<(), Rejected> {
        self.reload(|config| config.policy(policy)).await
    }

    /// Gives a [`Config::reloadable`] Envoy a configuration that differs from the last one, and
    /// waits until every worker has it.
    pub async fn reload(&mut self, change: impl FnOnce(Config) -> Config) -> Result<(), Rejected> {
        let config = change(self.config.clone());
        let ecds = format!("extension_config_discovery.http_filter.{FILTER_NAME}");
        let (applied, steps, rejected) = match config.discovery.expect("a reloadable config") {
            Discovery::Lds => (
                "listener_manager.listener_create_success".into(),
                config.workers as u64,
                "listener_manager.lds.update_rejected".into(),
            ),
            Discovery::Ecds => (
                format!("{ecds}.config_reload"),
                1,
                format!("{ecds}.config_fail"),
            ),
        };
        let applied_everywhere = self.stat(&applied).await + steps;
        let rejected_before = self.stat(&rejected).await;
        config.write_to(self.folder()).expect("a writable folder");
        eventually("Envoy to take or reject the update", async || {
            self.stat(&applied).await >= applied_everywhere
                || self.stat(&rejected).await > rejected_before
        })
        .await;
        if self.stat(&rejected).await > rejected_before {
            return Err(Rejected);
        }
        self.config = config;
        Ok(())
    }
}

impl Deref for Envoy {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for Envoy {
    fn drop(&mut self) {
        if let Some(container) = &self.container {
            // This fails only if Envoy has quit, and then Docker has removed it.
            let _ = run(Command::new("docker").args(["rm", "--force", container]));
        }
    }
}
