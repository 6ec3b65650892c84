//! The bounds of a load.

use anyhow::ensure;
use spillway_sim::{Load, Scenario};

use super::services::check_work;
use super::{DAY, ERROR_STATUS, SHARE, SPAN, each, index_into, repeats, within};

/// The shortest pause of a closed-loop client, in seconds.
const LEAST_THINK: f64 = 0.000_01;

pub fn check(load: &Load, scenario: &Scenario) -> anyhow::Result<()> {
    within([
        (
            "service",
            load.service as f64,
            index_into(scenario.services.len()),
        ),
        ("deadline", load.deadline, 0.001..=DAY),
        ("retries", load.retries.into(), 0.0..=100.0),
        ("poll", load.poll.unwrap_or(0.0), SPAN),
        ("stream", load.stream, SPAN),
        ("calls", load.calls.into(), 1.0..=100.0),
        ("self_calls.depth", load.self_calls.depth.into(), 0.0..=10.0),
        ("think", load.think, SPAN),
        ("upload", load.upload, SPAN),
        (
            "route_timeout",
            load.route_timeout.unwrap_or(DAY),
            0.001..=DAY,
        ),
    ])?;
    let backends = scenario.services[load.service].backends.len();
    if let Some(backend) = load.backend {
        ensure!(
            backend < backends,
            "backend: found {backend}, and its service has {backends}"
        );
    }
    ensure!(
        load.rates.is_sorted_by_key(|rate| rate.at),
        "rates must be in order of time"
    );
    each("rates", &load.rates, |rate| {
        within([
            ("at", rate.at, SPAN),
            ("per_second", rate.per_second, 0.0..=1e9),
            ("clients", rate.clients.into(), 0.0..=100_000.0),
            repeats(rate.every, scenario),
        ])
    })?;
    ensure!(
        load.costs.is_sorted_by_key(|cost| cost.at),
        "costs must be in order of time"
    );
    each("costs", &load.costs, |cost| {
        check_work("work", cost.work)?;
        check_work("delay", cost.delay)?;
        within([
            ("at", cost.at, SPAN),
            ("hung", cost.hung, SHARE),
            ("rejected", cost.rejected, SHARE),
            (
                "rejection_status",
                cost.rejection_status.into(),
                ERROR_STATUS,
            ),
        ])
    })
}

/// What closed-loop clients send through a proxy depends on the run, which counts it as it goes.
/// It cannot count those that bypass the proxies, so they are taken at their fastest.
pub fn most_attempts(load: &Load, scenario: &Scenario) -> f64 {
    let clients = load
        .rates
        .iter()
        .map(|rate| rate.clients)
        .max()
        .unwrap_or(0);
    let each = if load.bypass {
        scenario.seconds / load.think.max(LEAST_THINK)
    } else {
        0.0
    };
    let requests = load.expected(&(0.0..scenario.seconds)) + f64::from(clients) * (1.0 + each);
    requests
        * load.calls_in_all()
        * f64::from(1 + load.retries)
        * f64::from(1 + scenario.mesh_retries)
}
