//! What most tests begin with.

use std::fmt::Display;

use spillway_rig::{Config, Envoy, Service};

/// An Envoy with this policy, in front of a new service.
pub async fn start(policy: impl Display) -> (Envoy, Service) {
    start_with(Config::new(policy)).await
}

pub async fn start_with(config: Config) -> (Envoy, Service) {
    let service = Service::start();
    (config.upstream(service.port()).start().await, service)
}
