use serde_json::json;
use spillway_rig::{Envoy, Service, eventually_eq};

use crate::{from, policy, quota_of, three_proxies};

async fn status(envoy: &Envoy, caller: &str, cost: u32) -> u16 {
    let call = from(envoy, caller).reply_header("x-cost", cost.to_string());
    let status = call.await.status;
    let calls = "cluster.quota-svc.upstream_rq_active";
    eventually_eq("the debt's calls to end", 0, async || {
        envoy.stat(calls).await
    })
    .await;
    status
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn the_fleets_quota_is_spent_by_real_costs() {
    let (mut quota, service) = (quota_of(10_000).await, Service::start());
    let mut policy = policy(1_000_000);
    policy["rate_limits"][0]["cost"] = json!({"response_header": "x-cost", "estimate": 500});
    let envoys = three_proxies(&policy, quota.port, &service).await;

    for headers in [&[][..], &["--no-headers"]] {
        quota.server = None;
        quota.start_server(quota.redis_port, headers).await;
        // By their estimates, 20 of each would pass. Each proxy can be left holding under 500.
        for (cost, expected) in [(3_000, 4..=5), (25_000, 1..=2), (250, 35..=40)] {
            let (caller, mut served) = (format!("{cost}-{}", headers.len()), 0);
            for envoy in envoys.iter().cycle().take(expected.end() + 3) {
                served += usize::from(status(envoy, &caller, cost).await == 200);
            }
            assert!(expected.contains(&served), "{caller}: {served}");
        }
    }
}
