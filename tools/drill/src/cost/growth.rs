//! Each job at a small size and at ten times that or more.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use spillway_sim::drills::policy_with;

use super::Options;
use super::comparisons::{AMPLE, fixed_limit, remembering, row, spillway};
use super::rounds::Pair;
use super::workload::{Path, TOKEN};

/// Makes a rule from its number.
type Rule = fn(u32) -> Value;

/// Requests are spread over all the rules.
pub fn rules(options: &Options) -> Vec<Pair> {
    #[rustfmt::skip]
    let kinds: [(_, _, Rule); 16] = [
        ("prefix", "/rate_limits", limit_by_prefix),
        ("path", "/rate_limits", |n| limit(n, json!({"path": format!("/api/{n}/items")}))),
        ("regex", "/rate_limits", |n| limit(n, json!({"path_regex": format!("/api/{n}/\\w+")}))),
        ("query", "/rate_limits", |n| limit(n, json!({"query": {"page": n.to_string()}}))),
        ("header", "/rate_limits", |n| limit(n, json!({"header": {"x-caller": format!("caller-{n}")}}))),
        ("wildcard", "/rate_limits", |n| limit(n, json!({"header": {"x-caller": format!("*-{n}")}}))),
        ("source", "/rate_limits", |n| limit(n, json!({"source": format!("10.{}.{}.0/24", n / 256, n % 256)}))),
        ("leaky-bucket", "/rate_limits", |n| counted_by(n, "leaky_bucket", AMPLE)),
        ("fixed-window", "/rate_limits", |n| counted_by(n, "fixed_window", AMPLE)),
        ("sliding-counter", "/rate_limits", |n| counted_by(n, "sliding_window_counter", AMPLE)),
        ("sliding-log", "/rate_limits", |n| counted_by(n, "sliding_window_log", 1000)),
        ("class", "/class/rules", |n| json!({"match": prefix(n), "class": "critical"})),
        ("exempt", "/exempt", prefix),
        ("pool", "/pools", named),
        ("feature", "/features", named),
        ("shed", "/shed", |n| json!({"name": format!("r{n}"), "match": prefix(n),
            "when": {"signal": "queue_depth", "enter": 50, "exit": 10}})),
    ];
    let pair = |(name, place, rule): (_, &str, Rule)| {
        let sizes: [(_, _, Path); 2] = [
            ("100 rules", 100, |n| {
                format!("/api/{0}/items?page={0}", n % 100)
            }),
            ("1,000", 1000, |n| {
                format!("/api/{0}/items?page={0}", n % 1000)
            }),
        ];
        sizes.map(|(label, count, path)| {
            let mut policy = policy_with("rate_limits", json!([]));
            let section = place
                .split('/')
                .skip(1)
                .fold(&mut policy, |it, key| &mut it[key]);
            *section = (0..count).map(rule).collect();
            let mut row = row(name, label, spillway(options, policy));
            (row.workload.callers, row.workload.path) = (count, path);
            row
        })
    };
    kinds.map(pair).into()
}

/// The last two have paths that are made to be dear, and never the same twice.
pub fn regexes(options: &Options) -> Vec<Pair> {
    #[rustfmt::skip]
    let kinds: [(_, _, Path, _); 4] = [
        ("2kB", ".*/exportN", |n| long_path(n, &["/export", "/items"], 2_000), 500),
        ("60kB", ".*/exportN", |n| long_path(n, &["/export", "/items"], 60_000), 20),
        ("60kB-pairs", ".*/aN/.*/bN", |n| long_path(n, &["/a", "/b"], 60_000), 4),
        ("60kB-counted", ".*1.{20}/N", |n| long_path(n, &["", "1"], 60_000), 4),
    ];
    let pair = |(name, shape, path, round): (_, &str, _, _)| {
        [("1 regex", 1), ("200", 200)].map(|(label, count)| {
            let regex = |n: u32| json!({"path_regex": shape.replace('N', &n.to_string())});
            let rules = (0..count).map(|n| limit(n, regex(n))).collect();
            let mut row = row(
                name,
                label,
                spillway(options, policy_with("rate_limits", rules)),
            );
            (row.workload.path, row.workload.round) = (path, round);
            row
        })
    };
    kinds.map(pair).into()
}

pub fn crowds(options: &Options) -> Vec<Pair> {
    let callers = [("10 callers", 10), ("100,000", 100_000)].map(|(label, callers)| {
        let mut row = row("callers", label, remembering(options));
        row.workload.callers = callers;
        row
    });
    let waiters = [("100 streams for 16 slots", 100), ("10,000", 10_000)].map(|(label, count)| {
        let queue = json!({"size": 10_000, "timeout": "60s"});
        let mut row = row("waiters", label, spillway(options, fixed_limit(16, queue)));
        row.workload.connections = 10;
        (row.workload.streams, row.workload.round) = (count / 10, 20_000);
        row
    });
    vec![callers, waiters]
}

pub fn admin(options: &Options) -> Vec<Pair> {
    let pair = |(name, path): (_, Path)| {
        [("100 rules", 100), ("1,000", 1000)].map(|(label, rules)| {
            let mut row = row(name, label, spillway(options, operated(rules)));
            (row.workload.path, row.workload.round) = (path, 50);
            row
        })
    };
    let mut served = pair(("served", |n| format!("/api/{}/items", n % 50)));
    served.iter_mut().for_each(|row| row.workload.round = 2000);
    vec![
        served,
        pair(("status", |_| "/.spillway/status".into())),
        pair(("dashboard", |_| "/.spillway/".into())),
    ]
}

/// A policy with `admin`, whose rules are rate limits and features in equal parts.
pub fn operated(rules: u32) -> Value {
    let mut policy = policy_with("rate_limits", (0..rules / 2).map(limit_by_prefix).collect());
    policy["features"] = (rules / 2..rules).map(named).collect();
    let sha256 = format!("{:x}", Sha256::digest(TOKEN));
    policy["admin"] = json!({"tokens": [{"name": "oncall", "role": "operator", "sha256": sha256}]});
    policy
}

fn prefix(number: u32) -> Value {
    json!({"path_prefix": format!("/api/{number}")})
}

fn named(number: u32) -> Value {
    json!({"name": format!("r{number}"), "match": prefix(number)})
}

fn limit(number: u32, test: Value) -> Value {
    json!({"name": format!("r{number}"), "match": test, "limit": AMPLE})
}

fn limit_by_prefix(number: u32) -> Value {
    limit(number, prefix(number))
}

fn counted_by(number: u32, algorithm: &str, most: u32) -> Value {
    let mut rule = limit_by_prefix(number);
    (rule["algorithm"], rule["limit"]) = (algorithm.into(), most.into());
    rule
}

/// Of these pieces, each with a number under 200 after it.
fn long_path(seed: u32, pieces: &[&str], bytes: usize) -> String {
    let (mut rng, mut path) = (fastrand::Rng::with_seed(seed.into()), String::from("/"));
    while path.len() < bytes {
        path.extend([
            pieces[rng.usize(..pieces.len())],
            &rng.u32(..200).to_string(),
        ]);
    }
    path.replace("//", "/")
}
