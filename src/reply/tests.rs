use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::*;
use crate::degrade::Marks;
use crate::policy::testing::policy;
use crate::policy::{Class, Policy};
use crate::rate::Receipt;
use crate::rate::tests::Guard;
use crate::testing::World;
use crate::time::SECOND;

const GET: Client = Client {
    class: Class::Normal,
    is_grpc: false,
    grpc_web_type: None,
    is_read: true,
};
const POST: Client = Client {
    is_read: false,
    ..GET
};
const GRPC: Client = Client {
    is_grpc: true,
    ..POST
};
const SHED: Refusal = Refusal::Shed {
    reason: ShedReason::QueueFull,
    retry_after: None,
};
const KILLED: Refusal = Refusal::Killed { feature: "recs" };

fn reply(policy: &Policy, refusal: Refusal, client: Client) -> Reply {
    refuse(policy, refusal, client, &mut fastrand::Rng::with_seed(1))
}

fn steady() -> Policy {
    policy("responses: {jitter: false}")
}

fn header<'a>(reply: &'a Reply, name: &str) -> Option<&'a str> {
    let found = reply.headers.iter().find(|(found, _)| *found == name);
    found.map(|(_, value)| value.as_str())
}

fn lines(reply: &Reply) -> Vec<String> {
    reply
        .headers
        .iter()
        .map(|(name, value)| format!("{name}: {value}"))
        .collect()
}

fn edits(policy: &Policy, receipt: &Receipt, marks: &Marks) -> Vec<String> {
    let edits = response_edits(
        policy,
        receipt,
        marks,
        Vec::new,
        &mut fastrand::Rng::with_seed(1),
    );
    edits
        .iter()
        .map(|HeaderEdit { edit, name, value }| format!("{edit:?} {name}: {value}"))
        .collect()
}

fn served(yaml: &str) -> Vec<String> {
    let mut guard = Guard::new(yaml);
    let receipt = guard.call(&mut World::default(), "a").unwrap();
    edits(&guard.policy, &receipt, &Marks::default())
}

/// The replies to a caller whose next token is 2.3 s away.
fn throttled(responses: &str, client: Client, count: usize) -> Vec<Reply> {
    let rules = "rate_limits: [{name: api, limit: 10, period: 23s, burst: 1}]";
    let (mut guard, mut world) = (
        Guard::new(&format!("{rules}\nresponses: {responses}")),
        World::default(),
    );
    guard.call(&mut world, "a").unwrap();
    let throttle = guard.call(&mut world, "a").unwrap_err();
    let refuse = |_| {
        refuse(
            &guard.policy,
            Refusal::Throttled(&throttle),
            client,
            world.context().rng,
        )
    };
    (0..count).map(refuse).collect()
}

fn values(replies: &[Reply], name: &str) -> BTreeSet<u64> {
    replies
        .iter()
        .map(|reply| header(reply, name).unwrap().parse().unwrap())
        .collect()
}

#[test]
fn a_throttled_caller_learns_the_rule_and_the_wait() {
    let reply = &throttled("{jitter: false}", GET, 1)[0];
    assert_eq!((reply.status, reply.grpc_status), (429, None));
    let expected = [
        r#"ratelimit-policy: "api";q=10;w=23"#,
        r#"ratelimit: "api";r=0;t=3"#,
        "retry-after: 3",
        "x-envoy-ratelimited: true",
        "cache-control: no-store",
        "content-type: application/problem+json",
    ];
    assert_eq!(lines(reply), expected);
    let problem = json!({
        "type": "https://iana.org/assignments/http-problem-types#quota-exceeded",
        "title": "Too Many Requests",
        "status": 429,
        "detail": "The rate limit api is used up.",
        "violated-policies": ["api"],
    });
    assert_eq!(
        serde_json::from_slice::<Value>(&reply.body).unwrap(),
        problem
    );
}

#[test]
fn jitter_only_adds() {
    let replies = throttled("{}", GRPC, 200);
    assert_eq!(values(&replies, "retry-after"), [3, 4].into());
    let pushbacks = values(&replies, "grpc-retry-pushback-ms");
    assert!(pushbacks.len() > 100 && pushbacks.iter().all(|ms| (2300..=3300).contains(ms)));

    let (policy, mut rng) = (policy("{}"), fastrand::Rng::with_seed(1));
    let replies: Vec<_> = (0..200)
        .map(|_| refuse(&policy, SHED, GET, &mut rng))
        .collect();
    assert_eq!(values(&replies, "retry-after"), [1, 2, 3].into());
}

#[test]
fn a_shed_rule_can_set_its_own_wait_which_is_at_least_a_second() {
    for (wait, expected) in [(0, "1"), (30 * SECOND, "30")] {
        let refusal = Refusal::Shed {
            reason: ShedReason::Rule,
            retry_after: Some(wait),
        };
        assert_eq!(
            header(&reply(&steady(), refusal, GET), "retry-after"),
            Some(expected)
        );
    }
}

#[test]
fn only_a_shed_critical_request_may_be_retried_by_a_calling_envoy() {
    let critical = Client {
        class: Class::Critical,
        ..GET
    };
    let stops = |reply: &Reply| header(reply, "x-envoy-ratelimited").is_some();
    assert!(stops(&reply(&steady(), SHED, GET)));
    assert!(stops(&throttled("{}", critical, 1)[0]));
    assert!(!stops(&reply(&steady(), SHED, critical)));
}

#[test]
fn a_killed_read_is_empty_and_a_killed_write_never_looks_like_success() {
    let read = reply(&steady(), KILLED, GET);
    assert_eq!((read.status, read.body.len()), (204, 0));
    assert_eq!(
        lines(&read),
        ["x-feature-disabled: recs", "cache-control: no-store"]
    );

    let write = reply(&steady(), KILLED, POST);
    assert_eq!(
        (write.status, header(&write, "retry-after")),
        (429, Some("1"))
    );
    assert_eq!(
        serde_json::from_slice::<Value>(&write.body).unwrap()["feature"],
        "recs"
    );
    assert_eq!(reply(&steady(), KILLED, GRPC).grpc_status, Some(8));
}

#[test]
fn grpc_gets_a_sentence_in_place_of_a_document() {
    let reply = reply(&steady(), SHED, GRPC);
    assert_eq!(
        (reply.grpc_status, header(&reply, "content-type")),
        (Some(14), None)
    );
    let message = header(&reply, "grpc-message");
    assert_eq!(message, Some("The service is overloaded (queue_full)."));
    assert!(reply.body.is_empty());
}

#[test]
fn the_policy_can_change_statuses_bodies_and_headers() {
    let policy = policy(
        "responses:
          jitter: false
          no_store: false
          stop_retries: false
          shed: {status: 529, grpc_status: 8, body: busy}
          killed_read: {status: 200, body: '[]', content_type: application/json}",
    );
    let shed = reply(&policy, SHED, GET);
    assert_eq!((shed.status, &shed.body[..]), (529, &b"busy"[..]));
    assert_eq!(
        lines(&shed),
        [
            "x-shed: queue_full",
            "retry-after: 1",
            "content-type: text/plain; charset=utf-8"
        ]
    );
    assert_eq!(reply(&policy, SHED, GRPC).grpc_status, Some(8));
    let read = reply(&policy, KILLED, GET);
    assert_eq!((read.status, &read.body[..]), (200, &b"[]"[..]));
    assert_eq!(header(&read, "content-type"), Some("application/json"));
}

#[test]
fn a_served_request_tells_of_each_rule_in_the_chosen_style() {
    let rules =
        "rate_limits: [{name: fast, limit: 5, period: 250ms}, {name: slow, limit: 3, period: 1m}]";
    let styled = |style| {
        served(&format!(
            "{rules}\nresponses: {{rate_limit_headers: {style}}}"
        ))
    };
    let ietf = [
        r#"Add ratelimit-policy: "fast";q=20;w=1, "slow";q=3;w=60"#,
        r#"Add ratelimit: "fast";r=4;t=1, "slow";r=2;t=20"#,
    ];
    assert_eq!(styled("ietf"), ietf);
    let older = [
        "SetIfAbsent x-ratelimit-limit: 3",
        "SetIfAbsent x-ratelimit-remaining: 2",
        "SetIfAbsent x-ratelimit-reset: 20",
    ];
    assert_eq!(styled("x_ratelimit"), older);
    assert!(styled("none").is_empty() && served("").is_empty());
}

#[test]
fn a_degraded_response_is_marked_and_not_to_be_cached() {
    let policy = policy(
        "responses: {jitter: false}
features: [{name: recs, match: {path: /}, kill: soft}, {name: ads, match: {path: /}, kill: soft}]",
    );
    let marks = Marks {
        brownout: Some(5 * SECOND),
        disabled: vec![0, 1],
        ..Marks::default()
    };
    let expected = [
        "Set x-brownout: 1",
        "Add x-feature-disabled: recs, ads",
        "Set cache-control: no-store",
        "SetIfAbsent retry-after: 5",
    ];
    assert_eq!(edits(&policy, &Receipt::default(), &marks), expected);
    let observed = Marks {
        observed_brownout: true,
        observed_disabled: vec![0],
        ..Marks::default()
    };
    assert!(edits(&policy, &Receipt::default(), &observed).is_empty());
}
