//! An order reaches everyone quickly, and ends slowly.

use spillway::degrade::Position::{Auto, Killed};
use spillway::degrade::Write;
use spillway::time::{MILLISECOND, SECOND};
use spillway_rig::etcd_sim::{Fate, Setup, order};

use crate::{flip, lines_with, start, status};

#[tokio::test]
#[ignore = "needs etcd"]
async fn every_flip_reaches_forty_idle_proxies_within_two_seconds() {
    let (_etcd, mut fleet) = start(40).await;
    for position in [Killed, Auto, Killed, Auto, Killed] {
        let took = flip(&mut fleet, 0, position).await;
        assert!(took < 1400 * MILLISECOND, "{took} µs");
    }
    fleet.add(&Setup::default());
    assert!(fleet.spread(0, Killed).await <= 110 * MILLISECOND);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn an_expiry_is_never_early_and_comes_to_each_proxy_at_its_own_time() {
    let (_etcd, mut fleet) = start(40).await;
    let ttl = Some(20 * SECOND);
    let write = Write {
        ttl,
        ..order(0, Killed)
    };
    let expiry = fleet.now() + 20 * SECOND;
    fleet.write(0, write).await;
    fleet.spread(0, Killed).await;
    // It needs no etcd.
    fleet.set_fate(Fate::Lost);
    fleet.run(expiry - fleet.now()).await;
    let mut killed = vec![fleet.count(0, Killed)];
    for _ in 0..11 {
        fleet.run(500 * MILLISECOND).await;
        killed.push(fleet.count(0, Killed));
    }
    assert_eq!((killed[0], killed[11]), (40, 0), "{killed:?}");
    assert!(
        killed.is_sorted_by(|before, after| before - after <= 10),
        "{killed:?}"
    );

    // etcd still has the order, and it does not come back.
    fleet.set_fate(Fate::Answered);
    fleet.add(&Setup::default());
    fleet.run(8 * SECOND).await;
    assert_eq!(fleet.count(0, Auto), 41);
    assert_eq!(lines_with(&fleet, 7, "-> killed"), 1);
    assert_eq!(lines_with(&fleet, 40, "-> killed"), 0);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn status_shows_a_proxy_that_is_cut_off_as_behind() {
    let (_etcd, mut fleet) = start(3).await;
    flip(&mut fleet, 0, Killed).await;
    fleet.run(SECOND).await;
    let before = status(&mut fleet, 0).await["revision"].clone();
    fleet.fate = Box::new(|proxy, _| {
        if proxy == 2 {
            Fate::Lost
        } else {
            Fate::Answered
        }
    });
    let after = fleet.write(0, order(1, Killed)).await.1["revision"].clone();
    fleet.run(20 * SECOND).await;

    let seen = status(&mut fleet, 0).await;
    let revision_of = |name: &str| {
        let mut proxies = seen["proxies"].as_array().unwrap().iter();
        &proxies.find(|it| it["name"] == name).unwrap()["revision"]
    };
    assert_ne!(before, after);
    assert_eq!(
        ["shop-0", "shop-1", "shop-2"].map(revision_of),
        [&after, &after, &before]
    );
    assert_eq!(status(&mut fleet, 2).await["etcd"]["up"], false);
    assert_eq!((fleet.count(0, Killed), fleet.count(1, Killed)), (3, 2));
    assert_eq!(lines_with(&fleet, 2, "stay as they are"), 1);

    fleet.set_fate(Fate::Answered);
    assert!(fleet.spread(1, Killed).await < 7 * SECOND);
    assert_eq!(lines_with(&fleet, 2, "follow /spillway/shop"), 2);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_proxy_whose_lease_has_run_out_is_listed_again() {
    let (etcd, mut fleet) = start(2).await;
    for lease in etcd.ctl(&["lease", "list"]).lines().skip(1) {
        etcd.ctl(&["lease", "revoke", lease]);
    }
    assert_eq!(etcd.values("/spillway/shop/proxies/").len(), 0);
    fleet.run(25 * SECOND).await;
    assert_eq!(status(&mut fleet, 0).await["proxy_count"], 2);
    assert_eq!(lines_with(&fleet, 0, "fleet switches"), 1);
}
