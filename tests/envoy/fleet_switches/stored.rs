//! What a release has stored opens, whole, in every later one.

use spillway_rig::{Etcd, Service};

use super::*;

/// Keys and values in turn, as `etcdctl get --prefix` prints them. Never change this file: a new
/// format gets a file and a test of its own.
const FORMAT_1: &str = include_str!("format-1.txt");

#[tokio::test]
#[ignore = "needs etcd"]
async fn format_1_opens_whole_and_takes_a_write() {
    let (etcd, service) = (Etcd::start().await, Service::start());
    let lines: Vec<_> = FORMAT_1.lines().collect();
    for pair in lines.chunks(2) {
        etcd.put(pair[0], pair[1]);
    }
    let stored = |folder| etcd.values(&format!("{PREFIX}/{folder}"));
    let (switches, trail) = (stored("switches").remove(0), stored("audit/"));
    let envoys = [config("a", &service, etcd.port()).start().await];
    let envoy = &envoys[0];
    wait_for_status(&envoys, "recs", 204).await;

    let expected = [
        ("reviews", 204),
        ("search", 200),
        ("chat", 200),
        ("ads", 200),
    ];
    for (feature, status) in expected {
        assert_eq!(
            envoy.get(&format!("/{feature}")).await.status,
            status,
            "{feature}"
        );
    }
    assert_eq!(envoy.get("/").await.header("x-brownout"), Some("1"));
    let background = envoy.get("/").header("x-class", "background").await;
    assert_eq!(background.header("x-shed"), Some("operator"));

    let status = read(envoy, "status").await;
    let shown = [
        ("features/recs", &status["features"][0]),
        ("features/reviews", &status["features"][1]),
        ("features/search", &status["features"][2]),
        ("brownout", &status["brownout"]),
        ("shed", &status["shed"]),
    ];
    for (switch, shown) in shown {
        let fields = ["state", "who", "reason", "time", "expires"];
        expect_same(&shown["order"], &switches["switches"][switch], &fields);
    }
    let mut proxies = status["proxies"].as_array().unwrap().iter();
    assert!(proxies.any(|it| it["name"] == "shop-7d4b9-x2x5q.shop" && it["revision"] == 19));

    let audit = read(envoy, "audit").await;
    let entries = audit["entries"].as_array().unwrap();
    assert_eq!((entries.len(), trail.len()), (9, 9));
    for (shown, stored) in entries.iter().zip(trail.iter().rev()) {
        let fields = [
            "time",
            "who",
            "automatic",
            "switch",
            "before",
            "after",
            "reason",
            "expires",
        ];
        expect_same(shown, stored, &fields);
    }

    insist(write(envoy, "banner", "killed")).await;
    let mut after = stored("switches")[0]["switches"].take();
    after
        .as_object_mut()
        .unwrap()
        .remove("features/banner")
        .unwrap();
    assert_eq!(after, switches["switches"]);
    assert!(stored("audit/").ends_with(&trail));
}

fn expect_same(shown: &Value, stored: &Value, fields: &[&str]) {
    for field in fields {
        assert_eq!(
            shown.get(field),
            Some(&stored[field]),
            "{field} of {stored}"
        );
    }
}
