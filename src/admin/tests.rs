use serde_json::json;
use sha2::{Digest, Sha256};

use super::*;
use crate::degrade::{Overrides, Position, Target, Write};
use crate::policy::Policy;
use crate::policy::testing::policy;
use crate::request::Request;
use crate::store::Secret;
use crate::testing::{World, with_request};
use crate::time::MINUTE;

const OPERATOR: (&str, &str) = ("authorization", "Bearer operator-secret");

fn policy_from(source: &str) -> Policy {
    let token = |role: &str| {
        let sha256 = format!("{:x}", Sha256::digest(format!("{role}-secret")));
        json!({"name": role, "role": role, "sha256": sha256})
    };
    policy(
        &json!({
            "caller": [{"header": "x-caller", "reveal": true}],
            "features": [{"name": "Recs", "group": "extras"}],
            "admin": {"match": {"source": source}, "tokens": [token("operator"), token("viewer")]},
        })
        .to_string(),
    )
}

const POOLS: [&str; 4] = [
    "outbound|80||a.b",
    "httproute/shop//rule;0%41",
    "Cart",
    "cart",
];

fn route<'a>(policy: &'a Policy, request: &Request) -> Option<Result<Route<'a>, Problem>> {
    let known = Known {
        policy,
        pools: &|| POOLS.map(str::to_owned).into(),
        overrides: &Overrides::default(),
    };
    Some(call_of(policy, request)?.route(&known, request))
}

/// The status of a call as far as its headers decide it; `None` if it is not an admin call.
fn status_of(policy: &Policy, call: &str, header: (&str, &str)) -> Option<u16> {
    let (method, path) = call.split_once(' ').unwrap();
    let headers = [(":method", method), (":path", path), header];
    let routed = with_request(policy, &headers, |request| route(policy, request))?;
    Some(routed.map_or_else(|problem| problem.status, |_| 200))
}

fn write_to(target: Target, body: &[u8]) -> Result<Write, Problem> {
    let who = "operator".to_owned();
    PendingWrite {
        target,
        is_unused: false,
        who,
        query: Vec::new(),
    }
    .complete(body)
}

#[test]
fn each_call_needs_the_right_token() {
    let policy = policy_from("10.0.0.0/8");
    let senders = [
        ("accept", "*/*"),
        ("authorization", "Bearer wrong"),
        ("x-spillway-token", "viewer-secret"),
        OPERATOR,
    ];
    for (call, statuses) in [
        ("GET /.spillway", [200, 200, 200, 200]),
        ("GET /.spillway/", [200, 200, 200, 200]),
        ("GET /.spillway/status?x=1", [401, 401, 200, 200]),
        ("GET //.Spillway/x/../%61udit", [401, 401, 200, 200]),
        ("POST /.spillway/status", [401, 401, 405, 405]),
        ("PUT /.spillway/features/Recs", [401, 401, 403, 200]),
        ("PUT /.spillway/groups/extras", [401, 401, 403, 200]),
        ("PUT /.spillway/brownout", [401, 401, 403, 200]),
        ("PUT /.spillway/pools/cart", [401, 401, 403, 200]),
        ("PUT /.spillway/pools/other", [401, 401, 404, 404]),
        ("PUT /.spillway/pools", [401, 401, 404, 404]),
        ("GET /.spillway/shed", [401, 401, 405, 405]),
        ("PUT /.spillway/features/other", [401, 401, 404, 404]),
        ("GET /.spillway/other", [401, 401, 404, 404]),
    ] {
        assert_eq!(
            senders.map(|it| status_of(&policy, call, it)),
            statuses.map(Some),
            "{call}"
        );
    }
}

#[test]
fn only_paths_under_a_configured_admin_path_are_admin_calls() {
    let admin = policy_from("10.0.0.0/8");
    assert_eq!(status_of(&admin, "GET /.spillways", OPERATOR), None);
    assert_eq!(
        status_of(&admin, "GET /.spillway/../status", OPERATOR),
        None
    );
    assert_eq!(
        status_of(&policy("{}"), "GET /.spillway/status", OPERATOR),
        None
    );
}

#[test]
fn a_sender_outside_the_match_finds_nothing_even_with_a_token() {
    let policy = policy_from("192.168.0.0/16");
    for call in ["GET /.spillway", "GET /.spillway/status"] {
        assert_eq!(status_of(&policy, call, OPERATOR), Some(404));
    }
}

#[test]
fn admin_tokens_are_taken_from_other_requests_and_the_services_own_are_not() {
    let policy = policy_from("10.0.0.0/8");
    let foreign = ("authorization", "Bearer the-services-own");
    for (headers, dropped) in [
        (vec![foreign], vec![]),
        (vec![foreign, OPERATOR], vec!["authorization"]),
        (
            vec![("authorization", "bearer  viewer-secret , Basic eDp5")],
            vec!["authorization"],
        ),
        (
            vec![("authorization", "viewer-secret")],
            vec!["authorization"],
        ),
        (
            vec![foreign, ("x-spillway-token", "mistyped")],
            vec!["x-spillway-token"],
        ),
    ] {
        let found = with_request(&policy, &headers, |request| {
            Vec::from_iter(credential_headers(policy.admin.as_ref().unwrap(), request))
        });
        assert_eq!(found, dropped, "{headers:?}");
    }
}

#[test]
fn a_write_is_read_as_people_type_it() {
    let body = "\u{feff}{\"state\": \"Forced\", \"reason\": \" slow \", \"ttl\": \"1h 30m\"}\r\n";
    let write = write_to(Target::Brownout, body.as_bytes()).unwrap();
    assert_eq!(
        (write.position, write.reason.as_str(), write.ttl),
        (Position::Forced, "slow", Some(90 * MINUTE))
    );
}

#[test]
fn a_write_with_no_body_takes_its_fields_from_the_query() {
    let policy = policy_from("10.0.0.0/8");
    let path = "/.spillway/features/recs?state=killed&reason=1%2B1+%C3%A9?&ttl=1m&";
    let routed = with_request(
        &policy,
        &[(":method", "PUT"), (":path", path), OPERATOR],
        |request| route(&policy, request),
    );
    let Some(Ok(Route::Write(pending))) = routed else {
        panic!("{routed:?}");
    };
    let expected = Write {
        target: Target::Feature("Recs".to_owned()),
        position: Position::Killed,
        who: "operator".to_owned(),
        reason: "1+1 é?".to_owned(),
        ttl: Some(MINUTE),
    };
    assert_eq!(pending.complete(b""), Ok(expected));
}

#[test]
fn a_bad_write_names_its_fault() {
    for (body, fault) in [
        (json!(["forced"]), "must be a JSON object"),
        (
            json!({"reason": "x"}),
            "state must be forced, suppressed or auto",
        ),
        (
            json!({"state": "killed", "reason": "x"}),
            "state must be forced",
        ),
        (json!({"state": "auto"}), "reason is required"),
        (
            json!({"state": "auto", "reason": " "}),
            "reason is required",
        ),
        (
            json!({"state": "auto", "reason": "x".repeat(501)}),
            "over 500 characters",
        ),
        (
            json!({"state": "auto", "reason": "x".repeat(5000)}),
            "over 4096 bytes",
        ),
        (
            json!({"state": "auto", "reason": "x", "tll": "1m"}),
            "unknown field \"tll\"",
        ),
        (
            json!({"state": "auto", "reason": "x", "ttl": 30}),
            "ttl must be a string",
        ),
        (
            json!({"state": "auto", "reason": "x", "ttl": "0s"}),
            "ttl must be a duration",
        ),
        (
            json!({"state": "auto", "reason": "x", "ttl": "18446744073709551615s 1000ms"}),
            "ttl must be a duration",
        ),
    ] {
        let problem = write_to(Target::Brownout, body.to_string().as_bytes()).unwrap_err();
        assert!(problem.detail.contains(fault), "{body}: {problem:?}");
    }
}

#[test]
fn damaged_calls_are_refused_or_stay_within_what_their_target_allows() {
    let (policy, mut rng) = (policy_from("10.0.0.0/8"), fastrand::Rng::with_seed(13));
    let mut damage = |text: &str| {
        let mut bytes = text.as_bytes().to_vec();
        let (at, from) = (rng.usize(..bytes.len()), rng.usize(..bytes.len()));
        bytes[at] = if rng.bool() { rng.u8(..) } else { bytes[from] };
        bytes
    };
    for _ in 0..5000 {
        let body = damage(r#"{"class": "degraded", "reason": "é", "ttl": "99999999m"}"#);
        match write_to(Target::Shed, &body) {
            Ok(write) => assert_eq!(write.position, Position::Degraded),
            Err(problem) => assert_eq!(problem.status, 400),
        }
        let call = format!(
            "PUT {}",
            String::from_utf8_lossy(&damage("/.spillway/features/recs"))
        );
        let status = status_of(&policy, &call, ("x-spillway-token", "viewer-secret"));
        assert_ne!(status, Some(200), "{call}");
    }
}

#[test]
fn the_most_throttled_callers_stand_out_of_a_flood_across_workers_and_are_forgotten() {
    let (mut world, policy) = (World::default(), policy_from("10.0.0.0/8"));
    let mut workers = [(); 2].map(|()| Counters::new(&World::namespace(), Secret::default()));
    for (worker, counters) in workers.iter_mut().enumerate() {
        for request in 0..3000 {
            let name = match request % 10 {
                0 => "heavy".to_owned(),
                _ => format!("{worker}-{request}"),
            };
            with_request(&policy, &[("x-caller", &name)], |request| {
                counters.count_throttled(request.caller(), 0, "api");
            });
            counters.count(7, "throttled");
        }
        counters.share(&world.context());
    }
    assert_eq!(
        json!(workers[0].outcomes(&world.store, 7)),
        json!({"throttled": 6000})
    );
    let callers = |later| workers[0].ranking(&world.store, world.now + later).callers;
    let first = &callers(MINUTE)[0];
    assert_eq!(
        (first.caller.as_str(), first.count()),
        ("header:heavy", 600)
    );
    assert_eq!([callers(0).len(), callers(2 * MINUTE).len()], [64, 0]);
}

#[test]
fn a_pool_is_found_whatever_its_cluster_is_called() {
    let policy = policy_from("10.0.0.0/8");
    let typed = [
        ("outbound|80||a.b", 0),
        ("Outbound%7C80%7C%7Ca.b/", 0),
        ("httproute/shop//rule%3B0%2541", 1),
        ("Cart", 2),
        ("cart", 3),
    ];
    for (name, pool) in typed {
        let path = format!("/.spillway/pools/{name}");
        let headers = [(":method", "PUT"), (":path", &path), OPERATOR];
        let routed = with_request(&policy, &headers, |request| route(&policy, request));
        let Some(Ok(Route::Write(pending))) = routed else {
            panic!("{name}: {routed:?}");
        };
        assert_eq!(pending.target, Target::Pool(POOLS[pool].into()));
    }
}

#[test]
fn a_limit_goes_with_pinned_alone_and_is_a_whole_number() {
    let write = |state, limit| {
        let body = json!({"state": state, "limit": limit, "reason": "x"}).to_string();
        let write = write_to(Target::Pool("cart".into()), body.as_bytes());
        write.map(|it| it.position).map_err(|it| it.detail)
    };
    for limit in [json!(40), json!(" 40")] {
        assert_eq!(write("Pinned", limit), Ok(Position::Pinned(40)));
    }
    assert_eq!(write("bypass", json!(null)), Ok(Position::Bypass));
    assert!(
        write("bypass", json!(40))
            .unwrap_err()
            .contains("only with")
    );
    for limit in json!([null, 0, -1, 1.5, "", "many", 1_000_001, 1_u64 << 32, [4]])
        .as_array()
        .unwrap()
    {
        assert!(
            write("pinned", limit.clone())
                .unwrap_err()
                .contains("from 1 to 1000000"),
            "{limit}"
        );
    }
}
