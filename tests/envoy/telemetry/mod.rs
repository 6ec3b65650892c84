//! What operators see: stats, their labels, access-log fields and log lines.

mod labels;
mod logs;
mod reference;
mod stats;

use spillway_rig::Config;

/// Envoy otherwise updates histograms only every five seconds.
pub fn fresh_histograms(config: Config) -> Config {
    config.edit(|bootstrap| bootstrap["stats_flush_on_admin"] = true.into())
}
