//! What the controllers do under load is tested in the simulator.

use super::*;
use crate::policy::Policy;
use crate::time::{MILLISECOND, SECOND};

const START: Micros = 1_000 * SECOND;

fn serve(meter: &mut Meter, latency: Micros, ending: Ending) {
    meter.arrive(crate::policy::Class::Normal);
    let mut stamp = meter.forward(latency as u32, Label::default(), false, 0);
    meter.start(&mut stamp, START - latency);
    meter.finish(stamp, START, Some(START), ending);
}

fn pool(limit: Limit) -> Pool {
    Pool {
        limit,
        ..Policy::from_plugin_config(b"{}").unwrap().default_pool
    }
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
        meter.arrive(crate::policy::Class::Normal);
        meter.shed();
    }
    let mut controller = Controller::zeroed();
    controller.absorb(
        &pool(Limit::None),
        &Parameters::default(),
        &meter.report(START, 0),
    );

    let health = controller.health(START + SECOND);
    assert_eq!((health.shed_ratio, health.error_ratio), (0.25, 0.1));
    assert!(health.latency_p95.abs_diff(285 * MILLISECOND) < 30 * MILLISECOND);
    assert!(health.latency_p99.abs_diff(297 * MILLISECOND) < 30 * MILLISECOND);
    assert_eq!(controller.health(START + 4 * SECOND), Health::default());
}

#[test]
fn a_stream_s_grace_follows_the_pool_s_ordinary_requests() {
    let after = |duration| {
        let mut streams = Streams::default();
        streams.learn(0, duration, 0);
        streams.grace() / MILLISECOND
    };
    assert_eq!(Streams::default().grace(), SECOND);
    assert_eq!(
        [MILLISECOND, 100 * MILLISECOND, 30 * SECOND].map(after),
        [150, 500, 1_000]
    );
}

#[test]
fn streams_are_work_once_the_service_has_ended_half_of_them() {
    let mut streams = Streams::default();
    let is_work = |streams: &Streams, hash| streams::is_of_streams(streams.endpoint(hash));
    (0..20).for_each(|_| streams.begin(4));
    (0..9).for_each(|_| streams.end(4));
    assert!(!is_work(&streams, 4));
    streams.end(4);
    assert!(is_work(&streams, 4) && !is_work(&streams, 6));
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
    let p = Parameters::default();
    for pool in [Limit::Auto { min, max }, aimd]
        .map(pool)
        .iter()
        .cycle()
        .take(2_000)
    {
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
            controller.absorb(pool, &p, &meter.report(START, 0));
            let occupancy = Occupancy {
                in_flight: rng.u32(..),
                uncounted: rng.u32(..2),
                waiting: rng.u32(..2),
                longest_wait: rng.u64(..),
            };
            let moment = Moment {
                now: START + step * SECOND,
                wall: rng.u64(..),
                occupancy,
            };
            let setting = controller.step(pool, &p, moment);
            controller.guidance(pool, &p);
            assert!((min..=max).contains(&setting.limit), "{setting:?}");
            assert!(
                setting.queue_size > 0 && setting.queue_timeout > 0,
                "{setting:?}"
            );
        }
    }
}

#[test]
fn a_pool_in_which_nothing_waits_keeps_a_small_record() {
    let (mut controller, auto) = (Controller::zeroed(), pool(Limit::Auto { min: 1, max: 9 }));
    let moment = Moment {
        now: START,
        wall: START,
        occupancy: Occupancy::default(),
    };
    controller.step(&auto, &Parameters::default(), moment);
    assert!(controller.as_bytes().len() < size_of::<Controller>() / 4);
}

#[test]
fn a_quiet_pool_confirms_a_failure_from_its_last_twenty_requests_and_a_lone_one_never() {
    let (pool, parameters) = (pool(Limit::None), Parameters::default());
    let mut controller = Controller::zeroed();
    let mut second = 0;
    let mut request = |latency, ending| {
        let mut meter = Meter::default();
        serve(&mut meter, latency, ending);
        second += SECOND;
        controller.absorb(&pool, &parameters, &meter.report(START + second, 0));
        let health = controller.health(START + second);
        let p99 = health.confirmed_latency(health.latency_p99);
        (
            health.confirmed_error_ratio() > Some(0.0),
            p99 > Some(SECOND),
        )
    };
    for count in 0..100 {
        let seen = match count % 40 {
            0 => request(5 * SECOND, Ending::Failed),
            _ => request(MILLISECOND, Ending::Served),
        };
        assert_eq!(seen, (false, false), "request {count}");
    }
    let failing = Vec::from_iter((0..60).map(|_| request(5 * SECOND, Ending::Failed)));
    assert_eq!(failing[10..], [(true, true); 50]);
    let healed = (0..60).map(|_| request(MILLISECOND, Ending::Served)).last();
    assert_eq!(healed, Some((false, false)));
}
