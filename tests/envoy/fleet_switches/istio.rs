//! The Istio settings in `envoy/fleet` fit together, and work in Envoy.

use spillway_rig::{Etcd, yaml};

use super::*;

#[tokio::test]
#[ignore = "needs etcd"]
async fn the_istio_plugin_logs_in_to_the_cluster_of_its_service_entry() {
    let mut plugin = yaml(include_str!("../../../envoy/fleet/istio/plugin.yaml"))["spec"].take();
    let entry = yaml(include_str!(
        "../../../envoy/fleet/istio/service-entry.yaml"
    ))["spec"]
        .take();
    let patch = yaml(include_str!("../../../envoy/fleet/istio/etcd-login.yaml"));
    let name_of = |list: &Value, index: usize| list[index]["name"].as_str().unwrap().to_owned();
    let passed = [0, 1].map(|index| name_of(&plugin["vmConfig"]["env"], index));
    let set = &patch["spec"]["template"]["spec"]["containers"][0]["env"];
    let host = entry["hosts"][0].as_str().unwrap();
    let cluster = format!("outbound|{}||{host}", entry["ports"][0]["number"]);
    plugin["pluginConfig"]["admin"]["tokens"][0]["sha256"] = OPERATOR_SHA256.into();

    let mut etcd = Etcd::start().await;
    etcd.require_login(("spillway", "secret"), "readwrite", "/spillway/orders/");
    let config = Config::new(&plugin["pluginConfig"])
        .workers(1)
        .cluster(&cluster, etcd.port())
        .patch_plugin(json!({"vm_config": {"environment_variables": {"host_env_keys": passed}}}))
        .env(&name_of(set, 0), "spillway")
        .env(&name_of(set, 1), "secret")
        .arguments(&[
            "--service-node",
            "sidecar~10.0.0.7~orders-1.shop~shop.svc.cluster.local",
        ]);
    let (envoy, _service) = crate::support::start_with(config).await;
    insist(write(&envoy, "recs", "killed")).await;
    assert_eq!(envoy.get("/recommendations").await.status, 204);
    assert_eq!(
        read(&envoy, "status").await["proxies"][0]["name"],
        "orders-1.shop"
    );
}
