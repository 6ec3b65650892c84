//! Proxies that share a service, and do not talk to each other.

use spillway_sim::{Change, Contention, Scenario, Service, cases};

use super::{changing, goodputs, normal_from};
use crate::support::*;

#[test]
fn ten_proxies_share_a_service_without_starving_one_another() {
    let loads = cases::classes(&[(0.0, 100.0), (10.0, 500.0)], 10.0);
    let shared = Scenario {
        proxies: 10,
        threads: 1,
        ..scenario(60.0, service(100, 500.0), loads)
    };
    let outcome = run(&judged_from(10.0, shared), cases::policy());
    assert_goodput(&outcome, 0.95);
    // A proxy that was starved would lose its whole tenth of them.
    let critical = outcome.loads[0].served_share();
    assert!(critical >= 0.99, "{critical}");
    let median = outcome.total.latency_ms(0.5);
    assert!(median < 3.0 * 500.0, "{median} ms");
}

fn long_overload(proxies: usize, contention: Contention, workers: u32, calm: f64) -> Scenario {
    let service = Service {
        contention,
        max_running: Some(6 * workers),
        ..service(workers, 200.0)
    };
    let loads = [patient(6.0, load(&[(0.0, calm), (20.0, 4.0 * calm)]))];
    Scenario {
        proxies,
        threads: 1,
        ..judged_from(120.0, scenario(220.0, service, loads))
    }
}

#[test]
fn proxies_do_not_drive_each_other_past_the_peak_in_a_long_overload() {
    let overload = long_overload(5, Contention::Gradual { serial: 0.01 }, 50, 50.0);
    let [worst, median, _] = goodputs(&overload);
    assert!(median >= 0.92 && worst >= 0.83, "{worst} {median}");
}

#[test]
fn proxies_with_two_slots_each_hold_a_service_near_its_peak() {
    let overload = long_overload(6, Contention::Gradual { serial: 0.04 }, 12, 13.0);
    // Runs differ by tens of points, so three would be a draw of lots.
    let goodputs = goodputs::<15>(&overload);
    assert!(goodputs[7] >= 0.8 && goodputs[3] >= 0.65, "{goodputs:?}");
}

#[test]
fn proxies_do_not_drift_far_past_the_peak_in_a_quarter_of_an_hour() {
    let overload = Scenario {
        seconds: 900.0,
        judged_from: 600.0,
        ..long_overload(3, Contention::Share { exponent: 1.2 }, 15, 35.0)
    };
    let [worst, _, _, median, ..] = goodputs::<7>(&overload);
    assert!(median >= 0.8 && worst >= 0.7, "{worst} {median}");
}

#[test]
fn the_backlogs_of_several_proxies_do_not_flood_a_healthy_service_that_slowed() {
    let thrashing = Service {
        contention: Contention::Share { exponent: 1.3 },
        ..service(400, 200.0)
    };
    let slower = Change {
        slowdown: 8.0,
        ..normal_from(20.0)
    };
    let loads = [patient(20.0, load(&[(0.0, 180.0)]))];
    let slowed = Scenario {
        proxies: 6,
        threads: 1,
        ..scenario(60.0, changing(thrashing, [slower]), loads)
    };
    let [worst, _, lower_quartile, ..] = goodputs::<9>(&slowed);
    assert!(
        lower_quartile >= 0.999 && worst >= 0.95,
        "{worst} {lower_quartile}"
    );
}

#[test]
fn proxies_that_start_cold_do_not_take_a_crowded_service_for_an_idle_one() {
    let mut thrashing = Service {
        contention: Contention::Share { exponent: 1.25 },
        max_running: Some(110),
        ..service(22, 70.0)
    };
    thrashing.work.sigma = 0.1;
    let loads = [patient(1.6, load(&[(0.0, 800.0)]))];
    let cold = Scenario {
        proxies: 8,
        threads: 1,
        ..scenario(20.0, thrashing, loads)
    };
    let median = goodputs::<9>(&judged_from(8.0, cold))[4];
    assert!(median >= 0.9, "{median}");
}
