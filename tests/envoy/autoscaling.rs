//! The queries of `envoy/autoscaling`, on a real Prometheus.

use std::fs;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use spillway_rig::{Config, Prometheus, eventually, run};

use crate::istio::mesh::{shipped, with_bootstrap};
use crate::support::{refusing, start_with};

/// KEDA's, and the one that the Prometheus Adapter makes for the HPA in the namespace `shop`.
fn queries() -> [String; 2] {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let keda = shipped("autoscaling/keda.yaml");
    let rule = &shipped("autoscaling/prometheus-adapter.yaml")["rules"]["external"][0];
    let metric = &shipped("autoscaling/hpa.yaml")["spec"]["metrics"][0]["external"]["metric"];
    let filter = &metric["selector"]["matchLabels"]["filter"];
    let of_adapter = text(&rule["metricsQuery"])
        .replace("<<.Series>>", &text(&metric["name"]))
        .replace(
            "<<.LabelMatchers>>",
            &format!(r#"filter={filter},namespace="shop""#),
        );
    [
        text(&keda["spec"]["triggers"][0]["metadata"]["query"]),
        of_adapter,
    ]
}

#[tokio::test]
#[ignore = "needs Prometheus"]
async fn the_scalers_see_the_demand_that_is_shed() {
    let mut policy = refusing(2);
    policy["name"] = "orders".into();
    let (envoy, _service) = start_with(with_bootstrap(Config::new(policy))).await;
    let prometheus = Prometheus::scraping(envoy.admin().port(), "/stats/prometheus").await;
    let request = envoy.get("/").work(Duration::from_millis(100));

    // Two slots serve two of each ten. Then one request at a time leaves a slot free.
    for (at_once, expected) in [(10, 200.0..1001.0), (1, 1.0..70.0)] {
        for query in queries() {
            eventually(&format!("{query} to be in {expected:?}"), async || {
                request.clone().times(at_once).replies().await;
                let series = prometheus.query(&query).await;
                let value = |one: &Value| one["value"][1].as_str().unwrap().parse::<f64>().unwrap();
                matches!(series.as_slice(), [one] if expected.contains(&value(one)))
            })
            .await;
        }
    }
}

#[test]
#[ignore = "needs Prometheus"]
fn new_pods_idle_pools_and_other_workloads_do_not_count() {
    let series = |labels: &str, values: &str| json!({"series": format!("spillway_load_percent{{{labels}}}"), "values": values});
    let ours = |pod: &str, pool: &str, values| {
        let labels = format!(r#"namespace="shop",filter="orders",pod="{pod}",pool="{pool}""#);
        series(&labels, values)
    };
    // By minute: never full, overloaded, scaled up, and without the filter.
    let expected = [Some(0), Some(300), Some(70), None];
    let input = [
        ours("a", "http", "0 280 60 stale"),
        ours("a", "metrics", "0 5 5 stale"),
        ours("b", "http", "0 320 80 stale"),
        ours("new", "http", "_ _ 0 stale"),
        series(r#"namespace="shop",filter="cart",pod="c""#, "900x3"),
        series(r#"namespace="staging",filter="orders",pod="d""#, "900x3"),
    ];
    let checks = queries().map(|query| {
        Vec::from_iter(expected.iter().enumerate().map(|(minute, value)| {
            let samples =
                Vec::from_iter(value.map(|value| json!({"labels": "{}", "value": value})));
            json!({"expr": query, "eval_time": format!("{minute}m"), "exp_samples": samples})
        }))
    });
    let test =
        json!({"interval": "1m", "input_series": input, "promql_expr_test": checks.concat()});
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, json!({"tests": [test]}).to_string()).unwrap();
    run(Command::new("promtool")
        .args(["test", "rules"])
        .arg(file.path()))
    .unwrap();
}
