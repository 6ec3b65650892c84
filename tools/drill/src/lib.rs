//! Measures Spillway through a real Envoy.
//!
//! [`load`] and [`service`] are the two ends of any benchmark. A [`drill`] describes both, [`run`]
//! puts Envoy between them, and [`score`] and [`report`] say how it went. [`cost`] measures the CPU
//! and memory that the filter takes.

pub mod cost;
pub mod demo;
pub mod drill;
pub mod load;
pub mod report;
pub mod run;
pub mod score;
pub mod service;
pub mod statistics;
pub mod table;
pub mod time;

use std::net::{Ipv4Addr, SocketAddr};

use spillway_rig::{Config, Envoy};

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
