use super::*;

/// A pool whose limit is known to be the service's capacity.
fn service(limit: u32, latency: Micros) -> Proxy {
    let mut proxy = Proxy::new(json!({"concurrency": {"algorithm": "fixed", "limit": limit}}));
    proxy.a.limit = limit;
    proxy.a.queue_size = (4 * limit).clamp(128, 10_000);
    proxy.a.overloaded = true;
    proxy.a.health.latency_p95 = latency;
    proxy
}

/// Limits and latencies of services from 5 to 50,000 requests a second.
const SERVICES: [(u32, Micros); 5] = [
    (1, 200 * MILLISECOND),
    (50, 10 * SECOND),
    (20, 40 * MILLISECOND),
    (60, MILLISECOND),
    (5000, 100 * MILLISECOND),
];

#[test]
fn a_burst_that_takes_two_latencies_or_a_second_to_clear_marks_nothing() {
    for (limit, latency) in SERVICES {
        let mut proxy = service(limit, latency);
        for _ in 0..3 {
            proxy.set_depth(proxy.a.queue_size);
            proxy.run((2 * latency).max(SECOND));
            proxy.set_depth(0);
            proxy.run((2 * latency).max(SECOND));
        }
        assert_eq!(proxy.changes(), [""; 0], "limit {limit}");
    }
}

#[test]
fn a_standing_queue_marks_at_every_size_and_the_marks_end() {
    for (limit, latency) in SERVICES {
        let mut proxy = service(limit, latency);
        proxy.set_depth(2 * limit);
        proxy.run((5 * latency).max(3 * SECOND));
        assert!(proxy.is_browned_out(), "limit {limit}");
        proxy.set_depth(0);
        proxy.run(45 * SECOND);
        assert_eq!(
            proxy.changes(),
            ["brownout on", "brownout recovering", "brownout off"]
        );
    }
}

#[test]
fn a_queue_behind_a_limit_that_is_still_rising_marks_nothing() {
    let mut proxy = service(20, STEP);
    proxy.a.overloaded = false;
    proxy.set_depth(100);
    proxy.run(30 * SECOND);
    assert!(!proxy.is_browned_out());
}

#[test]
fn a_queue_that_is_deep_a_third_of_the_time_marks_nothing_in_ten_minutes() {
    let (mut proxy, mut rng) = (service(4, MILLISECOND), fastrand::Rng::with_seed(5));
    for _ in 0..6000 {
        proxy.set_depth(if rng.u8(..3) == 0 { 20 } else { 0 });
        proxy.run(STEP);
    }
    assert_eq!(proxy.changes(), [""; 0]);
}

#[test]
fn heavy_shedding_marks_even_if_the_queue_stays_shallow() {
    let mut proxy = service(100, STEP);
    (proxy.a.in_flight, proxy.a.health.shed_ratio) = (100, 0.5);
    proxy.a.health.arrived = 1000.0;
    proxy.run(3 * SECOND);
    assert!(proxy.is_browned_out());
}

#[test]
fn with_no_queue_it_watches_the_slots_that_are_not_reserved() {
    for (in_flight, marks) in [(140, false), (160, true)] {
        let mut proxy = service(200, STEP);
        proxy.reload(
            json!({"concurrency": {"algorithm": "fixed", "limit": 200, "critical_reserve": 40}}),
        );
        (proxy.a.queue_size, proxy.a.in_flight) = (0, in_flight);
        proxy.run(3 * SECOND);
        assert_eq!(proxy.is_browned_out(), marks);
    }
}
