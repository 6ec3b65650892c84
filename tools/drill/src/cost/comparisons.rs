//! The rows of each table.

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
const AMPLE: u32 = 1_000_000;

pub fn filters(options: &Options) -> Comparison {
    let native = bare()
        .before(local_rate_limit())
        // Any lower, and it refuses requests while it measures its baseline.
        .before(Adaptive::default().filter(64));
    let mut rows = vec![
        row("none", "No filter", bare()),
        row(
            "native",
            "Envoy's `local_ratelimit` + `adaptive_concurrency`",
            native,
        ),
        row("empty", "An empty proxy-wasm filter", empty(options)),
        row(
            "calls",
            "Only the host calls that the next row needs",
            bare().policy("null").module(&options.calls_module),
        ),
        row(
            "spillway",
            "Spillway: caller, class, a token bucket, the default limiter",
            typical(options),
        ),
        row(
            "default",
            "Spillway with an empty policy",
            spillway(options, json!({})),
        ),
    ];
    rows.extend(options.against.iter().map(|module| {
        let config = typical(options).module(module);
        row("against", "As `spillway`, with the other module", config)
    }));
    Comparison {
        title: "Filters",
        rows,
        references: &["none", "empty", "calls"],
    }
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
    }
}

pub fn hot_key(options: &Options) -> Comparison {
    let on_eight_workers = |name, label, config: Config, callers| {
        let mut row = row(name, label, config.workers(8));
        (row.workload.connections, row.workload.callers) = (32, callers);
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
    }
}

pub fn rules(options: &Options) -> Comparison {
    let with_rules = |name, label, count: u32| {
        let rule = |number| {
            let name = format!("api-{number}");
            json!({"name": name, "match": {"path_prefix": format!("/api/{number}")}, "limit": AMPLE})
        };
        let policy = policy_with("rate_limits", (0..count).map(rule).collect());
        let mut row = row(name, label, spillway(options, policy));
        row.workload.paths = count;
        row
    };
    Comparison {
        title: "Rate limits by path prefix, all in use",
        rows: vec![
            with_rules("few", "10 rules", 10),
            with_rules("many", "1,000 rules", 1000),
        ],
        references: &["few"],
    }
}

pub fn callers(options: &Options) -> Comparison {
    let with_callers = |name, label, callers| {
        let mut row = row(name, label, remembering(options));
        row.workload.callers = callers;
        row
    };
    Comparison {
        title: "Active callers",
        rows: vec![
            with_callers("few", "10 callers", 10),
            with_callers("many", "100,000 callers", 100_000),
        ],
        references: &["few"],
    }
}

pub fn waiters(options: &Options) -> Comparison {
    let queued = || {
        let queue = json!({"size": 10_000, "timeout": "60s"});
        spillway(options, fixed_limit(16, queue))
    };
    let with_waiters = |name, label, waiters: u32| {
        let mut row = row(name, label, queued());
        row.workload.connections = 10;
        (row.workload.streams, row.workload.round) = (waiters / 10, 20_000);
        row
    };
    Comparison {
        title: "HTTP/2 streams queueing for 16 slots",
        rows: vec![
            with_waiters("few", "100 streams", 100),
            with_waiters("many", "10,000 streams", 10_000),
        ],
        references: &["few"],
    }
}

pub fn row(name: &'static str, label: &'static str, config: Config) -> Row {
    Row {
        name,
        label,
        config,
        workload: Workload::default(),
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

fn spillway(options: &Options, policy: Value) -> Config {
    bare().policy(policy).module(&options.module)
}

fn ample_bucket() -> Value {
    policy_with("rate_limits", json!([{"name": "api", "limit": AMPLE}]))
}

fn fixed_limit(limit: u32, queue: Value) -> Value {
    let mut policy = ample_bucket();
    policy["concurrency"] = json!({"algorithm": "fixed", "limit": limit});
    policy["queue"] = queue;
    policy
}

fn local_rate_limit() -> Value {
    let always = json!({"runtime_key": "always", "default_value": {"numerator": 100}});
    json!({"name": "local_ratelimit", "typed_config": {
        "@type": "type.googleapis.com/envoy.extensions.filters.http.local_ratelimit.v3.LocalRateLimit",
        "stat_prefix": "local",
        "token_bucket": {"max_tokens": AMPLE, "tokens_per_fill": AMPLE, "fill_interval": "1s"},
        "filter_enabled": always,
        "filter_enforced": always,
    }})
}
