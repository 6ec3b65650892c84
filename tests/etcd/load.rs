//! A fleet never storms etcd.

use std::collections::HashSet;

use serde_json::Value;
use spillway::degrade::Position::Killed;
use spillway::time::{MINUTE, Micros, SECOND};
use spillway_rig::Etcd;
use spillway_rig::etcd_sim::{Fate, Fleet, Kind, Setup};

use crate::{flip, lines_with, start};

const LOGIN: (&str, &str) = ("spillway", "secret");

async fn start_with_login(flags: &[&str], size: usize, password: &'static str) -> (Etcd, Fleet) {
    let mut etcd = Etcd::with_flags(flags).await;
    etcd.require_login(LOGIN, "readwrite", "/spillway/");
    let setup = Setup {
        login: Some((LOGIN.0, password)),
        ..Setup::default()
    };
    let mut fleet = Fleet::new(&etcd, size, &setup);
    fleet.run(SECOND).await;
    fleet.exchanges.clear();
    (etcd, fleet)
}

fn times_of(fleet: &Fleet, kind: Kind) -> Vec<Micros> {
    let calls = fleet.exchanges.iter().filter(|it| it.kind == kind);
    calls.map(|it| it.at).collect()
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn at_rest_a_proxy_makes_one_small_call_a_second_and_writes_nothing() {
    let (etcd, mut fleet) = start(3).await;
    flip(&mut fleet, 0, Killed).await;
    fleet.run(2 * SECOND).await;
    let revision = || {
        let reply = etcd.ctl(&["get", "absent", "--write-out=json"]);
        serde_json::from_str::<Value>(&reply).unwrap()["header"]["revision"]
            .as_u64()
            .unwrap()
    };
    let before = revision();
    fleet.exchanges.clear();
    fleet.run(MINUTE).await;
    assert!(
        (165..=195).contains(&fleet.exchanges.len()),
        "{}",
        fleet.exchanges.len()
    );
    let large = fleet.exchanges.iter().filter(|it| it.bytes > 400);
    assert!(large.count() <= 9);
    assert_eq!(revision(), before);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn an_outage_thins_the_calls_and_costs_no_login() {
    let (_etcd, mut fleet) = start_with_login(&[], 10, LOGIN.1).await;
    fleet.set_fate(Fate::Lost);
    fleet.run(MINUTE).await;
    assert!(fleet.exchanges.len() < 10 * 20, "{}", fleet.exchanges.len());
    fleet.set_fate(Fate::Answered);
    flip(&mut fleet, 0, Killed).await;
    // The operator's worker had no token yet.
    assert_eq!(times_of(&fleet, Kind::Login).len(), 1);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_wrong_password_is_tried_ever_more_rarely_and_never_shown() {
    let (_etcd, mut fleet) = start_with_login(&[], 1, "not-the-password").await;
    fleet.run(10 * MINUTE).await;
    assert!((5..=16).contains(&times_of(&fleet, Kind::Login).len()));
    assert_eq!(lines_with(&fleet, 0, "invalid user ID or password"), 1);
    assert_eq!(lines_with(&fleet, 0, "not-the-password"), 0);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn proxies_that_started_together_renew_their_jwts_apart_and_in_time() {
    let jwt = "--auth-token=jwt,priv-key=jwt.key,sign-method=RS256,ttl=100s";
    let (_etcd, mut fleet) = start_with_login(&[jwt], 10, LOGIN.1).await;
    let mut renewals = [None; 10];
    fleet.run(99 * SECOND).await;
    for call in fleet.exchanges.iter().filter(|it| it.kind == Kind::Login) {
        renewals[call.proxy].get_or_insert(call.at / SECOND);
    }
    assert!(!renewals.contains(&None), "{renewals:?}");
    assert!(HashSet::from(renewals).len() >= 7, "{renewals:?}");
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn logins_are_spread_out_when_all_tokens_end_at_once() {
    let (mut etcd, mut fleet) = start_with_login(&[], 40, LOGIN.1).await;
    // Each proxy counts the others when it next reads in full, as it does after an outage.
    fleet.set_fate(Fate::Lost);
    fleet.run(7 * SECOND).await;
    fleet.set_fate(Fate::Answered);
    fleet.run(7 * SECOND).await;
    etcd.restart().await;
    fleet.run(6 * SECOND).await;
    let logins = times_of(&fleet, Kind::Login);
    assert_eq!(logins.len(), 40);
    assert!(
        logins.windows(30).all(|it| it[29] - it[0] > SECOND / 2),
        "{logins:?}"
    );
}
