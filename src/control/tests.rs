//! What the controllers do under load is tested in the simulator.

use super::*;
use crate::time::{MILLISECOND, SECOND};

const START: Micros = 1_000 * SECOND;

fn serve(meter: &mut Meter, latency: Micros, ending: Ending) {
    meter.arrive();
    let stamp = meter.start(START - latency, 0);
    meter.finish(stamp, START, Some(START), ending);
}

#[test]
fn health_gives_percentiles_and_ratios_then_fades() {
    let mut meter = Meter::default();
    for count in 1..=300 {
        let ending = if count % 10 == 0 {
            Ending::Failed
        } else {
            Ending::Served
        };
        serve(&mut meter, count * MILLISECOND, ending);
    }
    for _ in 0..100 {
        meter.arrive();
        meter.shed();
    }
    let mut controller = Controller::zeroed();
    controller.absorb(&meter.report(START));

    let health = controller.health(START + SECOND);
    assert_eq!((health.shed_ratio, health.error_ratio), (0.25, 0.1));
    assert!(health.latency_p95.abs_diff(285 * MILLISECOND) < 30 * MILLISECOND);
    assert!(health.latency_p99.abs_diff(297 * MILLISECOND) < 30 * MILLISECOND);
    assert_eq!(controller.health(START + 4 * SECOND), Health::default());
}

#[test]
fn a_stream_s_grace_follows_the_pool_s_ordinary_requests() {
    let after = |duration| {
        let mut grace = Grace::default();
        grace.learn(duration);
        grace.span() / MILLISECOND
    };
    assert_eq!(Grace::default().span(), SECOND);
    assert_eq!(
        [MILLISECOND, 100 * MILLISECOND, 30 * SECOND].map(after),
        [150, 500, 1_000]
    );
}

#[test]
fn whatever_the_shared_record_holds_the_limit_keeps_its_bounds() {
    let (min, max) = (3, 500);
    let aimd = Limit::Aimd {
        min,
        max,
        latency_target: SECOND,
    };
    let mut rng = fastrand::Rng::with_seed(0);
    for limit in [Limit::Auto { min, max }, aimd].iter().cycle().take(2_000) {
        let mut controller = Controller::zeroed();
        // Mostly plausible values, so that every phase is reached.
        for word in bytemuck::cast_slice_mut::<_, u64>(std::slice::from_mut(&mut controller)) {
            let odd = [f64::NAN, f64::INFINITY, -1.0, rng.f64() * 100.0].map(f64::to_bits);
            let values = [0, rng.u64(..8), rng.u64(..), u64::MAX, odd[rng.usize(..4)]];
            *word = values[rng.usize(..values.len())];
        }
        for step in 0..5 {
            let mut meter = Meter::default();
            serve(&mut meter, rng.u64(..SECOND), Ending::Served);
            controller.absorb(&meter.report(START));
            let occupancy = Occupancy {
                in_flight: rng.u32(..),
                waiting: rng.u32(..2),
            };
            let setting = controller.step(limit, START + step * SECOND, rng.u64(..), occupancy);
            assert!((min..=max).contains(&setting.limit), "{setting:?}");
            assert!(
                setting.queue_size > 0 && setting.queue_timeout > 0,
                "{setting:?}"
            );
        }
    }
}

#[test]
fn the_limit_moves_on_after_a_round_whose_requests_told_nothing() {
    let auto = Limit::Auto { min: 1, max: 1_000 };
    let (mut controller, mut now, mut limit) = (Controller::zeroed(), START, 0);
    // Every slot is filled and then freed, while more requests wait.
    let mut turn_over = |latency: Micros, ending: Ending| {
        let mut meter = Meter::default();
        let stamps: Vec<_> = (0..limit.clamp(1, 50))
            .map(|_| meter.start(now, 0))
            .collect();
        (0..100).for_each(|_| meter.arrive());
        let occupancy = Occupancy {
            in_flight: stamps.len() as u32,
            waiting: 100,
        };
        controller.absorb(&meter.report(now));
        controller.step(&auto, now + 1, now + 1, occupancy);
        now += latency;
        for stamp in stamps {
            meter.finish(stamp, now, Some(now), ending);
        }
        controller.absorb(&meter.report(now));
        limit = controller.step(&auto, now, now, occupancy).limit;
        // The record is all that a controller keeps.
        controller = Controller::from_bytes(controller.as_bytes());
        limit
    };
    let mut last_of =
        |turns: usize, latency, ending| (0..turns).map(|_| turn_over(latency, ending)).last();
    assert!(last_of(10, SECOND, Ending::TimedOut) < Some(10));
    last_of(30, 10 * MILLISECOND, Ending::Failed);
    assert!(last_of(100, 100 * MILLISECOND, Ending::Served) >= Some(50));
}

#[test]
fn a_pool_in_which_nothing_waits_keeps_a_small_record() {
    let mut controller = Controller::zeroed();
    controller.step(
        &Limit::Auto { min: 1, max: 9 },
        START,
        START,
        Occupancy::default(),
    );
    assert!(controller.as_bytes().len() < size_of::<Controller>() / 7);
}
