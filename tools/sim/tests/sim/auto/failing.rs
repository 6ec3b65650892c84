//! A service that hangs or fails.

use spillway_sim::Change;

use super::{changing, goodputs, normal_from};
use crate::support::*;

#[test]
fn a_hung_service_drives_the_limit_down_and_it_recovers_with_the_service() {
    let changes = [
        Change {
            hung: true,
            ..normal_from(5.0)
        },
        normal_from(20.0),
    ];
    let hang = scenario(
        30.0,
        changing(service(32, 100.0), changes),
        [load(&[(0.0, 200.0)])],
    );
    let outcome = run_unconfigured(&judged_from(24.0, hang));
    let ((before, _), (_, hung)) = (limits(&outcome, 3.0..5.0), limits(&outcome, 15.0..19.0));
    assert!(hung * 5 < before, "from {before} to {hung}");
    assert_eq!(outcome.total.served, outcome.total.offered);
}

#[test]
fn a_hang_that_every_client_outlasts_costs_nothing() {
    let changes = [
        Change {
            hung: true,
            ..normal_from(5.0)
        },
        normal_from(20.0),
    ];
    let loads = [patient(60.0, load(&[(0.0, 100.0)]))];
    let hang = scenario(40.0, changing(service(32, 100.0), changes), loads);
    assert_left_alone(&run_unconfigured(&hang));
}

#[test]
fn quick_errors_do_not_pass_for_room() {
    let failing = Change {
        errors: 0.5,
        ..normal_from(0.0)
    };
    let loads = [load(&[(0.0, 100.0), (4.0, 900.0)])];
    let outcome = run_unconfigured(&judged_from(
        4.0,
        scenario(16.0, changing(service(8, 50.0), [failing]), loads),
    ));
    assert_goodput(&outcome, 0.95);
    assert!(limits(&outcome, 8.0..16.0).1 <= 24);
}

#[test]
fn a_service_that_fails_everything_at_once_and_heals_is_not_left_shedding() {
    for rate in [100.0, 1_000.0] {
        let changes = [
            Change {
                errors: 1.0,
                ..normal_from(2.0)
            },
            normal_from(8.0),
        ];
        let outage = scenario(
            11.0,
            changing(service(200, 100.0), changes),
            [load(&[(0.0, rate)])],
        );
        assert_left_alone(&run_unconfigured(&judged_from(8.0, outage)));
    }
}

#[test]
fn a_service_that_is_slower_after_a_hang_is_not_taken_for_a_smaller_one() {
    let mut uneven = service(100, 100.0);
    uneven.work.sigma = 1.2;
    let changes = [
        Change {
            hung: true,
            ..normal_from(20.0)
        },
        Change {
            slowdown: 3.0,
            ..normal_from(65.0)
        },
    ];
    let loads = [patient(30.0, load(&[(0.0, 150.0)]))];
    let hang = scenario(140.0, changing(uneven, changes), loads);
    let [worst, ..] = goodputs::<7>(&judged_from(95.0, hang));
    assert!(worst >= 0.999, "{worst}");
}

#[test]
fn timeouts_that_the_load_does_not_cause_do_not_keep_the_limit_down() {
    let mut uneven = service(200, 100.0);
    uneven.work.sigma = 1.2;
    let slower = Change {
        slowdown: 4.0,
        ..normal_from(10.0)
    };
    // Of the slowed requests, 2% take longer.
    let loads = [patient(2.3, load(&[(0.0, 150.0)]))];
    let slowed = scenario(90.0, changing(uneven, [slower]), loads);
    let [worst, next, ..] = goodputs::<7>(&judged_from(50.0, slowed));
    assert!(next >= 0.97 && worst >= 0.9, "{worst} {next}");
}
