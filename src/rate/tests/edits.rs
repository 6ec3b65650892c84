//! What a caller has spent outlives edits to the rule.

use super::{ALGORITHMS, Guard, Headers};
use crate::testing::World;
use crate::time::{MINUTE, SECOND};

const A: Headers = &[("x-caller", "a")];
const PRO: Headers = &[("x-caller", "a"), ("x-plan", "pro")];

/// A rule that admits `count` at one instant, and that many in each period.
fn rule(algorithm: &str, count: u32, period: &str) -> Guard {
    let burst = count - u32::from(algorithm == "leaky_bucket");
    Guard::of_rule(&format!(
        "algorithm: {algorithm}, limit: {count}, burst: {burst}, period: {period}"
    ))
}

#[test]
fn what_was_spent_counts_against_the_new_figures() {
    for algorithm in ALGORITHMS {
        for (spent, count, period, left) in [
            (5, 3, "1h", 0),
            (2, 3, "1h", 1),
            (5, 8, "1h", 3),
            (5, 5, "1m", 0),
            (3, 5, "7d", 2),
            (5, 3, "1s", 0),
            (4, 100, "1s", 96),
        ] {
            let mut world = World::default();
            assert_eq!(rule(algorithm, 5, "1h").passed(&mut world, A, spent), spent);
            let passed = rule(algorithm, count, period).passed(&mut world, A, 200);
            assert_eq!(passed, left, "{algorithm}: {spent}, {count} in {period}");
        }
    }
}

#[test]
fn an_edit_of_the_burst_alone_keeps_what_was_spent() {
    for (burst, left) in [(3, 0), (8, 3)] {
        let mut world = World::default();
        Guard::of_rule("limit: 5, period: 1h").passed(&mut world, A, 5);
        let mut edited = Guard::of_rule(&format!("limit: 5, period: 1h, burst: {burst}"));
        assert_eq!(edited.passed(&mut world, A, 9), left);
    }
}

#[test]
fn after_an_edit_the_wait_is_exact_and_no_longer_than_under_either_rule() {
    for algorithm in ALGORITHMS {
        // A sliding counter can need two periods.
        for (count, period, longest) in [
            (2, "1h", 120 * MINUTE),
            (2, "7d", 120 * MINUTE),
            (100, "1s", 2 * SECOND),
            (50, "1s", 3 * SECOND),
        ] {
            let mut world = World::default();
            rule(algorithm, 100, "1h").passed(&mut world, A, 100);
            let mut edited = rule(algorithm, count, period);
            let wait = edited.call(&mut world, "a").unwrap_err().retry_after;
            let case = format!("{algorithm}: {count} in {period}, {wait}");
            assert!(wait <= longest, "{case}");
            if period == "1s" {
                world.now += wait - 1;
                assert!(edited.call(&mut world, "a").is_err(), "{case}");
                world.now += 1;
            } else {
                world.now += wait;
            }
            assert!(edited.call(&mut world, "a").is_ok(), "{case}");
        }
    }
}

#[test]
fn a_longer_period_applies_to_what_was_spent_before_it() {
    for algorithm in ALGORITHMS {
        let mut world = World::default();
        rule(algorithm, 5, "1m").passed(&mut world, A, 5);
        let mut edited = rule(algorithm, 5, "1h");
        for _ in 0..5 {
            assert_eq!(edited.passed(&mut world, A, 1), 0, "{algorithm}");
            world.now += 2 * MINUTE;
        }
    }
}

/// The old policy serves its connections until its listener has drained.
#[test]
fn two_policies_side_by_side_admit_no_more_than_the_larger_limit() {
    for algorithm in ALGORITHMS {
        let (mut old, mut new) = (rule(algorithm, 50, "1h"), rule(algorithm, 5, "1h"));
        let mut world = World::default();
        let both = |_| old.passed(&mut world, A, 2) + new.passed(&mut world, A, 1);
        assert_eq!((0..100).map(both).sum::<usize>(), 50, "{algorithm}");
    }
}

#[test]
fn an_override_keeps_its_buckets_through_edits_of_its_figures_its_match_and_its_place() {
    let with = |overrides: &[(&str, u32)]| {
        let spell = |(plans, limit): &(&str, u32)| {
            format!("{{match: {{header: {{x-plan: [{plans}]}}}}, limit: {limit}}}")
        };
        let overrides = Vec::from_iter(overrides.iter().map(spell)).join(", ");
        Guard::of_rule(&format!("limit: 2, period: 1h, overrides: [{overrides}]"))
    };
    let mut world = World::default();
    assert_eq!(with(&[("pro", 10)]).passed(&mut world, PRO, 20), 10);
    for (overrides, left) in [
        (&[("pro", 8)][..], 0),
        (&[("pro, team", 8)], 0),
        (&[("gold", 8000), ("pro, team", 11)], 1),
        (&[("pro", 11), ("team", 9), ("gold", 8000)], 0),
    ] {
        let passed = with(overrides).passed(&mut world, PRO, 20);
        assert_eq!(passed, left, "{overrides:?}");
    }
    assert_eq!(with(&[("pro", 11)]).passed(&mut world, A, 20), 2);
}

#[test]
fn overrides_share_a_bucket_only_while_their_figures_are_equal() {
    let with = |put_limit: u32| {
        Guard::of_rule(&format!(
            "limit: 9, period: 1h, overrides: [
               {{match: {{method: POST}}, limit: 4}}, {{match: {{method: PUT}}, limit: {put_limit}}}]"
        ))
    };
    let (post, put): (Headers, Headers) = (&[(":method", "POST")], &[(":method", "PUT")]);
    let mut world = World::default();
    assert_eq!(with(4).passed(&mut world, post, 3), 3);
    assert_eq!(with(4).passed(&mut world, put, 3), 1);
    assert_eq!(with(5).passed(&mut world, post, 9), 0);
    assert_eq!(with(5).passed(&mut world, put, 9), 5);
}
