use super::*;
use crate::store::Store;
use crate::time::MINUTE;

#[test]
fn an_operator_outranks_disabled_which_outranks_the_trigger() {
    let mut disabled = feature("recs", 20, "0s");
    disabled["disabled"] = true.into();
    let mut proxy = Proxy::new(json!({"features": [disabled]}));
    proxy.run(STEP);
    assert!(proxy.blocks("/recs"));
    proxy.write(recs(), Position::Live, None);
    proxy.set_depth(20);
    assert!(!proxy.blocks("/recs"));
    proxy.set_depth(0);
    proxy.run(2 * SECOND);
    proxy.write(recs(), Position::Auto, None);
    assert!(proxy.blocks("/recs"));
    proxy.reload(json!({"features": [feature("recs", 20, "0s")]}));
    proxy.run(STEP);
    assert!(!proxy.blocks("/recs"));
    let changes = proxy.changes();
    assert_eq!(
        [&changes[0], &changes[5]],
        ["features/recs disabled", "features/recs enabled"]
    );
}

#[test]
fn brownout_can_be_forced_where_there_is_none_and_suppressed_under_pressure() {
    let mut proxy = Proxy::new(json!({"brownout": false}));
    proxy.write(Target::Brownout, Position::Forced, None);
    assert_eq!(proxy.get("/").1.brownout, Some(5 * SECOND));
    proxy.reload(json!({"brownout": {"when": {"enter": 10}}}));
    assert!(proxy.is_browned_out());
    proxy.write(Target::Brownout, Position::Suppressed, None);
    proxy.set_depth(10);
    assert!(!proxy.is_browned_out());
    proxy.write(Target::Brownout, Position::Auto, None);
    assert!(proxy.is_browned_out());
}

#[test]
fn shedding_a_class_refuses_it_and_those_below() {
    let mut proxy = Proxy::new(json!({"class": {"header": "x-class"}}));
    for (position, refused) in [
        (Position::Background, 1),
        (Position::Degraded, 2),
        (Position::None, 0),
    ] {
        proxy.write(Target::Shed, position, None);
        for (rank, class) in ["background", "degraded", "normal", "critical"]
            .iter()
            .enumerate()
        {
            let expected = (rank < refused).then_some(Block::Shed { rule: None });
            assert_eq!(proxy.ask(&[("x-class", class)]).0.block, expected);
        }
    }
}

#[test]
fn the_latest_write_to_a_feature_or_its_group_wins() {
    let member =
        |name| json!({"name": name, "match": {"path": format!("/{name}")}, "group": "extras"});
    let mut proxy =
        Proxy::new(json!({"features": [member("recs"), member("ads"), feature("cart", 20, "0s")]}));
    let group = Target::Group("extras".to_owned());
    let killed = |proxy: &mut Proxy| ["/recs", "/ads", "/cart"].map(|path| proxy.blocks(path));
    proxy.write(group.clone(), Position::Killed, None);
    assert_eq!(killed(&mut proxy), [true, true, false]);
    proxy.write(recs(), Position::Live, None);
    assert_eq!(killed(&mut proxy), [false, true, false]);
    assert_eq!(proxy.write(group, Position::Auto, None)[0].before, "mixed");
    assert_eq!(killed(&mut proxy), [false; 3]);
}

#[test]
fn a_ttl_ends_on_time_despite_a_repeated_write_and_a_step_of_the_wall_clock() {
    let mut proxy = Proxy::new(json!({"features": [{"name": "recs"}]}));
    assert_eq!(proxy.write(recs(), Position::Auto, None), []);
    proxy.write(recs(), Position::Killed, Some(2 * SECOND));
    proxy.run(SECOND);
    assert_eq!(proxy.write(recs(), Position::Killed, Some(2 * SECOND)), []);
    let mut stepped = proxy.world.context();
    stepped.wall += 60 * MINUTE;
    proxy.table.step(&mut stepped, &proxy.policy, &[]);
    proxy.run(9 * STEP);
    assert!(proxy.blocks("/"));
    proxy.run(STEP);
    assert!(!proxy.blocks("/"));
    assert_eq!(
        proxy.changes(),
        ["features/recs killed", "features/recs auto"]
    );
}

#[test]
fn automatic_changes_never_push_an_operators_entry_out_of_the_trail() {
    let mut proxy =
        Proxy::new(json!({"brownout": {"when": {"enter": 10, "hold": "0s"}, "ramp": "0s"}}));
    proxy.write(Target::Shed, Position::Background, None);
    for depth in [10, 0].repeat(110) {
        proxy.a.queue_depth = depth;
        proxy.run(STEP);
    }
    let trail = proxy.audit_trail();
    assert_eq!((trail.len(), trail[0].who.as_str()), (201, "oncall"));
}

#[test]
fn the_record_of_the_last_release_opens_and_keeps_its_form_beside_a_pools_override() {
    let killed = json!({"switch": "features/recs", "state": "killed", "who": "a", "reason": "b", "at": 1, "ttl": null});
    let record = json!({"latches": [], "orders": [killed], "disabled": []});
    let mut proxy = Proxy::new(json!({"features": [{"name": "recs"}]}));
    let key = World::namespace().key("switches.1", "");
    proxy
        .world
        .store
        .write(&key, record.to_string().as_bytes(), None);
    proxy.write(Target::Pool("a".into()), Position::Pinned(8), None);
    assert!(proxy.blocks("/"));
    assert!(
        proxy
            .table
            .overrides()
            .pools()
            .eq([("a", Position::Pinned(8))])
    );
    let stored: Value = serde_json::from_slice(&proxy.world.store.read(&key).unwrap().0).unwrap();
    assert_eq!(stored["orders"], record["orders"]);
}
