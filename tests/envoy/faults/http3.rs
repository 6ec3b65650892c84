//! HTTP/3 for the filter's Envoy. A second Envoy is the client, and passes on hang-ups as resets.

use serde_json::{Value, json};
use spillway_rig::{Config, Envoy};

const QUIC: &str = "type.googleapis.com/envoy.extensions.transport_sockets.quic.v3";

/// Adds a QUIC listener with the same filters, on the UDP port of the same number.
pub fn listen(config: Config, identity: &str) -> Config {
    let pem = json!({"inline_string": identity});
    let certificates = json!([{"certificate_chain": pem, "private_key": pem}]);
    let socket = quic_socket(json!({
        "@type": format!("{QUIC}.QuicDownstreamTransport"),
        "downstream_tls_context": {"common_tls_context": {"tls_certificates": certificates}},
    }));
    config.edit(move |bootstrap| {
        let listeners = &mut bootstrap["static_resources"]["listeners"];
        let mut chain = listeners[0]["filter_chains"][0].clone();
        chain["filters"][0]["typed_config"]["codec_type"] = json!("HTTP3");
        chain["transport_socket"] = socket.clone();
        let mut address = listeners[0]["address"].clone();
        address["socket_address"]["protocol"] = json!("UDP");
        listeners.as_array_mut().unwrap().push(json!({
            "address": address,
            "udp_listener_config": {"quic_options": {}},
            "filter_chains": [chain],
        }));
    })
}

/// An Envoy that forwards all it gets to this port, over HTTP/3.
pub async fn gateway(port: u16, identity: &str) -> Envoy {
    let trust = json!({"validation_context": {"trusted_ca": {"inline_string": identity}}});
    let options = "envoy.extensions.upstreams.http.v3.HttpProtocolOptions";
    let cluster = json!({
        "transport_socket": quic_socket(json!({
            "@type": format!("{QUIC}.QuicUpstreamTransport"),
            "upstream_tls_context": {"sni": "localhost", "common_tls_context": trust},
        })),
        "typed_extension_protocol_options": {options: {
            "@type": format!("type.googleapis.com/{options}"),
            "explicit_http_config": {"http3_protocol_options": {}},
        }},
    });
    let config = Config::without_filter().upstream(port);
    config.patch_cluster("service", cluster).start().await
}

fn quic_socket(config: Value) -> Value {
    json!({"name": "envoy.transport_sockets.quic", "typed_config": config})
}
