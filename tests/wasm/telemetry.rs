//! Envoy cannot delete a gauge, so what a policy leaves behind must not mislead.

use std::time::Duration;

use serde_json::json;

use crate::host::{Plugin, Proxy, Request};

#[test]
fn a_new_policy_clears_the_gauges_of_what_it_dropped() {
    let signal = |name| json!({"name": name, "prometheus": {"cluster": "missing", "query": name}});
    let (mut proxy, [old]) = Proxy::with_policy(&json!({
        "concurrency": {"algorithm": "fixed", "limit": 7},
        "signals": [signal("dropped"), signal("kept")],
    }));
    proxy.exchange(old, Request::get("/"));
    assert_eq!(proxy.stat(&["spillway_limit"]), Some(7));
    assert_eq!(proxy.stat(&["spillway_signal_up"]), Some(0));

    let [new] = proxy.load(&Plugin::json(&json!({
        "concurrency": {"algorithm": "none"},
        "signals": [signal("kept")],
    })));
    proxy.exchange(new, Request::get("/"));
    proxy.advance(Duration::from_secs(1));
    proxy.retire(old);

    assert_eq!(proxy.stat(&["spillway_limit"]), Some(0));
    assert_eq!(
        proxy.stat(&["spillway_signal_up", "signal=dropped"]),
        Some(1)
    );
    assert_eq!(proxy.stat(&["spillway_signal_up", "signal=kept"]), Some(0));
}
