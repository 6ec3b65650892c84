//! Labels, as Envoy's tag regexes recover them from names.

use std::collections::BTreeSet;

use spillway_rig::{Config, Envoy, Service, eventually_eq};

use crate::istio::mesh;
use crate::support;

/// Cluster names, each with the label that it must get.
const CLUSTERS: [(&str, &str); 9] = [
    (
        "outbound|80|v1|orders.shop.svc.cluster.local",
        "outbound|80|v1|orders.shop.svc.cluster.local",
    ),
    ("inbound|8080||;", "inbound|8080||;"),
    ("httproute/shop/a_b", "httproute/shop/a_b"),
    ("httproute/shop/a.b", "httproute/shop/a.b"),
    ("quote\"d", "quote\\\"d"),
    ("cache.shop.svc", "cache%2Eshop.svc"),
    ("a.class=critical", "a.class%3Dcritical"),
    ("a;.;class=.=critical", "a;%2E;class%3D.%3Dcritical"),
    ("old_rq_503", "old_rq%5F503"),
];

async fn expect_a_series_for_each_cluster(mut config: Config) {
    let service = Service::start();
    for (index, (cluster, _)) in CLUSTERS.iter().enumerate() {
        config = config
            .cluster(cluster, service.port())
            .route_to(&format!("/{index}"), cluster);
    }
    let envoy = config.start().await;
    for index in 0..CLUSTERS.len() {
        assert_eq!(envoy.get(&format!("/{index}")).await.status, 200);
    }
    let expected = CLUSTERS.map(|(_, pool)| {
        let labels = [
            "class=\"normal\"",
            "filter=\"shop.v2\"",
            "outcome=\"served\"",
            "rule=\"none\"",
        ];
        labels
            .map(String::from)
            .into_iter()
            .chain([format!("pool=\"{pool}\"")])
            .collect()
    });
    eventually_eq("the labels", expected.into(), async || {
        label_sets(&envoy).await
    })
    .await;
}

/// Of each series that has counted one request.
async fn label_sets(envoy: &Envoy) -> BTreeSet<BTreeSet<String>> {
    let scrape = envoy.stats().await.0;
    let labels = |line: &str| {
        let labels = line
            .strip_prefix("spillway_requests_total{")?
            .strip_suffix("} 1")?;
        Some(labels.split(',').map(String::from).collect())
    };
    scrape.lines().filter_map(labels).collect()
}

#[tokio::test]
async fn any_cluster_name_is_a_label_in_envoy() {
    expect_a_series_for_each_cluster(Config::new("name: shop.v2")).await;
}

#[tokio::test]
async fn any_cluster_name_is_a_label_in_istio() {
    expect_a_series_for_each_cluster(mesh::with_bootstrap(Config::new("name: shop.v2"))).await;
}

#[tokio::test]
async fn names_are_readable_with_no_tags_set_up() {
    let config = Config::new("name: shop")
        .edit(|bootstrap| bootstrap["stats_config"] = serde_json::json!({}));
    let (envoy, _service) = support::start_with(config).await;
    envoy.get("/").await;

    let name = "wasmcustom.spillway_requests_total.filter=shop.outcome=served.class=normal.rule=none.pool=service";
    eventually_eq(name, 1, async || envoy.stat(name).await).await;
}

#[test]
fn every_shipped_setup_knows_every_label() {
    let stats_config = &mesh::shipped("envoy.yaml")["stats_config"];
    let tags = stats_config["stats_tags"].as_array().unwrap();
    let in_envoy: Vec<_> = tags
        .iter()
        .map(|tag| tag["tag_name"].as_str().unwrap())
        .collect();
    assert_eq!(in_envoy, spillway::telemetry::LABELS);
    assert_eq!(mesh::extra_stat_tags(), spillway::telemetry::LABELS);

    let gateway = mesh::shipped("envoy-gateway/metric-labels.yaml");
    let bootstrap = spillway_rig::yaml(gateway["spec"]["bootstrap"]["value"].as_str().unwrap());
    assert_eq!(&bootstrap["stats_config"], stats_config);
}
