//! The settings that matter in the connection manager.

use spillway::policy::{CallerSource, Policy, TrustedHops};
use spillway::request::{Condition, Field, Match};

use super::findings::{Findings, shipped};
use super::subject::{Chain, Subject, filter_config};
use crate::file::Node;

/// The fewest waiting uploads that an HTTP/2 connection should have room for.
const STALLED_UPLOADS: f64 = 64.0;
const LARGEST_WINDOW: f64 = i32::MAX as f64;

pub fn check(subject: &Subject, findings: &mut Findings) {
    if let Some(chain) = subject.chain() {
        address(subject, chain.manager, findings);
        windows(subject, chain.manager, findings);
        claims(subject, &chain, findings);
    }
}

fn address(subject: &Subject, manager: &Node, findings: &mut Findings) {
    let TrustedHops::Count(hops) = subject.policy.identity.trusted_hops else {
        return;
    };
    let place = |path| subject.place(manager.at(path).unwrap_or(manager));
    let finds_its_own = manager
        .number_at("xff_num_trusted_hops")
        .is_some_and(|it| it > 0.0)
        || !manager
            .list_at("original_ip_detection_extensions")
            .is_empty();
    if hops > 0 && manager.says("skip_xff_append", "true") {
        let problem = "with `skip_xff_append`, the filter can count `trusted_hops` from the wrong entry \
                       of X-Forwarded-For; let Envoy count them:";
        let lines = format!(
            "use_remote_address: true\nxff_num_trusted_hops: {hops}\n# and in the policy\naddress: {{trusted_hops: envoy}}"
        );
        findings.warn(place("skip_xff_append"), problem, &lines);
    } else if hops == 0 && finds_its_own {
        let problem = "Envoy finds the client's address, but the filter does not believe it, so clients \
                       count as one caller; add to the policy:";
        findings.warn(
            place("xff_num_trusted_hops"),
            problem,
            "address: {trusted_hops: envoy}",
        );
    } else if hops == 0 && !manager.says("use_remote_address", "true") {
        let problem =
            "clients that send X-Forwarded-For count as one caller; add to the connection manager:";
        findings.warn(
            place("use_remote_address"),
            problem,
            &shipped("use_remote_address"),
        );
    }
}

fn windows(subject: &Subject, manager: &Node, findings: &mut Findings) {
    if manager.says("codec_type", "HTTP1") || manager.says("codec_type", "HTTP3") {
        return;
    }
    const OPTIONS: &str = "http2_protocol_options";
    let options = manager.at(OPTIONS);
    let number = |field| options?.number_at(field);
    let place = subject.place(options.unwrap_or(manager));
    let windows =
        number("initial_stream_window_size").zip(number("initial_connection_window_size"));
    let Some((stream, connection)) = windows else {
        let problem = "with Envoy's default windows, each HTTP/2 upload in the queue holds megabytes \
                       and blocks others; add to the connection manager:";
        return findings.warn(place, problem, &shipped(OPTIONS));
    };
    let uploads =
        number("max_concurrent_streams").map_or(STALLED_UPLOADS, |it| it.min(STALLED_UPLOADS));
    let needed = LARGEST_WINDOW.min(uploads * stream);
    if connection < needed {
        let problem = "a few HTTP/2 uploads in the queue fill the connection's window, and block those \
                       that were let in; set at least:";
        findings.warn(
            place,
            problem,
            &format!("initial_connection_window_size: {needed}"),
        );
    }
}

fn claims(subject: &Subject, chain: &Chain, findings: &mut Findings) {
    // What a filter from ECDS does is in another file.
    if !reads_claims(&subject.policy)
        || chain
            .before
            .iter()
            .any(|it| it.at("config_discovery").is_some())
    {
        return;
    }
    let mut earlier = chain.before.iter().flat_map(Node::all);
    if earlier.any(|it| it.at("payload_in_metadata").is_some()) {
        return;
    }
    match chain
        .before
        .iter()
        .find(|it| filter_config(it, "jwt_authn").is_some())
    {
        Some(filter) => {
            let problem = "the policy reads a `jwt_claim`, but this filter passes none on; add to its provider:";
            findings.warn(
                subject.place(filter),
                problem,
                "payload_in_metadata: payload",
            );
        }
        None => {
            let problem = "the policy reads a `jwt_claim`, but no `jwt_authn` filter comes first; put one \
                           in front of Spillway, and give its provider:";
            findings.warn(
                subject.place(chain.entry),
                problem,
                "payload_in_metadata: payload",
            );
        }
    }
}

fn reads_claims(policy: &Policy) -> bool {
    fn has_claim(test: &Match) -> bool {
        test.conditions().iter().any(|condition| match condition {
            Condition::Not(inner) => has_claim(inner),
            other => matches!(other, Condition::Text(Field::JwtClaim(_), _)),
        })
    }
    let mut callers = policy.identity.callers.iter();
    callers.any(|it| matches!(it.source, CallerSource::JwtClaim(_)))
        || policy.matches().iter().any(|(_, test)| has_claim(test))
}
