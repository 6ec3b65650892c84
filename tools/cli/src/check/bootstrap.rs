//! The settings that matter in the bootstrap, and in the clusters that the filter protects.

use spillway::policy::LabelStyle;

use super::findings::{Findings, shipped};
use super::subject::{Subject, cluster, name_of, routes};
use crate::file::Node;

const DEFAULT_BREAKER: f64 = 1024.0;
const BREAKERS: [&str; 3] = ["max_connections", "max_pending_requests", "max_requests"];

pub fn check(subject: &Subject, findings: &mut Findings) {
    let (Some(bootstrap), Some(chain)) = (subject.bootstrap(), subject.chain()) else {
        return;
    };
    if subject.policy.telemetry.labels != LabelStyle::Istio {
        stats_tags(subject, bootstrap, findings);
    }
    for action in routes(chain.manager).filter_map(|it| it.at("route")) {
        let weighted = action
            .list_at("weighted_clusters.clusters")
            .iter()
            .filter_map(name_of);
        let names = weighted.chain(action.at("cluster").and_then(Node::spelling));
        for cluster in names.filter_map(|name| cluster(bootstrap, &name)) {
            breakers(subject, cluster, action.says("priority", "HIGH"), findings);
            balancing(subject, cluster, findings);
        }
    }
}

fn stats_tags(subject: &Subject, bootstrap: &Node, findings: &mut Findings) {
    let tags = bootstrap.list_at("stats_config.stats_tags");
    // The shipped regexes each look for their label as in `\.pool=`.
    let is_extracted = |line: &str| {
        let label = line
            .split_once("(\\.")
            .and_then(|(_, rest)| rest.split_once('='));
        let mut regexes = tags.iter().filter_map(|it| it.text_at("regex"));
        label.is_some_and(|(label, _)| regexes.any(|it| it.contains(&format!("{label}="))))
    };
    let all = shipped("stats_config");
    let missing = Vec::from_iter(all.lines().filter(|line| !is_extracted(line)));
    if missing.iter().any(|line| line.contains("tag_name")) {
        let problem = "labels stay part of each metric's name, so the shipped alerts and dashboard \
                       find nothing; add to the bootstrap:";
        let place = subject.place(bootstrap.at("stats_config").unwrap_or(bootstrap));
        findings.warn(place, problem, &missing.join("\n"));
    }
}

fn breakers(subject: &Subject, cluster: &Node, is_high: bool, findings: &mut Findings) {
    let mut all = cluster.list_at("circuit_breakers.thresholds").iter();
    let own = all.find(|it| it.says("priority", "HIGH") == is_high);
    let limits = BREAKERS.map(|field| {
        own.and_then(|it| it.number_at(field))
            .unwrap_or(DEFAULT_BREAKER)
    });
    let lowest = limits.into_iter().fold(f64::INFINITY, f64::min);
    if lowest <= DEFAULT_BREAKER {
        let name = name_of(cluster).unwrap_or_default();
        let problem = format!(
            "a circuit breaker of {lowest} holds back or refuses requests to {name:?}, critical or not; set in the cluster:"
        );
        let lines = shipped("circuit_breakers")
            .replace('{', if is_high { "{priority: HIGH, " } else { "{" });
        findings.warn(subject.place(own.unwrap_or(cluster)), problem, &lines);
    }
}

fn balancing(subject: &Subject, cluster: &Node, findings: &mut Findings) {
    let is_blind = match cluster.list_at("load_balancing_policy.policies").first() {
        Some(policy) => {
            let config = policy
                .at("typed_extension_config.typed_config")
                .and_then(Node::message);
            config
                .is_some_and(|(kind, _)| kind.ends_with(".RoundRobin") || kind.ends_with(".Random"))
        }
        None => {
            cluster.at("lb_policy").is_none()
                || ["ROUND_ROBIN", "RANDOM"]
                    .iter()
                    .any(|it| cluster.says("lb_policy", it))
        }
    };
    if is_blind && cluster.at("outlier_detection").is_none() {
        let name = name_of(cluster).unwrap_or_default();
        let problem = format!(
            "a hung or failing host of {name:?} keeps its full share of requests, as round robin has no \
             outlier detection here; set in the cluster:"
        );
        let lines = shipped("lb_policy") + &shipped("outlier_detection");
        findings.warn(subject.place(cluster), problem, &lines);
    }
}
