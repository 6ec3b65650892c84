use super::*;
use crate::control::Health;
use crate::store::Store;

fn with_recs() -> Proxy {
    Proxy::new(json!({"features": [feature("recs", 20, "0s")]}))
}

#[test]
fn a_trigger_fires_at_the_arrival_that_reaches_it_and_only_for_what_it_matches() {
    let mut proxy = with_recs();
    proxy.set_depth(19);
    assert!(!proxy.blocks("/recs"));
    proxy.set_depth(20);
    assert!(proxy.blocks("/recs"));
    assert!(!proxy.blocks("/cart"));
    let line = r#"features/recs in pool a: live -> killed by spillway: "queue_depth is 20""#;
    assert_eq!(proxy.world.log(), [line]);
}

#[test]
fn nothing_changes_between_the_thresholds() {
    for (first_depth, story) in [(0, &[][..]), (20, &["features/recs killed"])] {
        let (mut proxy, mut rng) = (with_recs(), fastrand::Rng::with_seed(7));
        proxy.set_depth(first_depth);
        for _ in 0..600 {
            proxy.set_depth(rng.u32(6..20));
            proxy.run(STEP);
        }
        assert_eq!(proxy.changes(), story);
    }
}

#[test]
fn one_arrival_above_exit_begins_the_hold_again() {
    let mut proxy = with_recs();
    proxy.set_depth(20);
    proxy.set_depth(5);
    proxy.run(9 * STEP);
    proxy.set_depth(6);
    proxy.set_depth(5);
    proxy.run(9 * STEP);
    assert!(proxy.blocks("/recs"));
    proxy.run(2 * STEP);
    assert!(!proxy.blocks("/recs"));
}

#[test]
fn every_built_in_signal_can_fire() {
    let health = Health {
        latency_p95: SECOND,
        latency_p99: 2 * SECOND,
        shed_ratio: 0.2,
        error_ratio: 0.4,
        arrived: 1000.0,
        ended: 1000.0,
        slowest_few: 3 * SECOND,
    };
    for (signal, reached, not_reached) in [
        ("queue_depth", "10", "11"),
        ("queue_delay", "100ms", "101ms"),
        ("in_flight", "30", "31"),
        ("latency_p95", "1s", "1001ms"),
        ("latency_p99", "2s", "2001ms"),
        ("shed_ratio", "20%", "21%"),
        ("error_ratio", "40%", "41%"),
    ] {
        for (enter, fires) in [(reached, true), (not_reached, false)] {
            let enter = enter.parse::<Value>().unwrap_or(enter.into());
            let mut proxy =
                Proxy::new(json!({"brownout": {"when": {"signal": signal, "enter": enter}}}));
            (proxy.a.queue_delay, proxy.a.in_flight, proxy.a.health) = (STEP, 30, health);
            proxy.set_depth(10);
            assert_eq!(proxy.is_browned_out(), fires, "{signal} at {enter}");
        }
    }
}

#[test]
fn a_trigger_watches_the_requests_own_pool_unless_it_names_another() {
    let mut named = feature("named", 20, "0s");
    named["when"]["pool"] = "b".into();
    let policy = json!({"features": [feature("own", 20, "0s"), named]});
    for (depths, killed) in [((20, 0), [true, false]), ((0, 20), [false, true])] {
        let mut proxy = Proxy::new(policy.clone());
        (proxy.a.queue_depth, proxy.b.queue_depth) = depths;
        proxy.notice();
        assert_eq!([proxy.blocks("/own"), proxy.blocks("/named")], killed);
    }
}

#[test]
fn a_falling_signal_fires_and_a_stale_one_lets_go() {
    let mut proxy = Proxy::new(json!({
        "signals": [{"name": "hits", "response_header": "x-hits", "max_age": "2s"}],
        "shed": [{"name": "cold", "when": {"signal": "hits", "enter": 0.5, "exit": 0.8, "hold": "0s"}}],
    }));
    for (reported, sheds) in [
        (None, false),
        (Some(0.6), false),
        (Some(0.5), true),
        (Some(0.7), true),
        (Some(0.8), false),
        (Some(0.1), true),
        (None, false),
    ] {
        proxy.reported = reported;
        proxy.run(3 * SECOND);
        assert_eq!(proxy.blocks("/"), sheds, "at {reported:?}");
    }
    assert!(
        proxy.audit_trail()[3]
            .reason
            .starts_with("hits has no recent value")
    );
}

#[test]
fn critical_requests_pass_a_hard_kill_as_a_soft_one_and_preflights_are_untouched() {
    let mut proxy = Proxy::new(json!({
        "class": {"header": "x-class"},
        "features": [{"name": "hard", "disabled": true}, {"name": "soft", "kill": "soft", "disabled": true}],
    }));
    assert_eq!(proxy.get("/").0.block, Some(Block::Killed { feature: 0 }));
    let (decision, marks) = proxy.ask(&[(":path", "/"), ("x-class", "critical")]);
    assert_eq!((decision.block, marks.disabled), (None, vec![0, 1]));
    let preflight = [
        (":method", "OPTIONS"),
        ("origin", "https://shop.example"),
        ("access-control-request-method", "GET"),
    ];
    assert_eq!(proxy.ask(&preflight), Default::default());
}

#[test]
fn observe_reports_and_changes_nothing() {
    let mut proxy = Proxy::new(json!({
        "mode": "observe",
        "brownout": {"when": {"enter": 10}},
        "features": [feature("recs", 20, "0s"), {"name": "soft", "kill": "soft", "disabled": true}],
    }));
    proxy.set_depth(20);
    proxy.write(Target::Shed, Position::Degraded, None);
    let (decision, marks) = proxy.get("/recs");
    assert_eq!(decision.block, None);
    assert_eq!(decision.observed, Some(Block::Killed { feature: 0 }));
    let observed = Marks {
        observed_brownout: true,
        observed_disabled: vec![1],
        ..Marks::default()
    };
    assert_eq!(marks, observed);
    assert!(
        proxy.audit_trail()[0]
            .reason
            .ends_with("it is in observe mode")
    );
}

#[test]
fn a_reload_keeps_switches_by_name_and_ends_those_that_it_drops() {
    let mut proxy =
        Proxy::new(json!({"features": [feature("gone", 20, "0s"), feature("recs", 20, "0s")]}));
    proxy.set_depth(20);
    proxy.set_depth(10);
    proxy.run(STEP);
    assert_eq!(
        proxy.world.gauge("spillway_feature_killed_percent", "gone"),
        Some(100)
    );
    proxy.reload(json!({"features": [feature("recs", 30, "0s"), feature("new", 20, "0s")]}));
    assert_eq!([proxy.blocks("/recs"), proxy.blocks("/new")], [true, false]);
    proxy.run(STEP);
    assert_eq!(proxy.changes()[2..], ["features/gone live"]);
    assert_eq!(
        proxy.world.gauge("spillway_feature_killed_percent", "gone"),
        Some(0)
    );
}

#[test]
fn two_workers_that_notice_together_make_one_change() {
    let mut proxy = with_recs();
    let mut other = SwitchTable::new(&World::namespace(), &proxy.policy);
    proxy.set_depth(20);
    let [pool, _] = views(&proxy.policy, proxy.a, proxy.b);
    assert!(!other.notice(&mut proxy.world.context(), &proxy.policy, &pool));
    assert_eq!(proxy.changes(), ["features/recs killed"]);
}

#[test]
fn the_leader_does_not_take_a_pool_that_it_has_yet_to_read_for_a_calm_one() {
    let mut proxy = Proxy::new(json!({"brownout": {"when": {"enter": 10, "hold": "0s"}}}));
    let mut leader = SwitchTable::new(&World::namespace(), &proxy.policy);
    proxy.set_depth(10);
    leader.step(&mut proxy.world.context(), &proxy.policy, &[]);
    assert_eq!(proxy.changes(), ["brownout on"]);
    assert_eq!(leader.watched_pools(&proxy.policy), ["a"]);
}

#[test]
fn a_calm_proxy_shares_nothing() {
    let mut proxy = with_recs();
    proxy.set_depth(19);
    proxy.run(10 * SECOND);
    assert_eq!(proxy.world.store.entries(), []);
}

#[test]
fn damaged_records_never_trap_and_triggers_still_fire() {
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..300 {
        let mut proxy = with_recs();
        proxy.set_depth(20);
        proxy.write(Target::Brownout, Position::Forced, Some(SECOND));
        for (key, mut bytes) in proxy.world.store.entries() {
            let at = rng.usize(..bytes.len());
            match rng.u8(..3) {
                0 => bytes.truncate(at),
                1 => bytes[at] = rng.u8(..),
                _ => drop(bytes.splice(at..at, *b"9999999999")),
            }
            let version = proxy.world.store.read(&key).map(|(_, version)| version);
            assert!(proxy.world.store.write(&key, &bytes, version));
        }
        proxy.run(3 * STEP);
        assert!(proxy.blocks("/recs"));
    }
}

#[test]
fn the_lowest_in_flight_trigger_is_that_of_the_switches_that_watch_the_pool() {
    let policy = policy(
        "brownout: {when: {signal: in_flight, enter: 50}}\n\
         pools: [{name: writes, match: {method: POST}, brownout: {when: {signal: in_flight, enter: 8}}}]\n\
         features: [{name: recs, when: {enter: 6}}]",
    );
    assert_eq!(
        lowest_in_flight_trigger(&policy, &policy.default_pool),
        Some(50)
    );
    assert_eq!(
        lowest_in_flight_trigger(&policy, policy.pools.get(0).unwrap()),
        Some(8)
    );
}
