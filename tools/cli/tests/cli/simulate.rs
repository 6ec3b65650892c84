use std::fs;

use super::spillway;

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

#[test]
fn a_scenario_file_is_run_or_its_fault_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("scenario.yaml");
    let run = |scenario: &str| {
        fs::write(&path, scenario).unwrap();
        spillway(
            &["simulate", "-", "--scenario", path.to_str().unwrap()],
            "{}",
        )
    };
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
