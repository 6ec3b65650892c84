//! The rows of the tables that hold one filter, or one outcome, against another.

use std::time::Duration;

use http::StatusCode;
use serde_json::{Value, json};
use spillway_rig::Config;
use spillway_sim::drills::policy_with;

use super::Options;
use super::bench::Row;
use super::rounds::Comparison;
use super::workload::Workload;
use crate::run::Adaptive;

/// Requests per second that no benchmark reaches.
pub const AMPLE: u32 = 1_000_000;

pub fn filters(options: &Options) -> Comparison {
    let native = bare()
        .before(local_rate_limit())
        // Any lower, and it refuses requests while it measures its baseline.
        .before(Adaptive::default().filter(64));
    let calls = |policy| bare().policy(policy).module(&options.calls_module);
    let mut rows = vec![
        row("none", "No filter", bare()),
        row(
            "native",
            "Envoy's `local_ratelimit` + `adaptive_concurrency`",
            native,
        ),
        row("empty", "An empty proxy-wasm filter", empty(options)),
        row("twin", "The same again, to show the error", empty(options)),
        row(
            "default",
            "Spillway with an empty policy",
            spillway(options, json!({})),
        ),
        row(
            "default-calls",
            "Only the host calls that it needs",
            calls("{}"),
        ),
        row(
            "bucket",
            "Spillway with a caller, a class and a token bucket",
            typical(options),
        ),
        row(
            "bucket-calls",
            "Only the host calls that it needs",
            calls("{bucket: true}"),
        ),
    ];
    if let Some(module) = &options.against {
        let (default, bucket) = (spillway(options, json!({})), typical(options));
        let label = "With the other module";
        rows.push(row("default-other", label, default.module(module)));
        rows.push(row("bucket-other", label, bucket.module(module)));
    }
    Comparison {
        title: "Filters in bursts",
        rows,
        references: &["none", "native", "empty"],
        rounds: 101,
    }
}

pub fn filters_under_wrk(options: &Options) -> Comparison {
    let mut comparison = filters(options);
    (comparison.title, comparison.rounds) = ("Filters under steady load", 31);
    for row in &mut comparison.rows {
        row.workload.is_by_wrk = true;
    }
    comparison
}

pub fn refusals(options: &Options) -> Comparison {
    let one_token = json!([{"name": "api", "per": [], "limit": 1, "period": "1h"}]);
    let no_token = spillway(options, policy_with("rate_limits", one_token));
    let mut throttled = row("throttled", "429 from a rate limit", no_token);
    throttled.workload.status = StatusCode::TOO_MANY_REQUESTS;

    let no_slot = spillway(options, fixed_limit(1, json!({"size": 0})));
    let mut shed = row("shed", "503 from a full pool", no_slot);
    shed.workload.status = StatusCode::SERVICE_UNAVAILABLE;

    let served = row("served", "200 from the service", typical(options));
    Comparison {
        title: "Refusals",
        rows: vec![served, throttled, shed],
        references: &["served"],
        rounds: 31,
    }
}

pub fn hot_key(options: &Options) -> Comparison {
    let on_eight_workers = |name, label, config: Config, callers| {
        let mut row = row(name, label, config.workers(8));
        (row.workload.connections, row.workload.callers) = (32, callers);
        row.is_pinned = false;
        row
    };
    Comparison {
        title: "Eight workers",
        rows: vec![
            on_eight_workers("empty", "An empty proxy-wasm filter", empty(options), 1),
            on_eight_workers("spread", "1,000 callers", typical(options), 1000),
            on_eight_workers("hot", "One caller", typical(options), 1),
        ],
        references: &["empty", "spread"],
        rounds: 31,
    }
}

/// Each request finds its pool quiet, so much of this is what the tick costs.
pub fn clusters(options: &Options, count: u32, title: &'static str) -> Comparison {
    let spread = |name, label, config: Config| {
        let route = json!({"match": {"prefix": "/"}, "route": {"cluster_header": "x-caller"}});
        let mut row = row(
            name,
            label,
            config.route(route).edit(move |it| copy_cluster(it, count)),
        );
        (row.workload.connections, row.workload.callers) = (1, count);
        (row.workload.round, row.workload.interval) = (count, Some(Duration::from_secs(1) / count));
        row
    };
    Comparison {
        title,
        rows: vec![
            spread("none", "No filter", bare()),
            spread(
                "default-calls",
                "Only the host calls of a request",
                bare().policy("{}").module(&options.calls_module),
            ),
            spread(
                "default",
                "Spillway with an empty policy",
                spillway(options, json!({})),
            ),
        ],
        references: &["none"],
        rounds: 31,
    }
}

/// Gives each caller a cluster with its name.
fn copy_cluster(bootstrap: &mut Value, count: u32) {
    let clusters = &mut bootstrap["static_resources"]["clusters"];
    let copy = |number| {
        let mut copy = clusters[0].clone();
        copy["name"] = format!("caller-{number}").into();
        copy
    };
    *clusters = (0..count).map(copy).chain([clusters[0].clone()]).collect();
}

pub fn row(name: &'static str, label: &'static str, config: Config) -> Row {
    Row {
        name,
        label,
        config,
        workload: Workload::default(),
        is_pinned: true,
    }
}

pub fn bare() -> Config {
    Config::without_filter().workers(1)
}

pub fn typical(options: &Options) -> Config {
    spillway(options, ample_bucket())
}

/// A bucket that refills so slowly that every caller stays in the table.
pub fn remembering(options: &Options) -> Config {
    let rule = json!({"name": "api", "limit": 1, "period": "1h", "burst": 100_000});
    spillway(options, policy_with("rate_limits", json!([rule])))
}

fn empty(options: &Options) -> Config {
    bare().policy("null").module(&options.empty_module)
}

pub fn spillway(options: &Options, policy: Value) -> Config {
    bare().policy(policy).module(&options.module)
}

fn ample_bucket() -> Value {
    policy_with("rate_limits", json!([{"name": "api", "limit": AMPLE}]))
}

pub fn fixed_limit(limit: u32, queue: Value) -> Value {
    let mut policy = ample_bucket();
    policy["concurrency"] = json!({"algorithm": "fixed", "limit": limit});
    policy["queue"] = queue;
    policy
}

/// The job of `ample_bucket`: a bucket for each caller, and headers that say what is left of it.
fn local_rate_limit() -> Value {
    let always = json!({"runtime_key": "always", "default_value": {"numerator": 100}});
    let bucket = json!({"max_tokens": AMPLE, "tokens_per_fill": AMPLE, "fill_interval": "1s"});
    let caller = json!({"header_name": "x-caller", "descriptor_key": "caller"});
    json!({"name": "local_ratelimit", "typed_config": {
        "@type": "type.googleapis.com/envoy.extensions.filters.http.local_ratelimit.v3.LocalRateLimit",
        "stat_prefix": "local",
        "token_bucket": bucket,
        "always_consume_default_token_bucket": false,
        "rate_limits": [{"actions": [{"request_headers": caller}]}],
        "descriptors": [{"entries": [{"key": "caller"}], "token_bucket": bucket}],
        "max_dynamic_descriptors": 100_000,
        "enable_x_ratelimit_headers": "DRAFT_VERSION_03",
        "filter_enabled": always,
        "filter_enforced": always,
    }})
}
