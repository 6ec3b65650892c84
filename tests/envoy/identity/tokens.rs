use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use hmac::{Hmac, Mac};
use serde_json::{Value, json};
use sha2::Sha256;
use spillway_rig::{Call, Config, Envoy, Service};

use super::statuses;
use crate::support::start_with;

const KEY: &[u8] = b"the key that the issuer and Envoy share";

const POLICY: &str = "
caller: {jwt_claim: sub}
exempt: {jwt_claim: {realm.roles: staff, verified: true, level: 3}}
rate_limits:
  - {name: all, limit: 1, period: 1h, overrides: {match: {jwt_claim: {plan: pro}}, limit: 2}}";

fn signed(key: &[u8], claims: Value) -> String {
    let parts = [json!({"alg": "HS256"}), claims].map(|part| BASE64.encode(part.to_string()));
    let text = parts.join(".");
    let signature = Hmac::<Sha256>::new_from_slice(key)
        .unwrap()
        .chain_update(&text)
        .finalize();
    format!("Bearer {text}.{}", BASE64.encode(signature.into_bytes()))
}

/// Envoy's JWT filter lets every request through, so that ours sees the unverified ones too.
async fn start(payload_key: &str) -> (Envoy, Service) {
    let keys = json!({"keys": [{"kty": "oct", "alg": "HS256", "k": BASE64.encode(KEY)}]});
    let filter = json!({"name": "envoy.filters.http.jwt_authn", "typed_config": {
        "@type": "type.googleapis.com/envoy.extensions.filters.http.jwt_authn.v3.JwtAuthentication",
        "providers": {"issuer": {
            "local_jwks": {"inline_string": keys.to_string()},
            "payload_in_metadata": payload_key,
            "failed_status_in_metadata": "failure",
        }},
        "rules": [{"match": {"prefix": "/"}, "requires": {"allow_missing_or_failed": {}}}],
    }});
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
