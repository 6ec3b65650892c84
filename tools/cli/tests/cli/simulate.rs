use std::fs;

use super::{Run, spillway};

const FIXED: &str = "
class: {rules: {match: {path: /pay}, class: critical}}
concurrency: {algorithm: fixed, limit: 5}
queue: {size: 10, timeout: 200ms}
rate_limits: {name: login, match: {path: /login}, per: [], limit: 1, period: 1h}";

/// The percentage in a column of the last row that has this title.
fn percentage(printed: &str, title: &str, column: &str) -> f64 {
    let start = printed.lines().find_map(|line| line.find(column)).unwrap();
    let row = printed
        .lines()
        .rfind(|line| line.trim().starts_with(title))
        .unwrap();
    row[start..]
        .split(['%', ' '])
        .next()
        .unwrap()
        .parse()
        .unwrap_or(0.0)
}

#[test]
fn a_spike_is_shown_without_and_with_the_policy() {
    let folder = tempfile::tempdir().unwrap();
    let plot = folder.path().join("run.svg");
    let kinds = [
        "--request",
        "10% POST /pay",
        "--request",
        "5% /login",
        "--request",
        "/<b>",
    ];
    let flags = [
        "simulate",
        "-",
        "--workers",
        "4",
        "--duration",
        "9s",
        "--plot",
        plot.to_str().unwrap(),
    ];
    let printed = spillway(&[&flags[..], &kinds].concat(), FIXED).printed();
    assert!(
        percentage(&printed, "without the policy", "late") > 70.0,
        "{printed}"
    );
    assert!(
        percentage(&printed, "with the policy", "shed") > 40.0,
        "{printed}"
    );
    assert!(
        percentage(&printed, "POST /pay", "served") > 99.0,
        "{printed}"
    );
    assert!(
        percentage(&printed, "GET /login", "throttled") > 95.0,
        "{printed}"
    );
    assert!(
        printed
            .lines()
            .any(|line| line.starts_with("waiting") && line.contains('█'))
    );
    assert!(fs::read_to_string(plot).unwrap().contains("served without"));
}

fn run(scenario: &str) -> Run {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("scenario.yaml");
    fs::write(&path, scenario).unwrap();
    spillway(
        &["simulate", "-", "--scenario", path.to_str().unwrap()],
        "{}",
    )
}

#[test]
fn the_documented_scenarios_run() {
    let example = |page: &str| {
        let (_, rest) = page.split_once("title=\"scenario.yaml\"\n").unwrap();
        run(rest.split("```").next().unwrap()).printed()
    };
    let slowdown = example(include_str!("../../../../docs/cli.md"));
    assert!(
        percentage(&slowdown, "without the policy", "late") > 50.0,
        "{slowdown}"
    );
    // One host of three hangs for half of the judged time.
    let hung = example(include_str!("../../../../docs/scenarios.md"));
    let late = percentage(&hung, "without the policy", "late");
    assert!((12.0..22.0).contains(&late), "{hung}");
}

#[test]
fn a_scenario_at_the_edges_of_its_bounds_runs_to_its_end() {
    let printed = run("
seconds: 0.5
race_window: 1
clock_skew: 86400
services:
  - work: {mean_ms: 86400000, sigma: 4}
    contention: {share: {exponent: 4}}
    changes: [{slowdown: 1e6}]
    pauses: [{seconds: 86400, every: 0.001}]
  - {work: {slow_share: 1}, replicas: 3, degraded_cost: 0}
loads:
  - {rates: [{burst: 5, every: 0.1}, {at: 86400, per_second: 1e6, ramp: true}], callers: 0}
  - {service: 1, bypass: true, think: 0.1, self_calls: {depth: 10}, rates: [{clients: 2}]}
  - {service: 1, headers_first: true, stream: 2, route_timeout: 0.001, rates: [{burst: 3}]}")
    .printed();
    assert!(
        percentage(&printed, "with the policy", "late") > 10.0,
        "{printed}"
    );
}

#[test]
fn a_scenario_file_is_run_or_its_fault_is_named() {
    let calm = run("{seconds: 5, loads: [{rates: [{per_second: 50}]}]}").printed();
    assert_eq!(percentage(&calm, "with the policy", "served"), 100.0);
    let faults = [
        (
            "loads: [{service: 1}]",
            "loads[0]: service: found 1, expected 0 to 0",
        ),
        (
            "loads: [{rates: [{per_second: 1e8}]}]",
            "at most 20000000 are simulated",
        ),
        (
            "{loads: [{}], services: [{workers: 0}]}",
            "services[0]: workers: found 0",
        ),
        (
            "loads: [{backend: 0}]",
            "backend: found 0, and its service has 0",
        ),
        ("loads: [{calls: 0}]", "calls: found 0"),
        ("loads: [{rates: [{every: 0}]}]", "rates[0]: every: found 0"),
        (
            "loads: [{rates: [{burst: 10000, every: 0.01}]}]",
            "at most 20000000",
        ),
        (
            "loads: [{bypass: true, rates: [{clients: 100}]}]",
            "at most 20000000",
        ),
        (
            "loads: [{costs: [{delay: {sigma: 9}}]}]",
            "costs[0]: delay: sigma: found 9",
        ),
        (
            "{loads: [{}], services: [{replicas: 0}]}",
            "replicas: found 0",
        ),
        (
            "{loads: [{}], services: [{changes: [{replica: 1}]}]}",
            "changes[0]: replica: found 1",
        ),
        (
            "{loads: [{}], services: [{pauses: [{every: 0}]}]}",
            "pauses[0]: every: found 0",
        ),
        ("secnods: 5", "secnods"),
    ];
    for (scenario, expected) in faults {
        let complaint = run(scenario).complaint();
        assert!(complaint.contains(expected), "{complaint}");
    }
}

#[test]
fn shares_must_add_up() {
    let complaint = spillway(&["simulate", "-", "--request", "10% /a"], "{}").complaint();
    assert!(complaint.contains("add up to 10%"), "{complaint}");
}

#[test]
fn a_policy_that_observes_changes_nothing_until_it_is_enforced() {
    let policy = format!("mode: observe{FIXED}");
    let flags = ["simulate", "-", "--workers", "2", "--duration", "3s"];
    let observed = spillway(&flags, &policy).printed();
    assert!(observed.contains("--enforce"));
    assert_eq!(percentage(&observed, "with the policy", "shed"), 0.0);
    let enforced = spillway(&[&flags[..], &["--enforce"]].concat(), &policy).printed();
    assert!(
        percentage(&enforced, "with the policy", "shed") > 30.0,
        "{enforced}"
    );
}
