//! One Envoy, with a driver in front of it and a service that answers at once behind it.

use std::future::pending;

use anyhow::Context;
use http::StatusCode;
use spillway_rig::{Config, Pending, Way, eventually_eq};

use super::process::{self, Cores};
use super::workload::{Driver, Workload};
use crate::net::{Port, Server};
use crate::{Proxy, Seconds};

const NEVER_ANSWERED: &str = "/api/0/hold";

/// What to set up, and how a table names it.
pub struct Row {
    /// For `--rows`, and for the headings of ratios.
    pub name: &'static str,
    pub label: &'static str,
    pub config: Config,
    pub workload: Workload,
    /// Whether Envoy keeps to one core, which the client and the service leave to it.
    pub is_pinned: bool,
}

pub struct Bench {
    pub name: &'static str,
    pub label: &'static str,
    driver: Driver,
    pub proxy: Proxy,
    _server: Server,
    /// Takes the only token or slot of a row that is about refusals.
    _blocker: Option<Pending>,
}

impl Bench {
    pub async fn start(row: Row) -> anyhow::Result<Self> {
        let port = Port::bind()?;
        let config = row.config.way(Way::Binary).upstream(port.address.port());
        let server = port.serve(|request| {
            let held = request.uri().path() == NEVER_ANSWERED;
            async move {
                if held {
                    pending().await
                }
            }
        });
        // Envoy compiles the module on every core that it has.
        process::pin(std::process::id(), Cores::Both)?;
        let proxy = Proxy::start(config).await?;
        process::pin(std::process::id(), Cores::Client)?;
        if row.is_pinned {
            process::pin(proxy.envoy.pid(), Cores::Proxy)?;
        }
        eprintln!("{}: Envoy is process {}", row.name, proxy.envoy.pid());
        let blocker = match row.workload.status {
            StatusCode::OK => None,
            _ => Some(block(&proxy).await),
        };
        Ok(Self {
            name: row.name,
            label: row.label,
            driver: Driver::new(row.workload, proxy.address),
            proxy,
            _server: server,
            _blocker: blocker,
        })
    }

    pub async fn send(&mut self, requests: u32) -> anyhow::Result<()> {
        let sent = self.driver.send(requests).await;
        sent.with_context(|| self.whereabouts())
    }

    fn whereabouts(&self) -> String {
        format!("in the row {}:\n{}", self.name, self.proxy.envoy.log())
    }

    /// Opens the connections and the pools, and has every caller seen once.
    pub async fn warm_up(&mut self) -> anyhow::Result<()> {
        let Workload { callers, round, .. } = self.driver.workload;
        self.send(callers.max(round)).await
    }

    pub fn is_steady(&self) -> bool {
        self.driver.workload.is_by_wrk || self.driver.workload.interval.is_some()
    }

    /// Envoy's CPU time for each request of one round.
    pub async fn round(&mut self) -> anyhow::Result<Seconds> {
        let before = self.cpu_time()?;
        let requests = self.driver.round().await;
        Ok((self.cpu_time()? - before) / requests.with_context(|| self.whereabouts())?)
    }

    pub fn cpu_time(&self) -> anyhow::Result<Seconds> {
        process::cpu_time(self.proxy.envoy.pid())
    }

    /// MiB that are resident, and MiB of Envoy's heap that are in use.
    ///
    /// Only the first has the VMs' own memory. Only the second shows growth into pages that were
    /// freed after compiling the module.
    pub async fn memory(&self) -> anyhow::Result<[f64; 2]> {
        let heap = spillway_rig::yaml(self.proxy.envoy.admin().get("/memory").await.text());
        let in_use: f64 = heap["allocated"]
            .as_str()
            .context("no heap size")?
            .parse()?;
        let resident = self.proxy.envoy.memory()?;
        Ok([resident, in_use / 1024.0 / 1024.0])
    }
}

async fn block(proxy: &Proxy) -> Pending {
    let request = proxy.envoy.get(NEVER_ANSWERED).spawn();
    let active = async || proxy.envoy.stat("cluster.service.upstream_rq_active").await;
    eventually_eq("requests at the service", 1, active).await;
    request
}
