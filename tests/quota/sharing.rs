use std::process::Command;

use serde_json::json;
use spillway_rig::{Config, QuotaService, Service, eventually_eq, run};

use crate::{from, policy, proxy, quota_of, statuses, three_proxies};

#[tokio::test]
#[ignore = "needs Redis"]
async fn three_proxies_serve_one_quota_with_or_without_the_servers_headers() {
    let (mut quota, service) = (quota_of(200).await, Service::start());
    let envoys = three_proxies(&policy(10_000), quota.port, &service).await;
    let [busy, second, third] = &envoys;
    let even = [busy, second, third].repeat(200);
    let skewed = [&[busy; 18][..], &[second, third]].concat().repeat(30);

    for headers in [&[][..], &["--no-headers"]] {
        quota.server = None;
        quota.start_server(quota.redis_port, headers).await;
        for (spread, order) in [("even", &even), ("skewed", &skewed)] {
            let caller = format!("secret-{spread}-{}", headers.len());
            let statuses = statuses(order.iter().copied(), &caller).await;
            let served = statuses.iter().filter(|&&status| status == 200).count();
            assert!((190..=210).contains(&served), "{caller}: {served}");
            assert_eq!(statuses.last(), Some(&429));
        }
    }
    let keys =
        run(Command::new("redis-cli").args(["-p", &quota.redis_port.to_string(), "keys", "*"]))
            .unwrap();
    assert!(keys.contains("api") && !keys.contains("secret"), "{keys}");
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn callers_are_told_the_fleets_figures_and_the_local_limit_goes_first() {
    let (quota, service) = (quota_of(3).await, Service::start());
    let (generous, strict) = (policy(100), policy(1));
    let (generous, strict) = tokio::join!(
        proxy(&generous, quota.port, &service),
        proxy(&strict, quota.port, &service)
    );

    assert_eq!(statuses([&strict; 4], "a").await, [200, 429, 429, 429]);
    let served = from(&generous, "a").await;
    assert_eq!(
        served.header("ratelimit-policy"),
        Some(r#""api";q=3;w=3600"#)
    );
    assert!(
        served
            .header("ratelimit")
            .unwrap()
            .starts_with(r#""api";r=1;"#)
    );
    assert_eq!(from(&generous, "a").await.status, 200);

    let refused = from(&generous, "a").await;
    let wait: u32 = refused.header("retry-after").unwrap().parse().unwrap();
    assert_eq!(refused.status, 429);
    assert!((3500..=3630).contains(&wait), "{wait}");
    assert_eq!(from(&generous, "b").await.status, 200);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_request_that_leaves_or_is_shed_costs_the_fleet_nothing() {
    let (quota, service) = (quota_of(2).await, Service::start());
    let mut policy = policy(100);
    policy["concurrency"] = json!({"algorithm": "fixed", "limit": 1});
    policy["queue"] = json!({"size": 0});
    let envoy = proxy(&policy, quota.port, &service).await;
    let occupant = envoy
        .post("/", "whole")
        .header("x-caller", "b")
        .hold()
        .spawn();
    service.wait_for_held(1).await;
    assert_eq!(service.seen()[0].body, "whole");

    let server = quota.server.as_ref().unwrap();
    server.pause();
    let leaver = from(&envoy, "a").spawn();
    let active = format!("cluster.{}.upstream_rq_active", QuotaService::NAME);
    eventually_eq("the call", 1, async || envoy.stat(&active).await).await;
    leaver.hang_up();
    envoy
        .wait_for_stat("spillway_requests_total", &[("outcome", "abandoned")], 1)
        .await;
    server.resume();
    envoy
        .wait_for_stat("spillway_fleet_calls_total", &[("outcome", "ok")], 2)
        .await;
    assert_eq!(statuses([&envoy; 4], "a").await, [503; 4]);

    service.release_all();
    assert_eq!(occupant.await.status, 200);
    for expected in [200, 200, 429] {
        envoy.wait_until_idle().await;
        assert_eq!(from(&envoy, "a").await.status, expected);
    }
}

/// Once framed as protobuf, a name of 128 bytes or more is not UTF-8.
#[tokio::test]
#[ignore = "needs Redis"]
async fn a_cluster_with_a_long_name_is_called() {
    let (quota, service) = (quota_of(2).await, Service::start());
    let cluster = format!(
        "outbound|8081||{}.{}.svc.cluster.local",
        "a".repeat(63),
        "b".repeat(63)
    );
    let mut policy = policy(100);
    policy["fleet"]["rate_limit_service"]["cluster"] = json!(cluster);
    let config = Config::new(policy).workers(2).upstream(service.port());
    let envoy = config
        .cluster(&cluster, quota.port)
        .http2_to(&cluster)
        .start()
        .await;
    assert_eq!(statuses([&envoy; 3], "a").await, [200, 200, 429]);
}
