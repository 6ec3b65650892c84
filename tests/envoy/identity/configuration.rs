use serde_json::{Value, json};
use spillway_rig::Config;

use super::statuses;
use crate::support::start_with;

fn configured_by(any: Value) -> Config {
    Config::new("")
        .workers(1)
        .patch_plugin(json!({"configuration": any}))
}

#[tokio::test]
async fn a_policy_arrives_in_every_wrapping() {
    let policy = json!({"rate_limits": [{"name": "all", "limit": 1, "period": "1h"}]});
    let url = "type.googleapis.com";
    let wrappings = [
        json!({"@type": format!("{url}/google.protobuf.Struct"), "value": policy}),
        json!({"@type": format!("{url}/google.protobuf.StringValue"), "value": policy.to_string()}),
        json!({"@type": format!("{url}/xds.type.v3.TypedStruct"), "type_url": "a.com/Policy", "value": policy}),
    ];
    for any in wrappings {
        let (envoy, _service) = start_with(configured_by(any.clone())).await;
        assert_eq!(
            statuses([envoy.get("/"), envoy.get("/")]).await,
            [200, 429],
            "{any}"
        );
    }
}

#[tokio::test]
async fn without_a_configuration_the_filter_still_runs() {
    let (envoy, _service) = start_with(Config::new("").workers(1)).await;
    assert_eq!(envoy.get("/").await.status, 200);
    envoy
        .wait_for_stat("spillway_requests_total", &[("outcome", "served")], 1)
        .await;
}

#[tokio::test]
async fn envoys_log_names_a_misspelt_field() {
    let started = Config::new("rate_limits: [{name: a, limit: 1, perod: 1s}]")
        .try_start()
        .await;
    let log = format!("{:#}", started.err().expect("Envoy to refuse the policy"));
    assert!(
        log.contains(r#"rate_limits[0].perod: unknown field "perod"; did you mean `period`?"#),
        "{log}"
    );
}

#[tokio::test]
async fn a_rule_that_can_never_match_loads_and_is_logged_once() {
    let policy = "
class:
  rules:
    - {match: {path_prefix: /}, class: background}
    - {match: {path_prefix: /checkout}, class: critical}";
    let (envoy, _service) = crate::support::start(policy).await;
    let line = "class.rules[1]: can never match: its requests all go to class.rules[0] first";
    envoy.wait_for_log(line).await;
    assert_eq!(envoy.get("/checkout").times(8).tally().await, [(200, 8)]);
    assert_eq!(envoy.log().matches(line).count(), 1);
}
