//! What an operator is told is what happened.

use serde_json::{Value, json};
use spillway::admin::Operation;
use spillway::degrade::Position::{Auto, Killed, Live};
use spillway::degrade::{Target, Write};
use spillway::time::{MINUTE, SECOND};
use spillway_rig::etcd_sim::{Fate, Kind, Setup, order};

use crate::{AUDIT, SWITCHES, audit, flip, lines_with, start};

#[tokio::test]
#[ignore = "needs etcd"]
async fn twenty_operators_who_write_in_the_same_instant_lose_nothing() {
    let (etcd, mut fleet) = start(20).await;
    let writes = (0..20).map(|n| (n, Operation::Write(order(n, Killed))));
    let replies = fleet.ask_at_once(writes).await;
    assert!(
        replies.iter().all(|(status, _)| *status == 200),
        "{replies:?}"
    );
    fleet.run(2 * SECOND).await;
    assert!((0..20).all(|feature| fleet.count(feature, Killed) == 20));
    assert_eq!(etcd.values(AUDIT).len(), 20);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn writes_to_one_switch_form_one_history_whatever_the_clocks_say() {
    let (_etcd, mut fleet) = start(0).await;
    for proxy in 0..6 {
        let clock_lag = proxy * 10 * MINUTE;
        fleet.add(&Setup {
            clock_lag,
            ..Setup::default()
        });
    }
    let write = |n: usize| Write {
        reason: format!("reason {n}"),
        ..order(0, [Killed, Live][n % 2])
    };
    let writes = (0..12).map(|n| (n % 6, Operation::Write(write(n))));
    let replies = fleet.ask_at_once(writes).await;
    let last = (0..12)
        .max_by_key(|&n| replies[n].1["revision"].as_u64())
        .unwrap();
    fleet.run(5 * SECOND).await;
    assert_eq!(fleet.count(0, write(last).position), 6);

    let trail = audit(&mut fleet).await;
    let entries = trail["entries"].as_array().unwrap();
    assert_eq!(entries.len(), 12, "{trail}");
    assert_eq!(entries[11]["reason"], write(last).reason);
    assert!(
        entries.is_sorted_by(|one, next| one["after"] == next["before"]),
        "{trail}"
    );
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_group_is_one_transaction_and_a_repeat_is_none() {
    let (etcd, mut fleet) = start(2).await;
    let target = Target::Group("all".into());
    let write = Write {
        target,
        ..order(0, Killed)
    };
    let (_, first) = fleet.write(0, write.clone()).await;
    let (_, repeat) = fleet.write(1, write).await;
    assert_eq!(
        (&first["changed"], &repeat["changed"]),
        (&json!(true), &json!(false))
    );
    assert_eq!(first["revision"], repeat["revision"]);
    assert_eq!(fleet.count(19, Killed), 2);
    for key in [SWITCHES, AUDIT] {
        let found = etcd.ctl(&["get", "--prefix", key, "--write-out=json"]);
        let found: Value = serde_json::from_str(&found).unwrap();
        assert_eq!(found["count"], 1);
        assert_eq!(found["kvs"][0]["mod_revision"], first["revision"]);
    }
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn writes_that_never_left_are_refused_together_and_change_nothing() {
    let (etcd, mut fleet) = start(2).await;
    fleet.set_fate(Fate::Lost);
    let began = fleet.now();
    let writes = (0..10).map(|n| (0, Operation::Write(order(n, Killed))));
    for (status, reply) in fleet.ask_at_once(writes).await {
        assert_eq!((status, &reply["changed"]), (503, &json!(false)));
    }
    assert!(fleet.now() - began < 4 * SECOND);
    fleet.set_fate(Fate::Answered);
    fleet.run(10 * SECOND).await;
    assert_eq!(fleet.count(0, Auto), 2);
    assert!(etcd.values(SWITCHES).is_empty() && etcd.values(AUDIT).is_empty());
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_write_with_no_answer_is_reported_as_in_doubt_and_can_be_repeated() {
    let (etcd, mut fleet) = start(3).await;
    for (feature, fate, killed) in [(0, Fate::Lost, 0), (1, Fate::Unanswered, 3)] {
        fleet.fate = Box::new(move |_, kind| {
            if kind == Kind::Write {
                fate
            } else {
                Fate::Answered
            }
        });
        let (status, reply) = fleet.write(0, order(feature, Killed)).await;
        assert_eq!((status, reply.get("changed")), (503, Some(&Value::Null)));
        assert!(reply["detail"].as_str().unwrap().contains("may or may not"));
        fleet.run(2 * SECOND).await;
        assert_eq!(fleet.count(feature, Killed), killed);

        fleet.set_fate(Fate::Answered);
        let (status, reply) = fleet.write(0, order(feature, Killed)).await;
        assert_eq!((status, &reply["changed"]), (200, &json!(killed == 0)));
        assert_eq!(etcd.values(AUDIT).len(), feature + 1);
    }
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_user_who_may_only_read_follows_the_fleet_and_is_told_why_writes_fail() {
    let (mut etcd, mut fleet) = start(1).await;
    flip(&mut fleet, 0, Killed).await;
    etcd.require_login(("reader", "secret"), "read", "/spillway/");
    let login = Some(("reader", "secret\n"));
    let reader = fleet.add(&Setup {
        login,
        ..Setup::default()
    });
    fleet.spread(0, Killed).await;
    let (status, reply) = fleet.write(reader, order(0, Auto)).await;
    assert_eq!((status, &reply["changed"]), (503, &json!(false)));
    assert!(
        reply["detail"]
            .as_str()
            .unwrap()
            .contains("permission denied")
    );
    fleet.run(MINUTE).await;
    assert_eq!(lines_with(&fleet, reader, "cannot write"), 1);
    assert_eq!(lines_with(&fleet, 0, "lacks SPILLWAY_ETCD_USER"), 1);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn the_audit_call_reads_only_the_newest_entries() {
    let (_etcd, mut fleet) = start(1).await;
    let write = |n| Write {
        reason: format!("{n}"),
        ..order(0, Killed)
    };
    fleet
        .ask_at_once((0..210).map(|n| (0, Operation::Write(write(n)))))
        .await;
    let trail = audit(&mut fleet).await;
    let entries = trail["entries"].as_array().unwrap();
    assert_eq!((entries.len(), &trail["stored"]), (200, &json!(210)));
    assert_eq!(
        [&entries[0]["reason"], &entries[199]["reason"]],
        ["10", "209"]
    );
}
