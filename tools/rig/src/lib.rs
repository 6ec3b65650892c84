//! Runs the filter in a real Envoy, with a service behind it and a client in front.
//!
//! A [`Config`] starts an [`Envoy`], which makes [`Call`]s to a [`Service`]. Whatever is started
//! stops when it is dropped. Methods panic when the rig itself fails, which fails the test; those
//! named `try_` return the error.

mod certificate;
mod client;
mod compose;
mod config;
mod envoy;
mod etcd;
pub mod etcd_sim;
mod install;
mod link;
pub mod module;
mod port;
mod process;
mod prometheus;
mod quota;
mod service;
mod stats;
mod traffic;
mod wait;

use std::path::{Path, PathBuf};

pub use certificate::self_signed;
pub use client::{Batch, Call, Client, Connection, Pending, Protocol, Reply, Stream};
pub use compose::Compose;
pub use config::{Config, Discovery, yaml};
pub use envoy::{Envoy, Rejected};
pub use etcd::Etcd;
pub use install::{Install, Way, build_image};
pub use link::Link;
pub use port::{free_port, wait_for_port};
pub use process::{Process, run};
pub use prometheus::Prometheus;
pub use quota::QuotaService;
pub use service::{Seen, Service};
pub use stats::Stats;
pub use traffic::{Manners, Outcome, Traffic};
pub use wait::{PATIENCE, eventually, eventually_eq};

/// The absolute path of a file in the checkout.
pub fn checkout(path: impl AsRef<Path>) -> PathBuf {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    package.ancestors().nth(2).unwrap_or(package).join(path)
}

/// Keeps other threads and processes out of a part of `.cache` until the file is dropped.
fn lock_cache(part: &str) -> std::io::Result<std::fs::File> {
    std::fs::create_dir_all(checkout(".cache"))?;
    let file = std::fs::File::create(checkout(format!(".cache/{part}.lock")))?;
    file.lock()?;
    Ok(file)
}
