use serde_json::{Value, json};
use spillway_rig::{
    Envoy, Link, Process, Protocol, QuotaService, Service, eventually, eventually_eq, free_port,
};

use crate::{HOUR, from, policy, proxy, quota_of, statuses, three_proxies};

const UP: &str = "spillway_fleet_up";

#[derive(Clone, Copy, Debug)]
enum Fault {
    Stop,
    Pause,
    Cut,
}

#[derive(Clone, Copy, Debug)]
enum Part {
    Server,
    Redis,
}

/// A service that is reached, and reaches Redis, over links that can be cut.
struct Backend {
    quota: QuotaService,
    to_server: Link,
    to_redis: Link,
}

impl Backend {
    async fn start(hits: u32) -> Self {
        let mut quota = QuotaService::new(&[QuotaService::limit("api", hits, HOUR)]).await;
        let (to_server, to_redis) = (Link::to(quota.port).await, Link::to(quota.redis_port).await);
        quota.start_server(to_redis.port(), &[]).await;
        Self {
            quota,
            to_server,
            to_redis,
        }
    }

    fn parts(&mut self, part: Part) -> (&mut Option<Process>, &Link) {
        match part {
            Part::Server => (&mut self.quota.server, &self.to_server),
            Part::Redis => (&mut self.quota.redis, &self.to_redis),
        }
    }

    fn inflict(&mut self, fault: Fault, part: Part) {
        let (process, link) = self.parts(part);
        match fault {
            Fault::Stop => *process = None,
            Fault::Pause => process.as_ref().unwrap().pause(),
            Fault::Cut => link.cut(),
        }
    }

    async fn undo(&mut self, fault: Fault, part: Part) {
        let (process, link) = self.parts(part);
        match (fault, part) {
            (Fault::Stop, Part::Server) => self.quota.start_server(self.to_redis.port(), &[]).await,
            (Fault::Stop, Part::Redis) => self.quota.start_redis().await,
            (Fault::Pause, _) => process.as_ref().unwrap().resume(),
            (Fault::Cut, _) => link.mend(),
        }
    }
}

fn with_setting(mut policy: Value, name: &str, value: &str) -> Value {
    policy["fleet"]["rate_limit_service"][name] = json!(value);
    policy
}

/// Callers whose quotas are untouched.
fn newcomers() -> impl FnMut() -> String {
    let mut count = 0;
    move || {
        count += 1;
        format!("caller-{count}")
    }
}

async fn up(envoy: &Envoy) -> Vec<f64> {
    envoy.stats().await.values(UP, &[("service", "rate_limit")])
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn every_outage_leaves_the_local_limit_in_force_and_heals_by_itself() {
    let (mut backend, service) = (Backend::start(1).await, Service::start());
    let policy = with_setting(policy(3), "timeout", "200ms");
    let envoys = three_proxies(&policy, backend.to_server.port(), &service).await;
    let mut newcomer = newcomers();

    for part in [Part::Server, Part::Redis] {
        for fault in [Fault::Stop, Fault::Pause, Fault::Cut] {
            backend.inflict(fault, part);
            let what = format!("{fault:?} of {part:?}");
            for envoy in &envoys {
                eventually_eq(&what, vec![0.0], async || {
                    assert_eq!(
                        statuses([envoy; 4], &newcomer()).await,
                        [200, 200, 200, 429],
                        "{what}"
                    );
                    up(envoy).await
                })
                .await;
            }

            backend.undo(fault, part).await;
            for envoy in &envoys {
                eventually(&format!("the end of {what}"), async || {
                    statuses([envoy; 2], &newcomer()).await == [200, 429]
                        && up(envoy).await == [1.0]
                })
                .await;
            }
        }
    }
    envoys[0]
        .wait_for_log("rate limit api: the rate limit service answers again")
        .await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_missing_cluster_is_named_in_the_log_and_fails_nobody() {
    let service = Service::start();
    let envoy = proxy(
        &with_setting(policy(2), "cluster", "istio-rls"),
        free_port(),
        &service,
    )
    .await;
    assert_eq!(statuses([&envoy; 3], "a").await, [200, 200, 429]);
    envoy
        .wait_for_stat("spillway_fleet_unchecked_total", &[("rule", "api")], 2)
        .await;
    envoy.wait_for_log("check that its cluster exists").await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn allow_lifts_the_local_limit_and_deny_refuses_until_the_service_is_back() {
    let (mut quota, service) = (quota_of(1).await, Service::start());
    let [allow, deny] =
        ["allow", "deny"].map(|choice| with_setting(policy(2), "on_failure", choice));
    let (allow, deny) = tokio::join!(
        proxy(&allow, quota.port, &service),
        proxy(&deny, quota.port, &service)
    );
    quota.server = None;

    // Each worker learns of the outage by itself, so these stay on one.
    let connection = allow.connect(Protocol::Http2).await;
    for _ in 0..6 {
        assert_eq!(from(&allow, "a").on(&connection).await.status, 200);
    }
    assert_eq!(statuses([&deny; 3], "a").await, [429; 3]);

    quota.start_server(quota.redis_port, &[]).await;
    let mut newcomer = newcomers();
    for envoy in [&allow, &deny] {
        eventually_eq("the quota", vec![200, 429], async || {
            statuses([envoy; 2], &newcomer()).await
        })
        .await;
    }
}
