use super::*;

fn layered(ramp: &str) -> Value {
    let when = |enter| json!({"enter": enter, "exit": 5, "hold": "1s"});
    json!({
        "shed": [{"name": "imports", "match": {"path": "/import"}, "when": when(10)}],
        "brownout": {"when": when(15), "ramp": ramp},
        "features": [feature("recs", 20, ramp), feature("search", 30, ramp)],
    })
}

#[test]
fn features_return_one_at_a_time_then_brownout_then_shed_rules() {
    let mut proxy = Proxy::new(layered("2s"));
    for depth in [10, 15, 20, 30, 0] {
        proxy.set_depth(depth);
        proxy.run(STEP);
    }
    proxy.run(20 * SECOND);
    assert_eq!(
        proxy.changes(),
        [
            "shed/imports on",
            "brownout on",
            "features/recs killed",
            "features/search killed",
            "features/search recovering",
            "features/search live",
            "features/recs recovering",
            "features/recs live",
            "brownout recovering",
            "brownout off",
            "shed/imports off",
        ]
    );
    assert_eq!(proxy.world.log().len(), 11);
    proxy.run(30 * SECOND);
    assert_eq!(proxy.table.watched_pools(&proxy.policy), [""; 0]);
}

#[test]
fn the_share_of_marked_requests_falls_along_the_ramp() {
    let mut proxy = Proxy::new(json!({
        "caller": [{"header": "x-caller"}],
        "brownout": {"when": {"enter": 10, "hold": "0s"}, "ramp": "10s"},
    }));
    proxy.set_depth(10);
    proxy.set_depth(0);
    proxy.run(STEP);
    for percent in [80, 60, 40, 20, 0] {
        proxy.run(2 * SECOND);
        let marked = (0..2000)
            .filter(|caller| {
                proxy
                    .ask(&[("x-caller", &caller.to_string())])
                    .1
                    .brownout
                    .is_some()
            })
            .count();
        assert!(marked.abs_diff(percent * 20) < 80, "{marked} at {percent}%");
    }
    assert_eq!(proxy.world.gauge("spillway_brownout_percent", "a"), Some(0));
}

#[test]
fn a_feature_whose_return_brings_the_pressure_back_stays_off_longer_until_it_has_been_stable() {
    let mut proxy = Proxy::new(json!({"features": [feature("recs", 20, "0s")]}));
    let seconds_killed = |proxy: &mut Proxy| {
        let start = proxy.world.now;
        proxy.set_depth(20);
        proxy.set_depth(0);
        while proxy.blocks("/recs") {
            proxy.run(STEP);
        }
        (proxy.world.now - start) / SECOND
    };
    assert_eq!(
        [(); 6].map(|()| seconds_killed(&mut proxy)),
        [1, 2, 4, 8, 16, 16]
    );
    proxy.run(31 * SECOND);
    assert_eq!(seconds_killed(&mut proxy), 1);
}

#[test]
fn a_pool_that_stays_overloaded_does_not_hold_up_another() {
    let mut proxy = Proxy::new(layered("0s"));
    proxy.b.queue_depth = 30;
    proxy.set_depth(30);
    proxy.set_depth(0);
    proxy.run(10 * SECOND);
    assert!(!proxy.blocks("/import") && !proxy.blocks("/recs") && !proxy.is_browned_out());
}

#[test]
fn what_does_not_change_traffic_does_not_hold_up_what_does() {
    let policy = |mode: &str| {
        let mut recs = feature("recs", 20, "1h");
        recs["mode"] = mode.into();
        json!({"brownout": {"when": {"enter": 10, "hold": "1s"}, "ramp": "0s"}, "features": [recs]})
    };
    let mut outranked = Proxy::new(policy("enforce"));
    outranked.write(recs(), Position::Killed, None);
    for mut proxy in [Proxy::new(policy("observe")), outranked] {
        proxy.set_depth(20);
        proxy.set_depth(0);
        proxy.run(2 * SECOND);
        assert!(!proxy.is_browned_out());
    }
}

#[test]
fn an_outside_signal_that_stays_high_does_not_hold_a_pools_brownout_on() {
    let mut proxy = Proxy::new(json!({
        "signals": [{"name": "db", "response_header": "x-db"}],
        "features": [{"name": "recs", "match": {"path": "/recs"}, "when": {"signal": "db", "enter": 90}}],
        "brownout": {"when": {"enter": 10, "hold": "1s"}, "ramp": "0s"},
    }));
    proxy.reported = Some(95.0);
    proxy.set_depth(10);
    proxy.set_depth(0);
    proxy.run(2 * SECOND);
    assert!(proxy.blocks("/recs") && !proxy.is_browned_out());
}

#[test]
fn under_random_load_recovery_keeps_its_order_and_always_ends() {
    for seed in 0..8 {
        let (mut proxy, mut rng) = (Proxy::new(layered("1s")), fastrand::Rng::with_seed(seed));
        for _ in 0..12 {
            proxy.set_depth([0, 0, 0, 8, 12, 17, 25, 40][rng.usize(..8)]);
            proxy.run(rng.u64(1..40) * STEP);
        }
        proxy.set_depth(0);
        proxy.run(45 * SECOND);

        let mut states = std::collections::BTreeMap::new();
        let stage = |switch: &str| {
            ["features/", "brownout", "shed/"]
                .iter()
                .position(|it| switch.starts_with(it))
        };
        for entry in proxy.audit_trail() {
            states.remove(&entry.switch);
            if matches!(entry.before.as_str(), "killed" | "on") {
                let in_the_way = states.iter().find(|(other, state): &(&String, &String)| {
                    stage(other) < stage(&entry.switch)
                        || (stage(other) == stage(&entry.switch) && *state == "recovering")
                });
                assert_eq!(in_the_way, None, "seed {seed}: {entry}");
            }
            if !matches!(entry.after.as_str(), "live" | "off") {
                states.insert(entry.switch, entry.after);
            }
        }
        assert!(states.is_empty(), "seed {seed}: {states:?}");
    }
}

#[test]
fn the_proxies_of_a_fleet_restore_a_feature_one_after_another() {
    let returns = [0, 20_000, 40_000, u16::MAX].map(|place| {
        let mut proxy = Proxy::new(json!({"features": [feature("recs", 10, "0s")]}));
        proxy.table.stagger = Stagger::at(place);
        proxy.set_depth(10);
        proxy.set_depth(0);
        let began = proxy.world.now;
        while proxy.blocks("/recs") {
            proxy.run(STEP);
        }
        (proxy.world.now - began) / MILLISECOND
    });
    assert_eq!(returns, [1_100, 1_800, 2_400, 3_100]);
}

#[test]
fn what_has_come_back_for_a_caller_stays_back_through_the_ramp() {
    let when = json!({"enter": 10, "exit": 5, "hold": "0s"});
    let feature = |kill| json!({"name": "recs", "kill": kill, "when": when, "ramp": "5s"});
    for mut policy in [
        json!({"features": [feature("hard")], "brownout": false}),
        json!({"features": [feature("soft")], "brownout": false}),
        json!({"brownout": {"when": when, "ramp": "5s"}}),
    ] {
        policy["caller"] = json!([{"header": "x-caller"}]);
        let mut proxy = Proxy::new(policy.clone());
        proxy.set_depth(10);
        proxy.set_depth(0);
        let mut back = [false; 200];
        for step in 1..=52_usize {
            proxy.run(STEP);
            for (caller, was_back) in back.iter_mut().enumerate() {
                let (decision, marks) = proxy.ask(&[("x-caller", &caller.to_string())]);
                let is_back = decision.block.is_none() && marks == Marks::default();
                assert!(is_back || !*was_back, "caller {caller} under {policy}");
                *was_back = is_back;
            }
            let count = back.iter().filter(|it| **it).count();
            assert!(
                count.abs_diff(4 * (step - 1)) < 25,
                "{count} at step {step}"
            );
        }
        assert_eq!(back, [true; 200]);
    }
}
