//! What the real etcd of the other tests cannot be made to say.

use super::gateway::{CallError, Response};
use super::*;
use crate::testing::World;
use crate::{Call, Effect};

fn answer(status: u32, body: &str) -> CallReply {
    let body = body.into();
    CallReply::Answered { status, body }
}

fn error(status: u32, body: &str) -> CallError {
    Response::of(answer(status, body)).err().unwrap()
}

fn config() -> Config {
    let etcd = Etcd {
        cluster: "etcd".into(),
        authority: "etcd".into(),
        prefix: "/shop".into(),
    };
    let profile = Profile::new("", |_| Some("spillway".into()));
    Config::new(&World::namespace(), Secret::default(), &etcd, profile)
}

#[test]
fn errors_are_understood_in_the_forms_of_other_etcd_versions() {
    for body in [
        r#"{"code":16,"message":"etcdserver: invalid auth token"}"#,
        r#"{"error":{"grpc_code":16,"http_code":401,"message":"invalid auth token"}}"#,
        r#"{"error":{"code":3,"message":"etcdserver: user name is empty"}}"#,
        r#"{"error":"x","code":3,"message":"etcdserver: revision of auth store is old"}"#,
    ] {
        assert!(error(400, body).asks_for_login(), "{body}");
    }
}

#[test]
fn a_write_is_in_doubt_unless_etcd_is_sure_to_have_refused_it() {
    for (status, body) in [
        (
            503,
            r#"{"code":14,"message":"etcdserver: request timed out"}"#,
        ),
        (
            429,
            r#"{"code":8,"message":"etcdserver: mvcc: database space exceeded"}"#,
        ),
        (504, "upstream request timeout"),
        (200, "{}"),
    ] {
        assert!(!error(status, body).changed_nothing(), "{body}");
    }
    assert!(error(400, r#"{"code":3,"message":"request is too large"}"#).changed_nothing());
}

#[test]
fn a_proxy_is_named_by_its_pod_under_istio() {
    let name = |node_id| Profile::new(node_id, |_| None).name;
    assert_eq!(
        name("sidecar~10.0.0.1~shop-1.web~web.svc.cluster.switches"),
        "shop-1.web"
    );
    assert_eq!(name("edge-1"), "edge-1");
}

#[test]
fn a_token_is_given_up_only_when_etcd_answers_all_but_calls_with_it() {
    let config = config();
    let (mut world, mut session) = (World::default(), session::Session::new(0, 1));
    let mut exchange = |reply| {
        session.send(
            &mut world.context(),
            &config,
            &gateway::Request::all(Vec::new()),
        );
        session.receive(&mut world.context(), &config, reply);
        let Some(Effect::Call(_, Call::Http { headers, .. })) = world.effects.pop() else {
            panic!("no call");
        };
        match headers.last() {
            Some(("authorization", _)) => "token",
            _ if headers[1].1.ends_with("authenticate") => "login",
            _ => "bare",
        }
    };
    let challenge = || answer(400, r#"{"code":3,"message":"user name is empty"}"#);
    let success = || answer(200, r#"{"header":{},"token":"abc.17"}"#);
    let silence = || CallReply::Failed;

    assert_eq!(
        [challenge(), success()].map(&mut exchange),
        ["bare", "login"]
    );
    let outage = [silence(), silence(), challenge(), success()];
    assert_eq!(
        outage.map(&mut exchange),
        ["token", "bare", "bare", "token"]
    );
    let restore = [silence(), challenge(), silence(), challenge(), success()];
    assert_eq!(
        restore.map(&mut exchange),
        ["token", "bare", "token", "bare", "login"]
    );
}

#[test]
fn a_server_that_quotes_the_request_gives_away_no_password_and_no_token() {
    let (config, mut world) = (config(), World::default());
    let challenge = || answer(400, r#"{"code":3,"message":"user name is empty"}"#);
    let token = || answer(200, r#"{"header":{},"token":"abcdefghijkl.17"}"#);
    for replies in [
        vec![challenge(), answer(400, "bad request: password=spillway")],
        vec![challenge(), token(), answer(502, "bad header: abcdefghij")],
    ] {
        let (mut session, mut result) = (session::Session::new(0, 1), None);
        for reply in replies {
            session.send(
                &mut world.context(),
                &config,
                &gateway::Request::all(Vec::new()),
            );
            result = session.receive(&mut world.context(), &config, reply);
        }
        let shown = result.unwrap().err().unwrap().to_string();
        assert!(
            !shown.contains("spillway") && !shown.contains("abcdef"),
            "{shown}"
        );
    }
}
