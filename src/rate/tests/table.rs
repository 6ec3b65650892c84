use std::ops::Range;

use super::{ALGORITHMS, Guard, take_count};
use crate::store::Store;
use crate::testing::World;
use crate::time::{MILLISECOND, MINUTE};

const EVICTIONS: &str = "spillway_rate_table_evictions_total";

fn small_table(rules: &str) -> Guard {
    Guard::new(&format!("rate_table: {{size: 24}}\nrate_limits: [{rules}]"))
}

/// How many of these new callers pass, with one request each.
fn flood(guard: &mut Guard, world: &mut World, callers: Range<u32>) -> usize {
    callers
        .filter(|caller| guard.call(world, &caller.to_string()).is_ok())
        .count()
}

fn stored_bytes(world: &World) -> usize {
    world
        .store
        .entries()
        .iter()
        .map(|(_, value)| value.len())
        .sum()
}

#[test]
fn by_default_a_hundred_thousand_throttled_callers_are_all_remembered() {
    let (mut guard, mut world) = (Guard::of_rule("limit: 1, period: 1h"), World::default());
    assert_eq!(flood(&mut guard, &mut world, 0..100_000), 100_000);
    assert_eq!(flood(&mut guard, &mut world, 0..100_000), 0);
}

#[test]
fn a_flood_frees_no_throttled_caller_refuses_no_new_one_and_is_counted() {
    // With a limit of 1, each of the flood is throttled too.
    for (algorithm, limit) in ALGORITHMS
        .into_iter()
        .flat_map(|name| [(name, 1), (name, 5)])
    {
        let rule = format!("{{name: api, algorithm: {algorithm}, limit: {limit}, period: 1h}}");
        let (mut guard, mut world) = (small_table(&rule), World::default());
        let quota = guard.passed(&mut world, &[("x-caller", "hog")], 20);
        assert_eq!(flood(&mut guard, &mut world, 0..600), 600);
        assert!(guard.call(&mut world, "hog").is_err(), "{rule}");
        assert_eq!(
            guard.passed(&mut world, &[("x-caller", "late")], 20),
            quota,
            "{rule}"
        );
        assert!(take_count(&mut world, EVICTIONS) > 300);
        assert!(stored_bytes(&world) < 8_000);
    }
}

#[test]
fn throttled_callers_beyond_the_tables_room_are_counted() {
    let (mut guard, mut world) = (small_table("{name: api, limit: 1}"), World::default());
    flood(&mut guard, &mut world, 0..1_000);
    assert_eq!(
        take_count(&mut world, "spillway_rate_table_full_total"),
        1_000 - 4 * 24
    );
}

#[test]
fn those_who_spent_least_are_forgotten_first() {
    let (mut guard, mut world) = (small_table("{name: api, limit: 10}"), World::default());
    guard.passed(&mut world, &[("x-caller", "steady")], 3);
    flood(&mut guard, &mut world, 0..1_000);
    assert_eq!(guard.passed(&mut world, &[("x-caller", "steady")], 10), 7);
}

#[test]
fn buckets_that_have_refilled_make_room_unnoticed() {
    let (mut guard, mut world) = (small_table("{name: api, limit: 1}"), World::default());
    for round in 0..20 {
        flood(&mut guard, &mut world, round * 50..(round + 1) * 50);
        world.now += MINUTE;
    }
    assert_eq!(take_count(&mut world, EVICTIONS), 0);
}

#[test]
fn a_flood_cannot_reset_a_shared_limit() {
    let mut guard = small_table("{name: own, limit: 2}, {name: site, per: [], limit: 900}");
    assert_eq!(flood(&mut guard, &mut World::default(), 0..1_000), 900);
}

#[test]
fn long_logs_stay_within_the_table() {
    let rule = "{name: api, algorithm: sliding_window_log, limit: 1000, cost: 100, period: 1h}";
    let (mut guard, mut world) = (small_table(rule), World::default());
    for caller in 0..40 {
        world.now += 300 * MILLISECOND;
        let caller = caller.to_string();
        assert_eq!(guard.passed(&mut world, &[("x-caller", &caller)], 11), 10);
    }
    assert!(stored_bytes(&world) <= 8 + (16 << 10));
    assert!(guard.call(&mut world, "0").is_err());
}

#[test]
fn damaged_records_never_panic_and_limits_hold_afterwards() {
    let mut rng = fastrand::Rng::with_seed(9);
    for algorithm in ALGORITHMS {
        let mut guard = small_table(&format!("{{name: api, algorithm: {algorithm}, limit: 3}}"));
        for _ in 0..200 {
            let mut world = World::default();
            let quota = guard.passed(&mut world, &[("x-caller", "a")], 9);
            let earlier = guard.call(&mut world, "b").unwrap();
            for (key, mut bytes) in world.store.entries() {
                let spoilt = rng.usize(..bytes.len())..bytes.len();
                let length = rng.usize(..=spoilt.len());
                rng.fill(&mut bytes[spoilt][..length]);
                bytes.truncate(rng.usize(..bytes.len() * 3));
                let version = world.store.read(&key).map(|(_, version)| version);
                world.store.write(&key, &bytes, version);
            }
            guard.limiter.refund(&mut world.context(), earlier);
            assert!(guard.passed(&mut world, &[("x-caller", "a")], 9) <= quota);
            assert_eq!(guard.passed(&mut world, &[("x-caller", "new")], 9), quota);
        }
    }
}
