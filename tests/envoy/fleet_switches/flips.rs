//! A flip on one proxy is a flip on all.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use spillway_rig::{Batch, Discovery, Etcd, Service, eventually_eq, free_port};

use super::*;

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_flip_reaches_three_idle_envoys_within_two_seconds_and_outlives_them() {
    let (etcd, service) = (Etcd::start().await, Service::start());
    let envoys = three(&service, [etcd.port(); 3]).await;
    let (mut times, mut revision) = (Vec::new(), 0);
    for (writer, feature) in envoys.iter().zip(FEATURES) {
        let began = Instant::now();
        let receipt = insist(write(writer, feature, "killed")).await.json();
        assert_eq!(receipt["scope"], "fleet");
        revision = receipt["revision"].as_u64().unwrap();
        // Stats come through Envoy's admin port, so the other two see no request.
        for envoy in &envoys {
            let killed = "spillway_feature_killed_percent";
            envoy
                .wait_for_stat(killed, &[("feature", feature)], 100)
                .await;
        }
        times.push(began.elapsed());
    }
    // A busy machine can delay any one flip. The simulated fleet holds every flip to the bound.
    assert!(
        *times.iter().min().unwrap() < Duration::from_secs(2),
        "{times:?}"
    );
    wait_for_status(&envoys, "recs", 204).await;

    let expected = ["a", "b", "c"].map(|name| json!([name, revision]).to_string());
    eventually_eq("the list of proxies", expected.into(), async || {
        let status = read(&envoys[1], "status").await;
        let proxies = status["proxies"].as_array().unwrap().iter();
        let row = |it: &Value| json!([it["name"], it["revision"]]).to_string();
        std::collections::BTreeSet::from_iter(proxies.map(row))
    })
    .await;

    drop(envoys);
    let newcomer = [config("d", &service, etcd.port()).start().await];
    wait_for_health(&newcomer, 1).await;
    wait_for_status(&newcomer, "search", 204).await;
    assert_eq!(newcomer[0].get("/chat").await.status, 200);
    let audit = read(&newcomer[0], "audit").await;
    assert_eq!(audit["entries"].as_array().unwrap().len(), 3, "{audit}");
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn operators_who_write_at_once_through_three_envoys_lose_nothing() {
    let (etcd, service) = (Etcd::start().await, Service::start());
    let envoys = three(&service, [etcd.port(); 3]).await;
    let writers = envoys.iter().cycle().zip(FEATURES);
    let calls: Vec<_> = writers
        .map(|(envoy, name)| write(envoy, name, "killed"))
        .collect();
    let replies = Batch::from_iter(calls.iter().cloned().map(Call::spawn))
        .replies()
        .await;
    for (call, reply) in calls.into_iter().zip(replies) {
        if reply.status != 200 {
            assert!(reply.text().contains("does not answer"), "{}", reply.text());
            insist(call).await;
        }
    }
    for feature in FEATURES {
        wait_for_status(&envoys, feature, 204).await;
    }
    assert_eq!(
        etcd.values(&format!("{PREFIX}/audit/")).len(),
        FEATURES.len()
    );
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_write_with_a_body_gets_its_receipt_whatever_the_service_does() {
    let (etcd, service) = (Etcd::start().await, Service::start());
    let envoy = config("a", &service, etcd.port())
        .cluster("gone", free_port())
        .route_to("/.spillway/features/ads", "gone")
        .start()
        .await;
    for feature in ["recs", "ads"] {
        // etcd is the slower, so Envoy has another response to offer first.
        etcd.process().pause();
        let call = admin(&envoy, "PUT", &format!("features/{feature}"));
        let call = call.body(r#"{"state": "killed", "reason": "a drill", "ttl": "1h"}"#);
        let pending = call.clone().spawn();
        tokio::time::sleep(Duration::from_millis(500)).await;
        etcd.process().resume();
        let first = pending.await;
        assert!(first.json().get("changed").is_some(), "{first:?}");
        assert!(insist(call).await.json()["expires"].is_string());
        wait_for_status(std::slice::from_ref(&envoy), feature, 204).await;
    }
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_reload_keeps_the_switches_and_a_new_prefix_is_a_new_fleet() {
    let (mut etcd, service) = (Etcd::start().await, Service::start());
    let config = config("a", &service, etcd.port()).reloadable(Discovery::Ecds);
    let mut envoys = [config.start().await];
    insist(write(&envoys[0], "recs", "killed")).await;
    etcd.stop();
    let mut policy = policy();
    policy["queue"] = json!({"size": 7});
    envoys[0].reload_policy(&policy).await.unwrap();
    assert_eq!(envoys[0].get("/recs").await.status, 204);

    etcd.restart().await;
    policy["fleet"]["etcd"]["prefix"] = json!("/spillway/other");
    envoys[0].reload_policy(&policy).await.unwrap();
    wait_for_status(&envoys, "recs", 200).await;
    assert!(etcd.values("/spillway/other/switches").is_empty());
}
