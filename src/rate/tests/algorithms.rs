use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::models::Model;
use super::{ALGORITHMS, Guard};
use crate::testing::World;
use crate::time::{MILLISECOND, MINUTE, Micros, SECOND};

const YEAR: Micros = 365 * 24 * 60 * MINUTE;

/// A rule's fields. Some amounts are so large that they times the period pass 64 bits.
fn rule(algorithm: &'static str) -> impl Strategy<Value = String> {
    let periods = prop::sample::select(vec!["1ms", "7ms", "1s", "1m", "30days"]);
    let units = if algorithm == "sliding_window_log" {
        vec![1]
    } else {
        vec![1, 1, 100_000_007]
    };
    let figures = (
        1..12_u32,
        0..12_u32,
        1..4_u32,
        prop::sample::select(units),
        periods,
    );
    figures.prop_map(move |(limit, burst, cost, unit, period)| {
        let (limit, burst) = match algorithm {
            "token_bucket" => (limit, burst.max(cost)),
            "leaky_bucket" => (limit, burst),
            _ => (limit.max(cost), limit.max(cost)),
        };
        let [limit, burst, cost] = [limit, burst, cost].map(|amount| amount * unit);
        format!(
            "algorithm: {algorithm}, limit: {limit}, burst: {burst}, cost: {cost}, period: {period}"
        )
    })
}

fn any_rule() -> impl Strategy<Value = String> {
    prop::sample::select(&ALGORITHMS[..]).prop_flat_map(rule)
}

/// Gaps between requests: sixtieths of the period, and microseconds less, to land beside edges.
fn gaps() -> impl Strategy<Value = Vec<(u64, u64)>> {
    let sixtieths = prop_oneof![5 => Just(0), 4 => 0..15_u64, 1 => Just(60), 1 => 0..150_u64];
    prop::collection::vec((sixtieths, 0..2_u64), 1..60)
}

struct Trial {
    guard: Guard,
    world: World,
    model: Model,
}

impl Trial {
    fn new(rule: &str) -> Self {
        let guard = Guard::of_rule(rule);
        let rule = guard.policy.rate_limits.get(0).unwrap();
        let model = Model {
            algorithm: rule.algorithm,
            quota: rule.base.quota,
            admitted: Vec::new(),
        };
        let mut world = World::default();
        world.now = YEAR;
        Self {
            guard,
            world,
            model,
        }
    }

    fn wait(&mut self, (sixtieths, less): (u64, u64)) -> Micros {
        self.world.now += (self.model.quota.period * sixtieths / 60).saturating_sub(less);
        self.world.now
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 600,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn verdicts_and_waits_match_the_model(rule in any_rule(), gaps in gaps()) {
        let mut trial = Trial::new(&rule);
        for gap in gaps {
            let now = trial.wait(gap);
            let model = &mut trial.model;
            match trial.guard.call(&mut trial.world, "a") {
                Ok(receipt) => {
                    prop_assert!(model.admits(now));
                    prop_assert_eq!(receipt.hold_until, model.departure(now));
                    model.admitted.push(now);
                    let remaining = receipt.statuses().next().unwrap().remaining;
                    prop_assert_eq!(remaining >= model.quota.cost, model.admits(now));
                }
                Err(throttle) => {
                    prop_assert!(!model.admits(now));
                    prop_assert!(!model.admits(now + throttle.retry_after - 1));
                    prop_assert!(model.admits(now + throttle.retry_after));
                }
            }
        }
    }

    #[test]
    fn a_request_refunded_at_once_leaves_no_trace(rule in any_rule(), gaps in gaps()) {
        let mut trial = Trial::new(&rule);
        for gap in gaps {
            let now = trial.wait(gap);
            if let Ok(receipt) = trial.guard.call(&mut trial.world, "a") {
                trial.guard.limiter.refund(&mut trial.world.context(), receipt);
            }
            let passed = trial.guard.call(&mut trial.world, "a").is_ok();
            prop_assert_eq!(passed, trial.model.admits(now));
            trial.model.admitted.extend(passed.then_some(now));
        }
    }

    #[test]
    fn a_late_refund_never_lets_too_many_pass(
        rule in prop_oneof![rule("token_bucket"), rule("sliding_window_log")],
        gaps in gaps(),
        delay in 0..20_usize,
    ) {
        let mut trial = Trial::new(&rule);
        let mut shed = trial.guard.call(&mut trial.world, "a").ok();
        for (step, gap) in gaps.into_iter().enumerate() {
            let now = trial.wait(gap);
            if let Some(receipt) = shed.take_if(|_| step == delay) {
                trial.guard.limiter.refund(&mut trial.world.context(), receipt);
            }
            if trial.guard.call(&mut trial.world, "a").is_ok() {
                prop_assert!(trial.model.admits(now));
                trial.model.admitted.push(now);
            }
        }
    }

    #[test]
    fn a_leaky_bucket_keeps_its_spacing_whoever_leaves(
        rule in rule("leaky_bucket"),
        gaps in gaps(),
        leavers in prop::collection::vec(0..8_usize, 60),
    ) {
        let mut trial = Trial::new(&rule);
        let mut line = Vec::new();
        for (gap, from_back) in gaps.into_iter().zip(leavers) {
            let now = trial.wait(gap);
            if let Ok(receipt) = trial.guard.call(&mut trial.world, "a") {
                line.push((receipt.hold_until.unwrap_or(now), receipt));
            }
            if let Some(place) = line.len().checked_sub(1 + from_back * 2).filter(|&place| line[place].0 > now) {
                trial.guard.limiter.refund(&mut trial.world.context(), line.remove(place).1);
            }
        }
        let quota = trial.model.quota;
        let spacing = u128::from(quota.period) * u128::from(quota.cost) / u128::from(quota.limit);
        for pair in line.windows(2) {
            prop_assert!(u128::from(pair[1].0 - pair[0].0) >= spacing);
        }
    }
}

/// The table in docs/rate-limits.md.
#[test]
fn the_algorithms_differ_at_a_windows_edge() {
    let passed = ALGORITHMS.map(|algorithm| {
        let mut guard = Guard::of_rule(&format!("algorithm: {algorithm}, limit: 10, period: 1m"));
        let mut world = World::default();
        let start = world.now;
        guard.call(&mut world, "a").unwrap();
        [59, 61, 90].map(|second| {
            world.now = start + second * SECOND;
            guard.passed(&mut world, &[("x-caller", "a")], 20)
        })
    });
    assert_eq!(
        passed,
        [[10, 0, 5], [11, 0, 5], [9, 10, 0], [9, 1, 0], [9, 1, 4]]
    );
}

#[test]
fn a_rate_that_does_not_divide_its_period_never_drifts() {
    let mut guard = Guard::of_rule("limit: 7, period: 1ms, burst: 2");
    let mut world = World::default();
    let mut passed = 0;
    for _ in 0..=10_000 {
        passed += guard.passed(&mut world, &[], 2);
        world.now += 100;
    }
    assert_eq!(passed, 2 + 7_000);
}

/// When requests passed, of Poisson arrivals at `load` times a limit of 100 a second.
fn admissions(algorithm: &str, load: f64) -> Vec<Micros> {
    let mut guard = Guard::of_rule(&format!("algorithm: {algorithm}, limit: 100"));
    let (mut world, mut rng) = (World::default(), fastrand::Rng::with_seed(7));
    let (end, mut passed) = (world.now + MINUTE, Vec::new());
    while world.now < end {
        world.now += (-rng.f64().ln() * (10 * MILLISECOND) as f64 / load) as Micros;
        passed.extend(guard.call(&mut world, "a").ok().map(|_| world.now));
    }
    passed
}

fn most_in_a_second(instants: &[Micros]) -> usize {
    let from = |(index, &at): (usize, &Micros)| {
        instants[index..].partition_point(|&later| later < at + SECOND)
    };
    instants.iter().enumerate().map(from).max().unwrap()
}

/// Prints the figures in docs/rate-limits.md.
#[test]
fn the_counter_stays_close_to_the_log() {
    for load in [0.8, 1.0, 3.0] {
        let log = admissions("sliding_window_log", load);
        let counter = admissions("sliding_window_counter", load);
        let error = counter.len() as f64 / log.len() as f64 - 1.0;
        let peak = most_in_a_second(&counter);
        println!(
            "load {load}: {:+.1}% passed, at most {peak} in a second",
            error * 100.0
        );
        assert!(most_in_a_second(&log) <= 100);
        assert!(
            error.abs() < 0.05 && peak < 140,
            "load {load}: {error}, {peak}"
        );
    }
}
