use super::{ALGORITHMS, Guard, Headers, take_count};
use crate::testing::World;
use crate::time::{MILLISECOND, SECOND};

const A: Headers = &[("x-caller", "a")];
const B: Headers = &[("x-caller", "b")];
const PER_CALLER: &str = "{name: caller, limit: 2, period: 1m}";
const SITE: &str = "{name: site, per: [], limit: 10, period: 1m}";

fn of_rules(rules: &[&str]) -> Guard {
    Guard::new(&format!("rate_limits: [{}]", rules.join(", ")))
}

fn callers_passed(guard: &mut Guard, world: &mut World) -> usize {
    (0..20)
        .filter(|caller| guard.call(world, &caller.to_string()).is_ok())
        .count()
}

#[test]
fn refusals_drain_no_other_rule_in_either_order() {
    for rules in [[PER_CALLER, SITE], [SITE, PER_CALLER]] {
        let (mut guard, mut world) = (of_rules(&rules), World::default());
        assert_eq!(guard.passed(&mut world, A, 100), 2);
        assert_eq!(callers_passed(&mut guard, &mut world), 8);

        assert_eq!(guard.passed(&mut world, B, 100), 0);
        world.now += 12 * SECOND;
        assert_eq!(guard.passed(&mut world, B, 100), 2);
    }
}

#[test]
fn the_longer_wait_wins_in_either_order() {
    let short = "{name: short, limit: 1, period: 2300ms}";
    let long = "{name: long, limit: 1, period: 9s}";
    for (rules, index) in [([short, long], 1), ([long, short], 0)] {
        let (mut guard, mut world) = (of_rules(&rules), World::default());
        guard.call(&mut world, "a").unwrap();
        let throttle = guard.call(&mut world, "a").unwrap_err();
        assert_eq!((throttle.rule, throttle.retry_after), (index, 9 * SECOND));
    }
}

#[test]
fn a_request_shed_after_a_wait_is_refunded_to_every_rule() {
    for algorithm in ALGORITHMS {
        let rule = format!("{{name: own, algorithm: {algorithm}, limit: 3, period: 1h}}");
        let (mut guard, mut world) = (of_rules(&[&rule, SITE]), World::default());
        let fresh = guard.passed(&mut World::default(), A, 20);
        guard.call(&mut world, "a").unwrap();
        let shed = guard.call(&mut world, "a").unwrap();
        world.now += 250 * MILLISECOND;
        guard.limiter.refund(&mut world.context(), shed);
        assert_eq!(guard.passed(&mut world, A, 20), fresh - 1, "{algorithm}");
        assert_eq!(
            callers_passed(&mut guard, &mut world),
            10 - fresh,
            "{algorithm}"
        );
    }
}

#[test]
fn a_refund_buys_nothing_in_a_later_window() {
    for algorithm in ALGORITHMS {
        let (mut guard, mut world) = (Guard::admitting(2, algorithm, ""), World::default());
        let shed = guard.call(&mut world, "a").unwrap();
        world.now += 150 * SECOND;
        assert_eq!(guard.passed(&mut world, A, 5), 2);
        guard.limiter.refund(&mut world.context(), shed);
        assert_eq!(guard.passed(&mut world, A, 5), 0, "{algorithm}");
    }
}

#[test]
fn each_per_separates_by_its_own_value_alone() {
    let base = [
        ("x-caller", "a"),
        (":path", "/a"),
        ("peer", "10.0.0.1:1"),
        (":authority", "a"),
        ("x-key", "a"),
    ];
    let others = ["b", "/b", "10.0.0.2:1", "b", "b"];
    for (pers, separating) in [
        ("", &[][..]),
        ("caller", &[0]),
        ("path", &[1]),
        ("address", &[2]),
        ("host", &[3]),
        ("{header: X-Key}", &[4]),
        ("caller, path", &[0, 1]),
    ] {
        let mut guard = Guard::of_rule(&format!("per: [{pers}], limit: 1, period: 1m"));
        let mut world = World::default();
        assert_eq!(guard.passed(&mut world, &base, 2), 1);
        for (index, other) in others.into_iter().enumerate() {
            let mut changed = base;
            changed[index].1 = other;
            let expected = usize::from(separating.contains(&index));
            assert_eq!(
                guard.passed(&mut world, &changed, 2),
                expected,
                "[{pers}], {changed:?}"
            );
        }
    }
}

#[test]
fn an_override_of_the_limit_has_its_own_bucket_and_one_of_the_cost_shares() {
    let mut guard = Guard::of_rule(
        "limit: 10, period: 1m, overrides: [
           {match: {header: {x-plan: pro}}, limit: 50}, {match: {method: POST}, cost: 4}]",
    );
    let mut world = World::default();
    assert_eq!(guard.passed(&mut world, &[(":method", "POST")], 5), 2);
    assert_eq!(guard.passed(&mut world, &[(":method", "GET")], 5), 2);
    assert_eq!(
        guard.passed(&mut world, &[(":method", "POST"), ("x-plan", "pro")], 99),
        50
    );
}

#[test]
fn an_observed_rule_reports_what_it_would_refuse_and_changes_nothing() {
    let watched = "{name: watched, mode: observe, algorithm: leaky_bucket, limit: 1, period: 1m}";
    let (mut guard, mut world) = (of_rules(&[SITE, watched]), World::default());
    for expected in [None, None, Some(1), Some(1)] {
        let receipt = guard.call(&mut world, "a").unwrap();
        assert_eq!((receipt.observed, receipt.hold_until), (expected, None));
        assert!(receipt.statuses().map(|status| status.rule).eq([0]));
    }
    assert_eq!(take_count(&mut world, "spillway_rate_paced_total"), 1);
    assert_eq!(callers_passed(&mut guard, &mut world), 6);
}

#[test]
fn observed_rules_are_charged_all_or_none_too() {
    let mut guard = Guard::new(&format!(
        "mode: observe\nrate_limits: [{SITE}, {PER_CALLER}]"
    ));
    let mut world = World::default();
    assert_eq!(guard.passed(&mut world, A, 100), 100);
    assert_eq!(guard.call(&mut world, "b").unwrap().observed, None);
}

#[test]
fn a_reload_keeps_the_buckets_of_rules_whose_name_and_algorithm_are_the_same() {
    let mut world = World::default();
    of_rules(&[PER_CALLER, SITE]).passed(&mut world, A, 2);
    let wider = "{name: caller, limit: 2, period: 60s, match: {not: {path: /x}}}";
    for kept in [&[SITE, PER_CALLER][..], &["{name: new, limit: 99}", wider]] {
        assert_eq!(of_rules(kept).passed(&mut world, A, 1), 0);
    }
    for changed in ["name: other", "name: caller, algorithm: fixed_window"] {
        let rule = format!("{{limit: 2, period: 1m, {changed}}}");
        assert_eq!(of_rules(&[&rule]).passed(&mut world, A, 2), 2);
    }
}
