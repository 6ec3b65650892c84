//! Measures Spillway through a real Envoy.
//!
//! The drills, their clients and services, and their scoring are those of `spillway-sim`.
//! [`driver`] gives the clients and services real sockets, [`run`] puts Envoy between them, and
//! [`report`] says how it went. [`servers`] has real programs in place of the model services.
//! [`cost`] measures the CPU and memory that the filter takes.

pub mod contest;
pub mod cost;
pub mod demo;
pub mod driver;
mod net;
pub mod report;
pub mod run;
pub mod servers;

use std::net::{Ipv4Addr, SocketAddr};

use spillway_rig::{Config, Envoy};
pub use spillway_sim::{Seconds, table};

/// A running Envoy, and where it listens.
pub struct Proxy {
    pub envoy: Envoy,
    pub address: SocketAddr,
}

impl Proxy {
    pub async fn start(config: Config) -> anyhow::Result<Self> {
        let address = (Ipv4Addr::LOCALHOST, config.port()).into();
        let envoy = config.try_start().await?;
        Ok(Self { envoy, address })
    }
}
