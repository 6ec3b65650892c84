//! The bounds of a service.

use anyhow::{Context, ensure};
use spillway_sim::{Contention, Scenario, Service, Work};

use super::{
    COUNT, DAY, ERROR_STATUS, MAX_SERVERS, SHARE, SPAN, each, index_into, repeats, within,
};

pub fn check(service: &Service, scenario: &Scenario) -> anyhow::Result<()> {
    let contention = match service.contention {
        Contention::Queue => ("contention", 0.0, SHARE),
        Contention::Thrash { penalty } => ("penalty", penalty, 0.0..=100.0),
        Contention::Share { exponent } => ("exponent", exponent, 0.0..=4.0),
        Contention::Batch { drag } => ("drag", drag, SHARE),
        Contention::Gradual { serial } => ("serial", serial, SHARE),
    };
    within([
        ("replicas", service.replicas as f64, 1.0..=MAX_SERVERS),
        ("workers", service.workers.into(), COUNT),
        (
            "max_running",
            service.max_running.unwrap_or(1).into(),
            COUNT,
        ),
        ("degraded_cost", service.degraded_cost, SHARE),
        (
            "doubly_degraded_cost",
            service.doubly_degraded_cost.unwrap_or(0.0),
            SHARE,
        ),
        contention,
    ])?;
    check_work("work", Some(service.work))?;
    ensure!(
        service.changes.is_sorted_by_key(|change| change.at),
        "changes must be in order of time"
    );
    each("changes", &service.changes, |change| {
        within([
            ("at", change.at, SPAN),
            (
                "replica",
                change.replica.unwrap_or(0) as f64,
                index_into(service.replicas),
            ),
            ("slowdown", change.slowdown, 0.001..=1e6),
            ("workers", change.workers.unwrap_or(1).into(), COUNT),
            ("errors", change.errors, SHARE),
            ("refusal_status", change.refusal_status.into(), ERROR_STATUS),
        ])
    })?;
    each("pauses", &service.pauses, |pause| {
        within([
            ("at", pause.at, SPAN),
            ("seconds", pause.seconds, SPAN),
            repeats(pause.every, scenario),
        ])
    })?;
    each("backends", &service.backends, |backend| {
        within([("workers", backend.workers.into(), COUNT)])
    })
}

pub fn check_work(name: &'static str, work: Option<Work>) -> anyhow::Result<()> {
    let work = work.unwrap_or_default();
    within([
        ("mean_ms", work.mean_ms, 0.001..=DAY * 1e3),
        ("slow_ms", work.slow_ms, 0.0..=DAY * 1e3),
        ("slow_share", work.slow_share, SHARE),
        ("sigma", work.sigma, 0.0..=4.0),
    ])
    .context(name)
}
