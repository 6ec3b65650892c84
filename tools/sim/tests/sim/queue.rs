//! Who is served first, across threads, and what the queue's defaults do.

use serde_json::json;
use spillway::time::{MILLISECOND, SECOND};
use spillway_sim::{Fate, Load, Record, Scenario};

use crate::support::*;

fn on_threads(thread_weights: &[f64], load: Load) -> Load {
    Load {
        thread_weights: thread_weights.into(),
        ..load
    }
}

fn one_caller(load: Load) -> Load {
    Load { callers: 1, ..load }
}

fn shed_for<'a>(records: &'a [Record], reason: &'a str) -> impl Iterator<Item = &'a Record> {
    records
        .iter()
        .filter(move |record| record.shed_reason.as_deref() == Some(reason))
}

#[test]
fn a_higher_class_goes_first_whichever_thread_it_waits_on() {
    let blocker = Load {
        poll: Some(0.5),
        ..burst(0.0, 1)
    };
    let waiters = |class, at, threads: &[f64]| {
        patient(5.0, on_threads(threads, in_class(class, burst(at, 20))))
    };
    let loads = [
        blocker,
        waiters("background", 0.1, &[1.0, 1.0, 1.0, 1.0]),
        waiters("normal", 0.2, &[1.0, 0.0, 1.0]),
        waiters("critical", 0.3, &[0.0, 1.0, 0.0, 1.0]),
    ];
    for seed in 0..5 {
        let scenario = racing(seed, scenario(1.0, service(1, 10.0), loads.clone()));
        let records = records(&scenario, fixed(1, json!({"timeout": "5s"})));
        let order: Vec<_> = records.iter().map(|record| record.load).collect();
        assert_eq!(
            order,
            [&[0][..], &[3; 20], &[2; 20], &[1; 20]].concat(),
            "seed {seed}"
        );
    }
}

#[test]
fn light_callers_are_served_in_full_wherever_a_hog_sends() {
    let everywhere = [1.0; 4];
    let layouts: [(&[f64], &[f64]); 3] = [
        (&everywhere, &[1.0]),
        (&[1.0], &everywhere),
        (&[0.0, 1.0, 1.0, 1.0], &[1.0]),
    ];
    for (hog_threads, light_threads) in layouts {
        let loads = [
            on_threads(light_threads, load(&[(0.0, 100.0)])),
            on_threads(hog_threads, one_caller(load(&[(0.0, 500.0)]))),
        ];
        let outcome = run(
            &racing(0, scenario(5.0, service(8, 40.0), loads)),
            fixed(10, json!({})),
        );
        let served = outcome.loads[0].served_share();
        assert!(served >= 0.99, "{served} with the hog on {hog_threads:?}");
    }
}

#[test]
fn two_heavy_callers_get_equal_shares_however_they_are_spread() {
    let loads = [
        on_threads(&[1.0], one_caller(load(&[(0.0, 200.0)]))),
        on_threads(&[0.0, 1.0, 1.0, 1.0], one_caller(load(&[(0.0, 600.0)]))),
    ];
    let outcome = run(
        &racing(0, scenario(6.0, service(8, 40.0), loads)),
        fixed(10, json!({})),
    );
    let share = outcome.loads[0].served as f64 / outcome.total.served as f64;
    assert!((0.4..0.6).contains(&share), "{share}");
}

#[test]
fn a_full_queue_makes_room_on_another_thread_for_a_higher_class() {
    let loads = [
        Load {
            poll: Some(0.5),
            ..burst(0.0, 1)
        },
        on_threads(&[1.0], in_class("background", burst(0.1, 10))),
        on_threads(&[0.0, 1.0, 1.0], in_class("critical", burst(0.2, 6))),
    ];
    let scenario = racing(0, scenario(1.0, service(1, 10.0), loads));
    let records = records(&scenario, fixed(1, json!({"size": 10, "timeout": "1s"})));
    let evicted: Vec<_> = shed_for(&records, "evicted")
        .map(|record| record.load)
        .collect();
    assert_eq!(evicted, [1; 6]);
    assert_eq!(
        records
            .iter()
            .filter(|record| record.fate.is_good())
            .count(),
        11
    );
}

#[test]
fn the_default_queue_refuses_early_once_swamped_at_any_pace() {
    for (workers, mean_ms) in [(2, 1.0), (16, 100.0), (50, 10_000.0)] {
        let (pace, capacity) = (mean_ms / 1e3, f64::from(workers) / mean_ms * 1e3);
        let seconds = (60.0 * pace).max(2.5);
        let loads = [patient(
            (20.0 * pace).max(0.5),
            load(&[(0.0, 2.0 * capacity)]),
        )];
        let scenario = scenario(seconds, service(workers, mean_ms), loads);
        let outcome = run(
            &judged_from(seconds * 0.6, scenario),
            fixed(2 * workers, json!({})),
        );
        assert_eq!(outcome.total.late, 0, "at {mean_ms} ms");
        assert_goodput(&outcome, 0.9);
    }
}

#[test]
fn the_default_queue_absorbs_a_burst() {
    let loads = [load(&[(0.0, 50.0)]), burst(2.0, 200)].map(|load| patient(2.0, load));
    let outcome = run(
        &scenario(4.0, service(10, 20.0), loads),
        fixed(10, json!({})),
    );
    assert_eq!(outcome.total.served, outcome.total.offered);
}

#[test]
fn the_default_queue_learns_to_refuse_before_its_clients_give_up() {
    let herd = load(&[(0.0, 120.0), (4.0, 2_000.0), (5.0, 120.0)]);
    let outcome = run_unconfigured(&scenario(8.0, service(16, 40.0), [herd]));
    let (late, shed) = (outcome.total.late, outcome.total.shed);
    assert!(late * 20 < shed, "{late} left, and {shed} were refused");
}

#[test]
fn the_default_queue_remembers_that_patience_through_a_short_break() {
    let waves = load(&[(0.0, 2_000.0), (1.0, 50.0), (4.0, 2_000.0), (5.0, 50.0)]);
    let second_wave = judged_from(4.0, scenario(8.0, service(16, 40.0), [patient(0.6, waves)]));
    let total = run(&second_wave, fixed(16, json!({}))).total;
    assert!(total.shed > 1_000, "{}", total.shed);
    assert_eq!(total.late, 0);
}

#[test]
fn four_slots_serve_thirty_second_streams() {
    let streams = Load {
        stream: 30.0,
        ..patient(300.0, load(&[(0.0, 0.3)]))
    };
    let scenario = scenario(900.0, service(4, 200.0), [streams]);
    let outcome = run(
        &Scenario {
            threads: 1,
            ..scenario
        },
        fixed(4, json!({})),
    );
    assert_eq!((outcome.peak_forwarded, outcome.total.late), (4, 0));
    assert!(outcome.total.served >= 115, "{}", outcome.total.served);
}

#[test]
fn a_waiter_is_refused_within_a_tick_of_its_timeout() {
    let scenario = racing(0, scenario(2.0, service(2, 40.0), [load(&[(0.0, 300.0)])]));
    let records = records(
        &scenario,
        fixed(2, json!({"size": 1_000, "timeout": "200ms"})),
    );
    let waits: Vec<_> = shed_for(&records, "queue_timeout")
        .map(|record| record.ended - record.sent)
        .collect();
    assert!(waits.len() > 300);
    assert!(
        waits
            .iter()
            .all(|wait| (200 * MILLISECOND..230 * MILLISECOND).contains(wait))
    );
    let longest_wait = records
        .iter()
        .filter_map(|record| Some(record.forwarded? - record.sent))
        .max();
    assert!(longest_wait.unwrap() <= 205 * MILLISECOND);
}

#[test]
fn jitter_spreads_out_clients_that_obey_retry_after() {
    let busiest_tenth = |jitter: bool| {
        let herd = Load {
            retries: 1,
            obeys_retry_after: true,
            ..burst(0.0, 500)
        };
        let policy = policy(json!({
            "concurrency": {"algorithm": "fixed", "limit": 10},
            "queue": {"size": 0},
            "responses": {"jitter": jitter},
        }));
        let records = records(&scenario(1.0, service(10, 40.0), [herd]), policy);
        assert!(records.iter().all(|record| record.fate != Fate::Late));
        let mut tenths = [0; 200];
        for retry in records.iter().filter(|record| record.attempt == 2) {
            tenths[(retry.sent * 10 / SECOND) as usize] += 1;
        }
        tenths.into_iter().max().unwrap()
    };
    assert_eq!(busiest_tenth(false), 490);
    assert!(busiest_tenth(true) < 300);
}

#[test]
fn critical_requests_outwait_the_slow_ones_that_hold_a_few_slots() {
    let loads = spillway_sim::cases::classes(&[(0.0, 60.0)], 5.0);
    let two_slots = policy(json!({
        "class": {"header": "x-request-class"},
        "concurrency": {"algorithm": "fixed", "limit": 2},
    }));
    let outcome = run(&scenario(200.0, mixed_service(2), loads), two_slots);
    let critical = outcome.loads[0].served_share();
    assert!(critical >= 0.99, "{critical}");
    assert_eq!(outcome.total.late, 0);
}
