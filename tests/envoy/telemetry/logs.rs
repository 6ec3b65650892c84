//! Access-log fields, and the lines in Envoy's own log.

use serde_json::{Value, json};
use spillway_rig::{Config, Envoy, eventually, yaml};

use crate::support;

const FIELDS: [&str; 5] = ["outcome", "rule", "class", "caller", "queue_wait_ms"];

fn with_access_log(policy: &Value) -> Config {
    let fields = FIELDS.map(|field| {
        (
            field,
            format!("%FILTER_STATE(wasm.spillway.{field}:PLAIN)%"),
        )
    });
    let mut format: Value = fields.into_iter().collect();
    format["path"] = "%REQ(:PATH)%".into();
    Config::new(policy).patch_manager(json!({"access_log": [{"name": "log", "typed_config": {
        "@type": "type.googleapis.com/envoy.extensions.access_loggers.stream.v3.StdoutAccessLog",
        "log_format": {"json_format": format},
    }}]}))
}

async fn entry(envoy: &Envoy, path: &str) -> Value {
    let path = format!("\"path\":\"{path}\"");
    envoy.wait_for_log(&path).await;
    yaml(
        envoy
            .log()
            .lines()
            .find(|line| line.contains(&path))
            .unwrap(),
    )
}

#[tokio::test]
async fn the_access_log_says_what_happened_to_each_request() {
    let mut policy = support::queueing(1);
    policy["telemetry"] = json!({"access_log": true});
    policy["rate_limits"] = json!([
        {"name": "api", "match": {"path": "/api"}, "limit": 1, "period": "1h"},
        {"name": "trial", "match": {"path": "/trial"}, "limit": 1, "period": "1h", "mode": "observe"},
    ]);
    let (envoy, service) = support::start_with(with_access_log(&policy)).await;
    for path in ["/api?1", "/api?2", "/trial?1", "/trial?2"] {
        envoy.get(path).header("x-caller", "secret-key").await;
    }
    let holder = envoy.get("/holder").hold().spawn();
    service.wait_for_held(1).await;
    let waiter = envoy.get("/waiter").header("x-class", "critical").spawn();
    let leaver = envoy.get("/leaver").spawn();
    envoy.wait_for_queued(2).await;
    leaver.hang_up();
    envoy.wait_for_queued(1).await;
    service.stop_holding();
    assert_eq!((holder.await.status, waiter.await.status), (200, 200));

    for (path, expected) in [
        ("/api?1", ["served", "none", "normal"]),
        ("/api?2", ["throttled", "api", "normal"]),
        ("/trial?2", ["would_throttle", "trial", "normal"]),
        ("/waiter", ["served", "none", "critical"]),
        ("/leaver", ["abandoned", "none", "normal"]),
    ] {
        let entry = entry(&envoy, path).await;
        assert_eq!(
            [&entry["outcome"], &entry["rule"], &entry["class"]],
            expected,
            "{entry}"
        );
    }
    let (first, waited) = (
        entry(&envoy, "/api?1").await,
        entry(&envoy, "/waiter").await,
    );
    assert_eq!(first["queue_wait_ms"], "0");
    assert!(
        waited["queue_wait_ms"]
            .as_str()
            .unwrap()
            .parse::<u32>()
            .unwrap()
            > 0
    );
    assert_eq!(waited["caller"], "127.0.0.1");
    assert_eq!(first["caller"], entry(&envoy, "/api?2").await["caller"]);
    assert!(first["caller"].is_string() && !envoy.log().contains("secret-key"));
}

#[tokio::test]
async fn each_change_of_state_is_one_line_and_a_request_is_none() {
    let mut policy = support::queueing(1);
    policy["name"] = "shop".into();
    policy["brownout"] = json!({"when": {"enter": 5, "exit": 0, "hold": "0s"}, "ramp": "0s"});
    let (envoy, service) = support::start_with(with_access_log(&policy)).await;
    let lines = || -> Vec<String> {
        let log = envoy.log();
        log.lines()
            .filter(|line| line.contains("wasm log"))
            .map(String::from)
            .collect()
    };

    let calls = envoy.get("/").hold().times(40);
    envoy.wait_for_queued(39).await;
    service.stop_holding();
    assert_eq!(calls.tally().await, [(200, 40)]);
    eventually("the brownout to end", async || lines().len() >= 2).await;

    let [began, ended] = lines().try_into().unwrap();
    for line in [began, ended] {
        assert!(
            line.contains("spillway shop: brownout in pool service"),
            "{line}"
        );
        assert!(line.contains("queue_depth"), "{line}");
    }
    assert_eq!(
        entry(&envoy, "/").await["outcome"],
        Value::Null,
        "the policy asks for no fields"
    );
}
