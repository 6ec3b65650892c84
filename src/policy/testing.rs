//! Policies for unit tests.

use proptest::test_runner::{Config as ProptestConfig, RngSeed};
use serde_json::Value;

use super::{Policy, PolicyError};

pub fn document(yaml: &str) -> Value {
    serde_saphyr::from_str(yaml).unwrap()
}

pub fn try_policy(yaml: &str) -> Result<Policy, PolicyError> {
    Policy::from_plugin_config(document(yaml).to_string().as_bytes())
}

pub fn policy(yaml: &str) -> Policy {
    try_policy(yaml).unwrap_or_else(|error| panic!("{error}, in {yaml}"))
}

/// The same cases on every run.
pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}
