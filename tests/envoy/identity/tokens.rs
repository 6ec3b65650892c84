use serde_json::{Value, json};
use spillway_rig::{Call, Config, Envoy, Service};

use super::statuses;
use crate::credentials::{KEY, jwt_filter, signed};
use crate::support::start_with;

const POLICY: &str = "
caller: {jwt_claim: sub}
exempt: {jwt_claim: {realm.roles: staff, verified: true, level: 3}}
rate_limits:
  - {name: all, limit: 1, period: 1h, overrides: {match: {jwt_claim: {plan: pro}}, limit: 2}}";

async fn start(payload_key: &str) -> (Envoy, Service) {
    let filter = jwt_filter(payload_key);
    start_with(Config::new(POLICY).workers(1).before(filter)).await
}

fn with(envoy: &Envoy, claims: Value) -> Call {
    envoy.get("/").header("authorization", signed(KEY, claims))
}

#[tokio::test]
async fn a_verified_claim_names_the_caller_and_its_plan_under_any_payload_key() {
    // The first is Istio's.
    for payload_key in ["payload", "my.jwt"] {
        let (envoy, _service) = start(payload_key).await;
        let free = || with(&envoy, json!({"sub": "ann"}));
        let pro = || with(&envoy, json!({"sub": "bob", "plan": "pro"}));
        assert_eq!(
            statuses([free(), free(), pro(), pro(), pro()]).await,
            [200, 429, 200, 200, 429]
        );
    }
}

#[tokio::test]
async fn claims_match_by_type_and_only_when_verified() {
    let (envoy, _service) = start("payload").await;
    let staff =
        |level| json!({"realm": {"roles": ["user", "staff"]}, "verified": true, "level": level});
    let forged = |claims| {
        envoy
            .get("/")
            .header("authorization", signed(b"another key", claims))
    };
    let calls = [
        envoy.get("/"),
        with(&envoy, staff(3)),
        with(&envoy, staff(2)),
        forged(staff(3)),
        forged(json!({"sub": "new"})),
    ];
    assert_eq!(statuses(calls).await, [200, 200, 429, 429, 429]);
}
