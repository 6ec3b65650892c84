//! Tokens and certificates, and the parts of Envoy that verify them.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use hmac::{Hmac, Mac};
use serde_json::{Value, json};
use sha2::Sha256;

pub const KEY: &[u8] = b"the key that the issuer and Envoy share";
const TLS: &str = "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3";

pub fn signed(key: &[u8], claims: Value) -> String {
    let parts = [json!({"alg": "HS256"}), claims].map(|part| BASE64.encode(part.to_string()));
    let text = parts.join(".");
    let signature = Hmac::<Sha256>::new_from_slice(key)
        .unwrap()
        .chain_update(&text)
        .finalize();
    format!("Bearer {text}.{}", BASE64.encode(signature.into_bytes()))
}

/// Envoy's JWT filter lets every request through, so that ours sees the unverified ones too.
pub fn jwt_filter(payload_key: &str) -> Value {
    let keys = json!({"keys": [{"kty": "oct", "alg": "HS256", "k": BASE64.encode(KEY)}]});
    json!({"name": "envoy.filters.http.jwt_authn", "typed_config": {
        "@type": "type.googleapis.com/envoy.extensions.filters.http.jwt_authn.v3.JwtAuthentication",
        "providers": {"issuer": {
            "local_jwks": {"inline_string": keys.to_string()},
            "payload_in_metadata": payload_key,
            "failed_status_in_metadata": "failure",
        }},
        "rules": [{"match": {"prefix": "/"}, "requires": {"allow_missing_or_failed": {}}}],
    }})
}

pub fn tls_socket(kind: &str, identity: &str, trusted: &str) -> Value {
    let pem = json!({"inline_string": identity});
    json!({"name": "tls", "typed_config": {
        "@type": format!("{TLS}.{kind}"),
        "common_tls_context": {
            "tls_certificates": [{"certificate_chain": pem, "private_key": pem}],
            "validation_context": {"trusted_ca": {"inline_string": trusted}},
        },
    }})
}
