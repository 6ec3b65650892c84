//! The forms in which a policy arrives, and what a bad or a second one does.

use std::time::Duration;

use serde_json::{Value, json};

use crate::host::{Plugin, Proxy, Request, Root, Stage};

fn limit_of(limit: u32) -> Value {
    json!({"rate_limits": [{"name": "api", "limit": limit, "period": "1h"}]})
}

fn served_of_ten(proxy: &mut Proxy, root: Root) -> usize {
    let stages = (0..10).map(|_| proxy.exchange(root, Request::get("/")).stage);
    stages
        .filter(|stage| *stage == Stage::Answered(200))
        .count()
}

/// A length-delimited protobuf field.
fn field(number: u8, content: &[u8]) -> Vec<u8> {
    assert!(content.len() < 128, "the length must fit in one byte");
    [&[number << 3 | 2, content.len() as u8], content].concat()
}

fn protobuf_struct(object: &Value) -> Vec<u8> {
    let entries = object.as_object().unwrap().iter();
    let entry = |(key, value): (&String, &Value)| {
        field(
            1,
            &[field(1, key.as_bytes()), field(2, &protobuf_value(value))].concat(),
        )
    };
    entries.flat_map(entry).collect()
}

fn protobuf_value(value: &Value) -> Vec<u8> {
    match value {
        Value::Number(number) => {
            [&[2 << 3 | 1][..], &number.as_f64().unwrap().to_le_bytes()].concat()
        }
        Value::String(text) => field(3, text.as_bytes()),
        Value::Array(items) => {
            let items = items
                .iter()
                .flat_map(|item| field(1, &protobuf_value(item)));
            field(6, &items.collect::<Vec<_>>())
        }
        object => field(5, &protobuf_struct(object)),
    }
}

#[test]
fn every_form_of_a_policy_means_the_same() {
    let as_struct = protobuf_struct(&limit_of(3));
    let forms = [
        ("JSON", limit_of(3).to_string().into_bytes()),
        (
            "JSON of doubles",
            limit_of(3).to_string().replace('3', "3.0").into_bytes(),
        ),
        (
            "indented JSON",
            format!("\n  {:#}\n", limit_of(3)).into_bytes(),
        ),
        (
            "TypedStruct",
            [field(1, b"example.com/spillway"), field(2, &as_struct)].concat(),
        ),
        ("Struct", as_struct),
    ];
    for (form, configuration) in forms {
        let mut proxy = Proxy::new(1);
        let [root] = proxy.load(&Plugin::new(configuration));
        assert_eq!(served_of_ten(&mut proxy, root), 3, "{form}");
    }
}

#[test]
fn an_absent_or_empty_policy_serves_and_counts() {
    for configuration in ["", "{}"] {
        let mut proxy = Proxy::new(1);
        let [root] = proxy.load(&Plugin::new(configuration));
        assert_eq!(served_of_ten(&mut proxy, root), 10);
        assert_eq!(proxy.stat(&["requests_total", "outcome=served"]), Some(10));
    }
}

#[test]
fn a_bad_policy_is_rejected_with_its_path() {
    let mut proxy = Proxy::new(1);
    let misspelt = json!({"rate_limits": [{"name": "api", "limit": 3, "brust": 5}]});
    assert!(proxy.configure(0, &Plugin::json(&misspelt)).is_none());

    let log = proxy.shared().log.join("\n");
    assert!(
        log.contains("rate_limits[0]") && log.contains("brust"),
        "{log}"
    );
}

/// Envoy also configures policies that it then throws away, and their writes would stay.
#[test]
fn configuring_writes_nothing_shared() {
    let mut proxy = Proxy::new(1);
    assert!(proxy.configure(0, &Plugin::new("{\"mode\": 7}")).is_none());
    assert!(proxy.configure(0, &Plugin::json(&limit_of(3))).is_some());
    assert_eq!(proxy.shared().data.records.len(), 0);
}

#[test]
fn the_last_good_policy_outlives_a_bad_one() {
    let (mut proxy, [root]) = Proxy::with_policy(&limit_of(3));
    assert!(proxy.configure(0, &Plugin::new("not a policy")).is_none());
    assert_eq!(served_of_ten(&mut proxy, root), 3);
}

#[test]
fn two_filters_in_one_vm_keep_their_own_policies_and_stats() {
    let mut proxy = Proxy::new(1);
    let [shop] = proxy.load(&Plugin::json(&limit_of(3)));
    let [blog] = proxy.load(&Plugin::json(&limit_of(5)).property("plugin_name", "blog"));

    assert_eq!(served_of_ten(&mut proxy, shop), 3);
    assert_eq!(served_of_ten(&mut proxy, blog), 5);
    assert_eq!(proxy.stat(&["filter=shop", "outcome=throttled"]), Some(7));
    assert_eq!(proxy.stat(&["filter=blog", "outcome=throttled"]), Some(5));
}

/// Envoy gives both directions to one root, and tells them apart only within a request.
#[test]
fn each_direction_has_buckets_of_its_own() {
    let (mut proxy, [root]) = Proxy::with_policy(&limit_of(1));
    for status in [200, 429] {
        for direction in [1_u64, 2] {
            let request =
                Request::get("/").property("xds.listener_direction", direction.to_le_bytes());
            assert_eq!(proxy.exchange(root, request).stage, Stage::Answered(status));
        }
    }
}

#[test]
fn under_istio_a_bad_policy_is_rejected_only_while_a_good_one_runs() {
    let in_istio = |plugin: Plugin| plugin.property("xds.node.metadata.ISTIO_VERSION", "1.30.0");
    let bad = in_istio(Plugin::new("not a policy"));
    let mut proxy = Proxy::new(1);
    let [good] = proxy.load(&in_istio(Plugin::json(&limit_of(3))));
    proxy.advance(Duration::from_secs(30));
    assert!(proxy.configure(0, &bad).is_none());

    proxy.retire(good);
    proxy.advance(Duration::from_secs(10));
    let [unprotected] = proxy.load(&bad);
    assert_eq!(served_of_ten(&mut proxy, unprotected), 10);
    assert_eq!(proxy.stat(&["spillway_unprotected"]), Some(1));
}

#[test]
fn the_default_name_is_the_same_before_and_after_istio_1_30() {
    let mut proxy = Proxy::new(1);
    let name = "shop.orders~istio-translated-wasmplugin";
    let [root] = proxy.load(&Plugin::new("").property("plugin_name", name));
    proxy.exchange(root, Request::get("/"));
    assert_eq!(proxy.stat(&["filter=shop.orders.outcome=served"]), Some(1));
}

#[test]
fn a_new_policy_keeps_the_buckets_of_the_old() {
    let (mut proxy, [old]) = Proxy::with_policy(&limit_of(3));
    assert_eq!(served_of_ten(&mut proxy, old), 3);

    let mut changed = limit_of(3);
    changed["queue"] = json!({"size": 7});
    proxy.advance(Duration::from_secs(1));
    let [new] = proxy.load(&Plugin::json(&changed));
    proxy.retire(old);
    assert_eq!(served_of_ten(&mut proxy, new), 0);
}
