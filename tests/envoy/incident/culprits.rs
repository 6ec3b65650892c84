//! In each kind of incident, the dashboard's first screen names the cause.

use std::time::Duration;

use spillway_rig::{Config, PATIENCE, Service, eventually};
use tokio::task::JoinSet;

use super::browser::{Browser, ENTER};
use super::*;

const SECRET_PATH: &str = "/reset/correct-horse";
const WORK: Duration = Duration::from_millis(30);

/// Requests at a steady rate, until it is dropped.
#[derive(Default)]
struct Load(JoinSet<()>);

impl Load {
    fn add(&mut self, per_second: u32, call: Call) {
        self.0.spawn(async move {
            let mut calls = JoinSet::new();
            let mut clock = tokio::time::interval(Duration::from_secs(1) / per_second);
            clock.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
            for _ in 0..u64::from(per_second) * PATIENCE.as_secs() {
                clock.tick().await;
                calls.spawn(call.clone().try_send());
                while calls.try_join_next().is_some() {}
            }
        });
    }
}

fn call(envoy: &Envoy, caller: &str, path: &str) -> Call {
    envoy.get(path).header("x-caller", caller).work(WORK)
}

/// A shop with the default limit, unless `sections` say otherwise, in front of three replicas.
struct Shop {
    envoy: Envoy,
    browser: Browser,
    replicas: [Service; 3],
    _shoppers: Load,
}

impl Shop {
    /// Returns once the dashboard shows a healthy pool whose calm latencies are known.
    async fn open(sections: &str) -> Self {
        let mut settings = yaml(sections);
        settings["name"] = "shop".into();
        settings["admin"] = policy("{}")["admin"].take();
        settings["caller"] = json!([{"header": "x-caller", "reveal": true}]);
        let replicas = [(); 3].map(|()| Service::start());
        let config = Config::new(settings)
            .workers(2)
            .cluster_of("storefront", &replicas.each_ref().map(Service::port))
            .route_to("/", "storefront");
        let (envoy, browser) = tokio::join!(config.start(), Browser::start());
        browser.set_screen(1280, 800).await;
        browser.open(&envoy.url("/.spillway")).await;
        browser.press(&format!("{OPERATOR}{ENTER}")).await;
        let mut shoppers = Load::default();
        shoppers.add(16, call(&envoy, "web", "/products/17"));
        shoppers.add(11, call(&envoy, "mobile", "/search?q=secret-query"));
        shoppers.add(7, call(&envoy, "partner", SECRET_PATH));
        eventually("calm latencies", async || {
            let pool = status(&envoy).await["pools"][0].clone();
            (0..3).all(|row| pool["endpoints"][row]["calm_latency_ms"].is_number())
        })
        .await;
        browser.wait_for_text("#summary", "Healthy").await;
        Self {
            envoy,
            browser,
            replicas,
            _shoppers: shoppers,
        }
    }

    /// The first suspect on the first screen must come to be this one.
    async fn expect_named(&self, culprit: &str, screen: &str) {
        eventually(culprit, async || {
            let first = self.browser.text_on_first_screen("#suspects p").await;
            first.is_some_and(|line| line.contains(culprit))
        })
        .await;
        self.browser.save_screen(screen).await;
        let row = self.browser.text_on_first_screen("tr.bad").await;
        assert!(row.is_some(), "no row is marked on the first screen");
        assert_eq!(self.browser.complaints().await, [Value::Null; 0]);

        let status = status(&self.envoy).await.to_string();
        assert!(status.contains(SECRET_PATH) && !status.contains("secret-query"));
        let stats = self.envoy.admin().get("/stats").await.text();
        for public in [
            stats,
            self.envoy.log(),
            json!(audit(&self.envoy).await).to_string(),
        ] {
            assert!(!public.contains("correct-horse"), "{public}");
        }
    }
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_dear_caller() {
    let shop = Shop::open("concurrency: {algorithm: fixed, limit: 20}").await;
    let mut reports = Load::default();
    for path in ["/products/17", "/search"] {
        let dear = shop.envoy.get(path).header("x-caller", "reports");
        reports.add(10, dear.work(50 * WORK));
    }
    shop.envoy
        .wait_for_log("pools/storefront: open -> full")
        .await;
    shop.expect_named("caller header:reports holds", "dear-caller")
        .await;
    shop.browser
        .wait_for_text("#audit", "the policy sets the limit")
        .await;
    let callers = status(&shop.envoy).await["pools"][0]["callers"].take();
    assert_eq!(callers[0]["name"], "header:reports");
    assert!(callers[0]["shed_ratio"].as_f64() > Some(0.0), "{callers}");
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_stuck_endpoint() {
    let shop = Shop::open("{}").await;
    let mut stuck = Load::default();
    for caller in ["web", "mobile"] {
        stuck.add(5, call(&shop.envoy, caller, "/search").hold());
    }
    shop.expect_named("endpoint GET /search holds", "stuck-endpoint")
        .await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_sick_replica() {
    let shop = Shop::open("{}").await;
    let sick = &shop.replicas[1];
    sick.slow_down(Duration::from_millis(600));
    let culprit = format!("host 127.0.0.1:{} takes", sick.port());
    shop.expect_named(&culprit, "sick-replica").await;
}
