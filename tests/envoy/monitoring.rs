//! The shipped alerts and dashboard, on a real Prometheus that scrapes Envoy through an overload.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use spillway_rig::{
    Batch, Config, Envoy, PATIENCE, Prometheus, Service, checkout, eventually, run, yaml,
};

use crate::istio::mesh;
use crate::support;
use crate::telemetry::fresh_histograms;

/// How long a minute of the alert rules lasts here.
const MINUTE: Duration = Duration::from_millis(300);

const NOT_ABOUT_LOAD: [&str; 3] = [
    "SpillwayUnprotected",
    "SpillwaySignalDown",
    "SpillwayFleetServiceDown",
];

/// Something for every alert and panel. `nowhere` is a cluster that does not exist.
const POLICY: &str = "
class: {header: x-class}
concurrency: {algorithm: fixed, limit: 4}
queue: {size: 8, timeout: 60s}
brownout: {when: {enter: 3, exit: 0, hold: 0s}, ramp: 0s}
features:
  - {name: recs, match: {path: /recs}, when: {enter: 5, exit: 0, hold: 0s}, ramp: 0s}
signals:
  - {name: db_pool, response_header: x-db-pool, max_age: 1m}
  - {name: lag, prometheus: {cluster: nowhere, query: lag, every: 1s}}
rate_limits:
  - {name: trial, mode: observe, limit: 1, period: 1h}
  - {name: fleet, match: {path: /fleet}, limit: 1000, scope: fleet}
fleet:
  rate_limit_service: {cluster: nowhere, domain: shop}
";

pub fn shipped(name: &str) -> String {
    fs::read_to_string(checkout("envoy/monitoring").join(name)).unwrap()
}

/// Rewrites each duration such as `5m`.
pub fn sped_up(rules: &str) -> String {
    let words = rules.split_inclusive([' ', '[', ']', ')', '\n']);
    let faster = |word: &str| {
        let (minutes, end) = word.split_once('m').filter(|(_, end)| end.len() == 1)?;
        let span = MINUTE * minutes.parse().ok()?;
        Some(format!("{}ms{end}", span.as_millis()))
    };
    words
        .map(|word| faster(word).unwrap_or(word.into()))
        .collect()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

pub async fn alerts_that_fired(prometheus: &Prometheus) -> BTreeSet<String> {
    let fired = prometheus
        .query("last_over_time(ALERTS{alertstate='firing'}[1h])")
        .await;
    fired
        .iter()
        .map(|alert| text(&alert["metric"]["alertname"]))
        .collect()
}

async fn stay_calm(envoy: &Envoy, minutes: u32) {
    let end = Instant::now() + minutes * MINUTE;
    while Instant::now() < end {
        envoy.get("/fleet").reply_header("x-db-pool", "0.5").await;
        tokio::time::sleep(MINUTE / 10).await;
    }
}

/// Keeps the queue full of critical requests, behind a service that is slow.
async fn overload(envoy: &Envoy, service: &Service, minutes: u32) {
    let mut calls = Batch::default();
    service.resume_holding();
    for minute in 1..=minutes {
        let critical = envoy.get("/").header("x-class", "critical").hold();
        calls.0.extend(critical.times(16).0);
        tokio::time::sleep(MINUTE).await;
        if minute % 3 == 0 {
            service.release_all();
        }
    }
    service.stop_holding();
    calls.replies().await;
}

/// Each query as Grafana would send it with every filter and pool selected.
fn dashboard_queries() -> Vec<String> {
    let dashboard = yaml(shipped("dashboard.json"));
    let targets = items(&dashboard["panels"]).flat_map(|panel| items(&panel["targets"]));
    let variables =
        items(&dashboard["templating"]["list"]).filter(|variable| variable["type"] == "query");
    let label_values = variables.map(|variable| {
        let call = text(&variable["query"]);
        let (series, label) = call["label_values(".len()..call.len() - 1]
            .rsplit_once(", ")
            .unwrap();
        format!("count by ({label}) ({series}) unless on ({label}) vector(0)")
    });
    let queries = targets
        .map(|target| text(&target["expr"]))
        .chain(label_values);
    queries
        .map(|query| {
            query
                .replace("$filter", ".*")
                .replace("$pool", ".*")
                .replace("$__rate_interval", "1h")
        })
        .collect()
}

#[tokio::test]
#[ignore = "needs Prometheus"]
async fn an_overload_fires_every_alert_and_fills_every_panel() {
    let misspelt =
        json!({"name": "misspelt", "configuration": mesh::json_text(&json!({"mood": "observe"}))});
    let config = mesh::with_bootstrap(Config::new(POLICY)).after(mesh::second_filter(misspelt));
    let (envoy, service) = support::start_with(fresh_histograms(config)).await;
    let rules = shipped("alerts.yaml");
    let scraped = "/stats/prometheus";
    let prometheus = Prometheus::with_rules(envoy.admin().port(), scraped, &sped_up(&rules)).await;
    eventually("the first scrape", async || {
        !prometheus.query("up == 1").await.is_empty()
    })
    .await;

    stay_calm(&envoy, 12).await;
    let early = alerts_that_fired(&prometheus).await;
    assert!(
        early
            .iter()
            .all(|alert| NOT_ABOUT_LOAD.contains(&alert.as_str())),
        "with no overload: {early:?}"
    );

    let alerts = items(&yaml(&rules)["groups"][0]["rules"])
        .map(|rule| text(&rule["alert"]))
        .collect();
    let mut silent: BTreeSet<String> = alerts;
    // It needs a proxy that has lost the filter, and has a test of its own.
    silent.remove("SpillwayMissing");
    // Some alerts compare with a calm past, so a round that a busy machine spoils is played again.
    let deadline = Instant::now() + 3 * PATIENCE;
    loop {
        overload(&envoy, &service, 12).await;
        silent = &silent - &alerts_that_fired(&prometheus).await;
        if silent.is_empty() {
            break;
        }
        assert!(Instant::now() < deadline, "never fired: {silent:?}");
        stay_calm(&envoy, 70).await;
    }

    for query in dashboard_queries() {
        let series = prometheus.query(&query).await;
        let has_data = series.iter().any(|series| series["value"][1] != "NaN");
        assert!(has_data, "no data for {query}");
    }
}

#[test]
#[ignore = "needs Prometheus"]
fn the_alerts_tell_a_failed_download_from_a_pod_that_is_gone_or_restarted() {
    let mut promtool = Command::new("promtool");
    run(promtool
        .args(["test", "rules"])
        .arg(checkout("tests/envoy/missing-filter.yaml")))
    .unwrap();
}
