//! A pool is overruled for the whole fleet.

use spillway_rig::Etcd;

use super::*;

async fn wait_for_limit(envoy: &Envoy, limit: u64) {
    envoy.get("/").await;
    let labels = [("pool", "service")];
    envoy.wait_for_stat("spillway_limit", &labels, limit).await;
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_pin_reaches_every_proxy_is_stored_apart_from_the_switches_and_is_repaired() {
    let (mut etcd, service) = (Etcd::start().await, Service::start());
    let envoys = three(&service, [etcd.port(); 3]).await;
    envoys[0].get("/").await;
    insist(write(&envoys[0], "recs", "killed")).await;
    let pin = "pools/service?state=pinned&limit=7&reason=INC-7&ttl=1h";
    assert_eq!(
        insist(admin(&envoys[0], "PUT", pin)).await.json()["scope"],
        "fleet"
    );
    // This one hears of the pin before it has the pool.
    eventually_eq("the pin", json!("pools/service"), async || {
        read(&envoys[1], "status").await["unused_orders"][0]["switch"].clone()
    })
    .await;
    for envoy in &envoys {
        wait_for_limit(envoy, 7).await;
    }
    let entries = read(&envoys[2], "audit").await["entries"].take();
    assert_eq!(entries[1]["after"], "pinned at 7");

    let key = format!("{PREFIX}/switches");
    let stored = etcd.values(&key).remove(0);
    // The release before pools reports a fault for any other name among the switches.
    assert!(
        stored["switches"]
            .as_object()
            .unwrap()
            .keys()
            .eq(["features/recs"])
    );
    assert_eq!(
        [&stored["format"], &stored["pools"]["service"]["limit"]],
        [1, 7]
    );
    etcd.wipe().await;
    eventually_eq("the repair", Some(stored["pools"].clone()), async || {
        etcd.values(&key).pop().map(|mut it| it["pools"].take())
    })
    .await;

    insist(admin(
        &envoys[1],
        "PUT",
        "pools/service?state=bypass&reason=INC-7",
    ))
    .await;
    for envoy in &envoys {
        wait_for_limit(envoy, 0).await;
    }
}
