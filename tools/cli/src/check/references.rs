//! Whether the clusters and routes that a policy names exist. Only a static bootstrap can tell.

use spillway::policy::{Policy, SignalSource, Step, Trigger, nearest};
use spillway::request::{Condition, Field, Match};

use super::findings::Findings;
use super::subject::{Subject, cluster, name_of, routes};
use crate::file::Node;

/// Every name of one kind that the proxy has.
struct Names {
    kind: &'static str,
    all: Vec<String>,
}

impl Names {
    fn complaint(&self, name: &str) -> Option<String> {
        if self.all.iter().any(|it| it == name) {
            return None;
        }
        let known = Vec::from_iter(self.all.iter().map(String::as_str));
        let hint = nearest(name, &known).map(|near| format!("; did you mean {near:?}?"));
        Some(format!(
            "this file has no {} {name:?}{}",
            self.kind,
            hint.unwrap_or_default()
        ))
    }
}

pub fn check(subject: &Subject, findings: &mut Findings) {
    let Some(bootstrap) = subject.bootstrap() else {
        return;
    };
    grpc_needs_http2(subject, bootstrap, findings);
    // The search for routes covers the whole file, and few policies name any.
    let names_a_route = |(_, test): &(_, &Match)| !exact_values(test, &Field::Route).is_empty();
    if subject.policy.matches().iter().any(names_a_route)
        && let Some(routes) = route_names(bootstrap)
    {
        in_matches(subject, &Field::Route, &routes, findings);
    }
    if bootstrap.at("dynamic_resources.cds_config").is_some() {
        return;
    }
    let clusters = bootstrap.list_at("static_resources.clusters").iter();
    let mut names = Names {
        kind: "cluster",
        all: clusters.filter_map(name_of).collect(),
    };
    in_matches(subject, &Field::Upstream, &names, findings);
    require(subject, called_clusters(&subject.policy), &names, findings);
    names.kind = "pool or cluster";
    names
        .all
        .extend(subject.policy.pools.iter().map(|pool| pool.name.clone()));
    require(subject, watched_pools(&subject.policy), &names, findings);
}

/// A path in the policy such as `signals.0.prometheus`, and the name that is there.
type Reference<'p> = (String, &'p str);

fn require(subject: &Subject, references: Vec<Reference>, names: &Names, findings: &mut Findings) {
    for (path, name) in references {
        if let Some(complaint) = names.complaint(name) {
            let step = |it: &str| {
                it.parse()
                    .map_or_else(|_| Step::Field(it.into()), Step::Item)
            };
            let path = Vec::from_iter(path.split('.').map(step));
            findings.error(
                subject.place_of(&path),
                format!("{}: {complaint}", Step::spell(&path)),
            );
        }
    }
}

fn called_clusters(policy: &Policy) -> Vec<Reference<'_>> {
    let mut called = Vec::new();
    if let Some(etcd) = &policy.fleet.etcd {
        called.push(("fleet.etcd.cluster".into(), &*etcd.cluster));
    }
    if let Some(service) = &policy.fleet.rate_limit_service {
        called.push(("fleet.rate_limit_service.cluster".into(), &*service.cluster));
    }
    for (position, signal) in policy.signals.iter().enumerate() {
        if let SignalSource::Prometheus { cluster, .. } = &signal.source {
            called.push((format!("signals.{position}.prometheus.cluster"), cluster));
        }
    }
    called
}

fn watched_pools(policy: &Policy) -> Vec<Reference<'_>> {
    let mut triggers: Vec<(String, Option<&Trigger>)> = Vec::new();
    let default = policy
        .default_pool
        .brownout
        .as_ref()
        .and_then(|it| it.when.as_ref());
    triggers.push(("brownout".into(), default));
    for (position, pool) in policy.pools.iter().enumerate() {
        let own = pool.brownout.as_ref().and_then(|it| it.when.as_ref());
        triggers.push((
            format!("pools.{position}.brownout"),
            own.filter(|_| own != default),
        ));
    }
    for (position, feature) in policy.features.iter().enumerate() {
        triggers.push((format!("features.{position}"), feature.when.as_ref()));
    }
    for (position, rule) in policy.shed.iter().enumerate() {
        triggers.push((format!("shed.{position}"), Some(&rule.when)));
    }
    let triggers = triggers.into_iter();
    triggers
        .filter_map(|(path, it)| Some((path + ".when.pool", it?.pool.as_deref()?)))
        .collect()
}

/// Of all listeners, since they can share one policy. `None` if any comes from elsewhere.
fn route_names(bootstrap: &Node) -> Option<Names> {
    let sources = ["lds_config", "rds", "scoped_routes", "vhds", "fcds_config"];
    if bootstrap
        .all()
        .any(|node| sources.iter().any(|it| node.at(it).is_some()))
    {
        return None;
    }
    let all = bootstrap
        .all()
        .flat_map(routes)
        .filter_map(name_of)
        .collect();
    Some(Names { kind: "route", all })
}

/// An error if the rule can then never match, and otherwise a warning.
fn in_matches(subject: &Subject, field: &Field, names: &Names, findings: &mut Findings) {
    for (path, test) in subject.policy.matches() {
        for (values, is_required) in exact_values(test, field) {
            let complaint = |name: &Vec<u8>| names.complaint(&String::from_utf8_lossy(name));
            let complaints = Vec::from_iter(values.iter().filter_map(complaint));
            let Some(first) = complaints.first() else {
                continue;
            };
            let (place, rule) = (subject.place_of(&path), Step::spell(&path));
            if is_required && complaints.len() == values.len() {
                findings.error(place, format!("{rule}: can never match: {first}"));
            } else {
                findings.warn(place, format!("{rule}: {first}"), "");
            }
        }
    }
}

/// Each list of exact values for the field, and whether the match holds only for one of them.
fn exact_values<'m>(test: &'m Match, field: &Field) -> Vec<(&'m [Vec<u8>], bool)> {
    let mut lists = Vec::new();
    for condition in test.conditions() {
        match condition {
            Condition::Text(own, patterns) if own == field => {
                let [whole, ..] = patterns.whole_starts_and_ends();
                lists.push((whole, patterns.exact_values().is_some()));
            }
            Condition::Not(inner) => {
                lists.extend(
                    exact_values(inner, field)
                        .into_iter()
                        .map(|it| (it.0, false)),
                );
            }
            _ => {}
        }
    }
    lists
}

fn grpc_needs_http2(subject: &Subject, bootstrap: &Node, findings: &mut Findings) {
    let service = subject.policy.fleet.rate_limit_service.as_ref();
    let Some(cluster) = service.and_then(|it| cluster(bootstrap, &it.cluster)) else {
        return;
    };
    let ways = [
        "http2_protocol_options",
        "http3_protocol_options",
        "auto_config",
    ];
    if !cluster
        .all()
        .any(|node| ways.iter().any(|it| node.at(it).is_some()))
    {
        let lines = crate::init::HTTP2_UPSTREAM
            .trim_end()
            .replace('\n', "\n    ");
        let problem = format!(
            "the rate limit service speaks gRPC, which needs HTTP/2; add to its cluster:\n    {lines}"
        );
        findings.error(subject.place(cluster), problem);
    }
}
