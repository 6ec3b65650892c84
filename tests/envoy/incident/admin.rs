use spillway_rig::{Config, Discovery, Protocol, free_port};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::*;
use crate::support::{start, start_with};

const FEATURES: &str = "
features:
  - {name: recs, match: {path: /recs}, group: extras, owner: discovery, effect: No tips}
  - {name: ads, match: {path: /ads}, group: extras}
";
const KILL: &str = r#"{"state": "killed", "reason": "a test"}"#;

fn put_body(envoy: &Envoy, body: impl Into<String>) -> Call {
    admin_call(envoy, "PUT", "features/recs", OPERATOR).body(body.into())
}

#[tokio::test]
async fn nothing_is_shown_or_changed_without_the_right_token() {
    let (envoy, service) = start(policy(FEATURES)).await;
    let page = envoy.get("/.spillway/").await;
    assert_eq!(
        page.header("content-type"),
        Some("text/html; charset=utf-8")
    );
    assert!(!page.text().contains("discovery"));
    for path in ["status", "audit", "features/recs", "features/other"] {
        let reply = envoy.get(&format!("/.spillway/{path}")).await;
        assert_eq!(
            (reply.status, reply.header("www-authenticate")),
            (401, Some("Bearer"))
        );
    }
    for (token, status) in [(VIEWER, 403), (OPERATOR_SHA256, 401)] {
        let write = admin_call(&envoy, "PUT", "features/recs", token).body(KILL);
        assert_eq!(write.await.status, status);
    }
    assert_eq!(story(&envoy).await, [""; 0]);
    assert_eq!(service.paths(), [""; 0]);
    let denied = [("outcome", "denied")];
    envoy
        .wait_for_stat("spillway_admin_requests_total", &denied, 6)
        .await;
}

#[tokio::test]
async fn a_token_never_reaches_the_service() {
    let (envoy, service) = start(policy(FEATURES)).await;
    for path in ["/.spilway/status", "/.spillway/../status", "/healthz"] {
        let call = envoy.get(path).header("x-spillway-token", VIEWER);
        call.header("authorization", format!("Bearer {OPERATOR}"))
            .await;
    }
    envoy
        .get("/")
        .header("authorization", "Bearer its-own")
        .await;
    let seen = service.seen();
    assert!(!format!("{seen:?}").contains("-secret"), "{seen:?}");
    assert_eq!(seen[3].header("authorization"), Some("Bearer its-own"));
    assert!(!envoy.log().contains("-secret"));
}

#[tokio::test]
async fn a_write_with_a_body_sends_neither_it_nor_its_token_upstream() {
    let upstream = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let config = Config::new(policy(FEATURES)).workers(1);
    let envoy = config
        .upstream(upstream.local_addr().unwrap().port())
        .start()
        .await;
    // Leaves Envoy an idle connection, on which it would write at once.
    let first = envoy.get("/").spawn();
    let (mut connection, _) = upstream.accept().await.unwrap();
    assert!(connection.read(&mut [0; 4096]).await.unwrap() > 0);
    connection
        .write_all(b"HTTP/1.1 204 No Content\r\n\r\n")
        .await
        .unwrap();
    assert_eq!(first.await.status, 204);

    assert_eq!(put_body(&envoy, KILL).await.status, 200);
    drop(envoy);
    let mut received = Vec::new();
    // A reset ends it as well as a close does.
    let _ = connection.read_to_end(&mut received).await;
    let received = String::from_utf8_lossy(&received);
    assert!(
        !received.contains(OPERATOR) && !received.contains("killed"),
        "{received}"
    );
}

#[tokio::test]
async fn a_body_is_read_however_it_comes_and_refused_past_its_limit() {
    let (envoy, _service) = start(policy(FEATURES)).await;
    for protocol in [Protocol::Http1, Protocol::Http2] {
        let put = |body: &str| put_body(&envoy, body).protocol(protocol);
        assert_eq!(put(KILL).await.json()["state"], "killed");
        assert_eq!(put("").await.status, 400);
        assert_eq!(put(r#"{"state": "live"}"#).await.status, 400);
        assert_eq!(put(&" ".repeat(5000)).await.status, 413);
        assert_eq!(put(&" ".repeat(5000)).unfinished().open().await.status, 413);
    }

    let mut slow = TcpStream::connect(("127.0.0.1", envoy.port()))
        .await
        .unwrap();
    let head = format!(
        "PUT /.spillway/features/recs HTTP/1.1\r\nhost: shop\r\nx-spillway-token: {OPERATOR}\r\n\
         transfer-encoding: chunked\r\nconnection: close\r\n\r\n"
    );
    for part in [
        &head,
        "10\r\n{\"state\":\"live\",\r\n",
        "d\r\n\"reason\":\"x\"}\r\n",
        "0\r\n\r\n",
    ] {
        assert_eq!(story(&envoy).await.len(), 1);
        slow.write_all(part.as_bytes()).await.unwrap();
    }
    let mut reply = String::new();
    slow.read_to_string(&mut reply).await.unwrap();
    assert!(reply.contains(r#""state":"live""#), "{reply}");
}

#[tokio::test]
async fn writes_work_while_the_service_is_down_or_say_how_to() {
    let no_hosts = "load_assignment: {endpoints: []}";
    let config = Config::new(policy(FEATURES)).upstream(free_port());
    let config = config
        .cluster("gone", free_port())
        .patch_cluster("gone", no_hosts);
    let envoy = config.route_to("/.spillway/brownout", "gone").start().await;
    assert_eq!(put_body(&envoy, KILL).await.status, 200);

    let force = admin_call(&envoy, "PUT", "brownout", OPERATOR);
    let reply = force
        .body(r#"{"state": "forced", "reason": "a test"}"#)
        .await;
    assert_eq!(reply.status, 503);
    assert!(reply.text().contains("in the query"), "{}", reply.text());
    assert_eq!(
        put(&envoy, "brownout?state=forced&reason=a+test").await["changed"],
        true
    );
}

#[tokio::test]
async fn a_write_reaches_every_worker_is_audited_once_and_survives_a_reload() {
    let config = Config::new(policy(FEATURES)).reloadable(Discovery::Lds);
    let (mut envoy, _service) = start_with(config).await;
    let kill = "groups/extras?state=killed&reason=slow%0Adatabase";
    let receipt = json!({"switch": "groups/extras", "state": "killed", "changed": true, "expires": null, "scope": "proxy"});
    assert_eq!(put(&envoy, kill).await, receipt);
    assert_eq!(put(&envoy, kill).await["changed"], false);
    wait_for_all(envoy.get("/ads"), 204).await;
    envoy
        .wait_for_log(r#"groups/extras: auto -> killed by oncall: "slow\ndatabase""#)
        .await;

    let mut changed = policy(FEATURES);
    changed["features"].as_array_mut().unwrap().reverse();
    envoy.reload_policy(changed).await.unwrap();
    assert_eq!(envoy.get("/recs").times(8).tally().await, [(204, 8)]);
    assert_eq!(
        story(&envoy).await,
        ["oncall: groups/extras auto -> killed"]
    );
    let recs = &status(&envoy).await["features"][1];
    assert_eq!(
        [&recs["owner"], &recs["cause"], &recs["order"]["who"]],
        ["discovery", "operator", "oncall"]
    );

    put(&envoy, "features/recs?state=auto&reason=fixed").await;
    wait_for_all(envoy.get("/recs"), 200).await;
}

#[tokio::test]
async fn an_order_with_a_ttl_ends_while_the_proxy_is_idle() {
    let (envoy, _service) = start(policy("{}")).await;
    let receipt = put(&envoy, "shed?class=degraded&reason=a+test&ttl=300ms").await;
    assert!(receipt["expires"].is_string());
    envoy
        .wait_for_log("shed: degraded -> none by spillway")
        .await;
    wait_for_all(envoy.get("/").header("x-class", "background"), 200).await;
}

#[tokio::test]
async fn it_answers_with_buckets_slots_and_queue_full_and_names_the_most_throttled() {
    let sections = "
queue: {size: 1, timeout: 5m}
rate_limits: [{name: api, limit: 1, period: 1h}]
caller: [{header: x-caller, reveal: true}, {header: x-key}]
";
    let (envoy, service) = start(policy(sections)).await;
    let by = |name, value| envoy.get("/").header(name, value).hold();
    let _held = [
        by("x-caller", "crawler"),
        by("x-key", "hidden"),
        envoy.get("/").hold(),
    ]
    .map(Call::spawn);
    service.wait_for_held(2).await;
    envoy.wait_for_queued(1).await;
    assert_eq!(
        by("x-caller", "crawler").times(20).tally().await,
        [(429, 20)]
    );
    assert_eq!(by("x-key", "hidden").times(5).tally().await, [(429, 5)]);
    assert_eq!(by("x-caller", "late").await.status, 503);

    let top = json!({"caller": "header:crawler", "rule": "api", "count": 20});
    wait_for_status(&envoy, "/throttled/0", top).await;
    wait_for_status(
        &envoy,
        "/pools/0/outcomes",
        json!({"served": 2, "throttled": 25, "shed": 1}),
    )
    .await;
    let status = status(&envoy).await;
    let pool = &status["pools"][0];
    assert_eq!(
        [&pool["limit"], &pool["in_flight"], &pool["queue_depth"]],
        [2, 2, 1]
    );
    assert_eq!(status["throttled"][1]["count"], 5);
    assert!(!status.to_string().contains("hidden"));
    let force = admin_call(&envoy, "PUT", "brownout", OPERATOR);
    assert_eq!(
        force
            .body(r#"{"state": "forced", "reason": "full"}"#)
            .await
            .status,
        200
    );
}
