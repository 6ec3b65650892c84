use serde_json::json;
use spillway_sim::{Change, Outcome, Scenario, Service};

use crate::support::*;

fn run_aimd(latency_target: &str, scenario: Scenario) -> Outcome {
    let concurrency = json!({"algorithm": "aimd", "latency_target": latency_target});
    run(&scenario, policy(json!({"concurrency": concurrency})))
}

fn overloaded(change: Change) -> Scenario {
    let service = Service {
        changes: vec![change],
        ..service(40, 200.0)
    };
    judged_from(
        10.0,
        scenario(25.0, service, [patient(3.0, load(&[(0.0, 400.0)]))]),
    )
}

#[test]
fn it_holds_latency_near_its_target() {
    let outcome = run_aimd("300ms", overloaded(Change::default()));
    let (lowest, highest) = limits(&outcome, 10.0..25.0);
    // 300 ms is the latency with 60 in flight.
    assert!(lowest >= 40 && highest <= 75, "{lowest} to {highest}");
    assert_goodput(&outcome, 0.97);
}

#[test]
fn it_backs_off_when_the_service_refuses() {
    let outcome = run_aimd(
        "10s",
        overloaded(Change {
            refuses_past: Some(25),
            ..Change::default()
        }),
    );
    let (lowest, highest) = limits(&outcome, 10.0..25.0);
    assert!(lowest >= 15 && highest <= 30, "{lowest} to {highest}");
}

#[test]
fn it_backs_off_when_the_service_hangs() {
    let outcome = run_aimd(
        "300ms",
        overloaded(Change {
            at: 5.0,
            hung: true,
            ..Change::default()
        }),
    );
    assert!(limits(&outcome, 23.0..25.0).1 <= 10);
}

#[test]
fn it_reaches_a_large_service_in_a_few_latencies() {
    let loads = [patient(3.0, load(&[(0.0, 1_000.0)]))];
    let outcome = run_aimd("500ms", scenario(5.0, service(1_000, 200.0), loads));
    assert_left_alone(&outcome);
}

#[test]
fn it_does_not_grow_while_most_slots_are_free() {
    let outcome = run_aimd(
        "300ms",
        scenario(30.0, service(40, 20.0), [load(&[(0.0, 50.0)])]),
    );
    assert_eq!(limits(&outcome, 1.0..30.0), (20, 20));
}
