//! The custom resources that the API server must know.

use std::env;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::json;
use spillway_rig::eventually;

use crate::api_server::ApiServer;

/// The plural with its group, the version and the kind. Without its real CRD, each gets one that
/// takes any `spec`.
const OPTIONAL: [(&str, &str, &str); 10] = [
    ("serviceentries.networking.istio.io", "v1", "ServiceEntry"),
    ("gateways.gateway.networking.k8s.io", "v1", "Gateway"),
    ("httproutes.gateway.networking.k8s.io", "v1", "HTTPRoute"),
    (
        "envoyextensionpolicies.gateway.envoyproxy.io",
        "v1alpha1",
        "EnvoyExtensionPolicy",
    ),
    (
        "clienttrafficpolicies.gateway.envoyproxy.io",
        "v1alpha1",
        "ClientTrafficPolicy",
    ),
    (
        "backendtrafficpolicies.gateway.envoyproxy.io",
        "v1alpha1",
        "BackendTrafficPolicy",
    ),
    (
        "envoyproxies.gateway.envoyproxy.io",
        "v1alpha1",
        "EnvoyProxy",
    ),
    (
        "httproutefilters.gateway.envoyproxy.io",
        "v1alpha1",
        "HTTPRouteFilter",
    ),
    (
        "prometheusrules.monitoring.coreos.com",
        "v1",
        "PrometheusRule",
    ),
    ("scaledobjects.keda.sh", "v1alpha1", "ScaledObject"),
];

pub async fn install(server: &ApiServer) -> Result<()> {
    let istio =
        env::var("ISTIO_CRDS").context("ISTIO_CRDS must name the file with Istio's CRDs")?;
    for path in [istio].into_iter().chain(env::var("MORE_CRDS")) {
        server.apply_path(Path::new(&path))?;
    }
    let known = server.kubectl(&["get", "crd", "--output=name"])?;
    let missing = OPTIONAL.iter().filter(|(name, ..)| !known.contains(name));
    let items = Vec::from_iter(missing.map(|(name, version, kind)| {
        let (plural, group) = name.split_once('.').unwrap();
        let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": name, "annotations": {"api-approved.kubernetes.io": "unapproved"}},
            "spec": {
                "group": group,
                "scope": "Namespaced",
                "names": {"plural": plural, "kind": kind},
                "versions": [{"name": version, "served": true, "storage": true, "schema": {
                    "openAPIV3Schema": {"type": "object", "properties": {"spec": anything}},
                }}],
            },
        })
    }));
    if !items.is_empty() {
        server.apply(&json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string())?;
    }
    // `kubectl wait` fails on a CRD that has no conditions yet.
    let wait = ["wait", "--for=condition=Established", "crd", "--all"];
    eventually("the CRDs", async || server.kubectl(&wait).is_ok()).await;
    Ok(())
}
