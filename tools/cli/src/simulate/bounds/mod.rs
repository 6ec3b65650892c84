//! Refuses a scenario that the simulator cannot run, or could not finish.

mod loads;
mod services;

use std::ops::RangeInclusive;

use anyhow::{Context, ensure};
use spillway_sim::{Fault, FaultKind, Outcome, Scenario, Seconds, Service, Simulation};

const DAY: f64 = 86_400.0;
const MAX_ATTEMPTS: f64 = 20_000_000.0;
const MAX_POINTS: f64 = 100_000.0;
/// Each point of the timeline has one for each load.
const MAX_TALLIES: f64 = 5_000_000.0;
/// Replicas and backends.
const MAX_SERVERS: f64 = 1_000.0;
/// Of one pause or burst.
const MAX_REPEATS: f64 = 100_000.0;

const SHARE: RangeInclusive<f64> = 0.0..=1.0;
const SPAN: RangeInclusive<f64> = 0.0..=DAY;
const COUNT: RangeInclusive<f64> = 1.0..=1_000_000.0;
const ERROR_STATUS: RangeInclusive<f64> = 400.0..=599.0;

/// Each is a field's name, its value and what is allowed.
fn within<const N: usize>(fields: [(&str, f64, RangeInclusive<f64>); N]) -> anyhow::Result<()> {
    for (name, value, range) in fields {
        ensure!(
            range.contains(&value),
            "{name}: found {value}, expected {} to {}",
            range.start(),
            range.end()
        );
    }
    Ok(())
}

fn index_into(count: usize) -> RangeInclusive<f64> {
    0.0..=count as f64 - 1.0
}

fn repeats(
    every: Option<Seconds>,
    scenario: &Scenario,
) -> (&'static str, f64, RangeInclusive<f64>) {
    let shortest = (scenario.seconds / MAX_REPEATS).max(0.001);
    ("every", every.unwrap_or(DAY), shortest..=DAY)
}

fn each<T>(
    name: &str,
    items: &[T],
    check: impl Fn(&T) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut items = items.iter().enumerate();
    items
        .try_for_each(|(position, item)| check(item).with_context(|| format!("{name}[{position}]")))
}

pub fn check(scenario: &Scenario) -> anyhow::Result<()> {
    within([
        ("seconds", scenario.seconds, 0.001..=DAY),
        ("judged_from", scenario.judged_from, 0.0..=scenario.seconds),
        (
            "interval",
            scenario.interval,
            scenario.seconds / MAX_POINTS..=DAY,
        ),
        (
            "judged_until",
            scenario.judged_until.unwrap_or(DAY),
            scenario.judged_from..=DAY,
        ),
        ("proxies", scenario.proxies as f64, 1.0..=1_000.0),
        ("threads", scenario.threads as f64, 1.0..=64.0),
        ("race_window", scenario.race_window, 0.0..=1.0),
        ("wake_delay", scenario.wake_delay, 0.0..=1.0),
        ("clock_skew", scenario.clock_skew, SPAN),
        ("proxy_cpu", scenario.proxy_cpu, 0.0..=1.0),
        ("mesh_retries", scenario.mesh_retries.into(), 0.0..=10.0),
    ])?;
    ensure!(
        !scenario.services.is_empty() && !scenario.loads.is_empty(),
        "a scenario needs a service and a load"
    );
    each("services", &scenario.services, |service| {
        services::check(service, scenario)
    })?;
    each("loads", &scenario.loads, |load| {
        loads::check(load, scenario)
    })?;
    each("faults", &scenario.faults, |fault| {
        check_fault(fault, scenario)
    })?;
    let servers = |service: &Service| (service.replicas + service.backends.len()) as f64;
    let points = (scenario.seconds / scenario.interval).ceil();
    within([
        (
            "replicas and backends",
            scenario.services.iter().map(servers).sum(),
            1.0..=MAX_SERVERS,
        ),
        (
            "loads",
            scenario.loads.len() as f64,
            1.0..=(MAX_TALLIES / points).floor(),
        ),
    ])?;
    let attempts: f64 = scenario
        .loads
        .iter()
        .map(|load| loads::most_attempts(load, scenario))
        .sum();
    ensure!(
        attempts <= MAX_ATTEMPTS,
        "this could be {attempts:.0} attempts, and at most {MAX_ATTEMPTS} are simulated"
    );
    Ok(())
}

/// Plays a scenario that has passed [`check`].
pub fn finish(simulation: Simulation) -> anyhow::Result<Outcome> {
    simulation
        .finish_within(MAX_ATTEMPTS as u64)
        .with_context(|| {
            format!(
                "the run was stopped: it takes more than {MAX_ATTEMPTS} attempts, or as much work. \
             Try fewer seconds, clients or proxies"
            )
        })
}

fn check_fault(fault: &Fault, scenario: &Scenario) -> anyhow::Result<()> {
    let (thread, seconds) = match fault.kind {
        FaultKind::Trap { thread } => (thread, 0.0),
        FaultKind::Stall { thread, seconds } => (thread, seconds),
        FaultKind::ClockStep { seconds } => (0, seconds.abs()),
    };
    within([
        ("at", fault.at, SPAN),
        ("proxy", fault.proxy as f64, index_into(scenario.proxies)),
        ("thread", thread as f64, index_into(scenario.threads)),
        ("seconds", seconds, SPAN),
    ])
}
