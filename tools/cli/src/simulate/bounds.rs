//! Refuses a scenario that the simulator cannot run, or could not finish.

use std::ops::RangeInclusive;

use anyhow::{Context, ensure};
use spillway_sim::{Contention, Fault, FaultKind, Load, Scenario, Service};

const DAY: f64 = 86_400.0;
const MAX_ATTEMPTS: f64 = 20_000_000.0;
const MAX_POINTS: f64 = 100_000.0;

const SHARE: RangeInclusive<f64> = 0.0..=1.0;
const SPAN: RangeInclusive<f64> = 0.0..=DAY;
const COUNT: RangeInclusive<f64> = 1.0..=1_000_000.0;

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
        ("proxies", scenario.proxies as f64, 1.0..=1_000.0),
        ("threads", scenario.threads as f64, 1.0..=64.0),
        ("race_window", scenario.race_window, 0.0..=1.0),
        ("wake_delay", scenario.wake_delay, 0.0..=1.0),
    ])?;
    ensure!(
        !scenario.services.is_empty() && !scenario.loads.is_empty(),
        "a scenario needs a service and a load"
    );
    each("services", &scenario.services, check_service)?;
    each("loads", &scenario.loads, |load| check_load(load, scenario))?;
    each("faults", &scenario.faults, |fault| {
        check_fault(fault, scenario)
    })?;
    let attempts: f64 = scenario
        .loads
        .iter()
        .map(|load| most_attempts(load, scenario))
        .sum();
    ensure!(
        attempts <= MAX_ATTEMPTS,
        "this could be {attempts:.0} attempts, and at most {MAX_ATTEMPTS} are simulated"
    );
    Ok(())
}

fn check_service(service: &Service) -> anyhow::Result<()> {
    let contention = match service.contention {
        Contention::Queue => ("contention", 0.0, SHARE),
        Contention::Share { exponent } => ("exponent", exponent, 0.0..=4.0),
        Contention::Gradual { serial } => ("serial", serial, SHARE),
    };
    within([
        ("workers", service.workers.into(), COUNT),
        (
            "max_running",
            service.max_running.unwrap_or(1).into(),
            COUNT,
        ),
        ("mean_ms", service.work.mean_ms, 0.001..=DAY * 1e3),
        ("slow_ms", service.work.slow_ms, 0.0..=DAY * 1e3),
        ("slow_share", service.work.slow_share, SHARE),
        ("sigma", service.work.sigma, 0.0..=4.0),
        ("degraded_cost", service.degraded_cost, SHARE),
        contention,
    ])?;
    ensure!(
        service.changes.is_sorted_by_key(|change| change.at),
        "changes must be in order of time"
    );
    each("changes", &service.changes, |change| {
        within([
            ("at", change.at, SPAN),
            ("slowdown", change.slowdown, 0.001..=1e6),
            ("workers", change.workers.unwrap_or(1).into(), COUNT),
            ("errors", change.errors, SHARE),
        ])
    })
}

fn check_load(load: &Load, scenario: &Scenario) -> anyhow::Result<()> {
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
    ])?;
    ensure!(
        load.rates.is_sorted_by_key(|rate| rate.at),
        "rates must be in order of time"
    );
    each("rates", &load.rates, |rate| {
        within([
            ("at", rate.at, SPAN),
            ("per_second", rate.per_second, 0.0..=1e9),
        ])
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

fn most_attempts(load: &Load, scenario: &Scenario) -> f64 {
    let ends = load
        .rates
        .iter()
        .skip(1)
        .map(|next| next.at)
        .chain([scenario.seconds]);
    let phases = load.rates.iter().zip(ends).map(|(rate, end)| {
        rate.per_second * (end.min(scenario.seconds) - rate.at).max(0.0) + f64::from(rate.burst)
    });
    phases.sum::<f64>() * f64::from(1 + load.retries)
}
