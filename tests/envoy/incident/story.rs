//! One whole incident, as the runbook has it.

use spillway_rig::{Batch, eventually};

use super::*;
use crate::support::start;

const SHOP: &str = "
signals: [{name: db_pool, response_header: x-db-pool-used, max_age: 5m}]
shed:
  - name: pause-imports
    match: {path: /import}
    when: {signal: db_pool, enter: 90, exit: 50, hold: 200ms}
brownout: {when: {enter: 3, exit: 0, hold: 200ms}, ramp: 200ms}
features:
  - {name: recs, match: {path: /recs}, when: {enter: 5, exit: 0, hold: 200ms}, ramp: 200ms}
  - {name: reviews, kill: soft, when: {enter: 7, exit: 0, hold: 200ms}, ramp: 200ms}
  - {name: export, match: {path: /export}}
";

#[tokio::test]
async fn the_audit_trail_tells_an_incident_from_its_first_signal_to_full_recovery() {
    let (envoy, service) = start(policy(SHOP)).await;
    let report_db_pool = |used| envoy.get("/").reply_header("x-db-pool-used", used);
    assert_eq!(envoy.post("/import", "rows").await.status, 200);

    // The database fills first, and imports pause.
    report_db_pool("95").await;
    eventually("imports to pause", async || {
        envoy.post("/import", "rows").await.status == 503
    })
    .await;

    // The service stalls. As the queue deepens it is asked for less, then features go.
    let mut shoppers = Batch::default();
    for (more, switch, state) in [
        (5, "/pools/0/brownout/state", "on"),
        (2, "/features/0/state", "killed"),
        (2, "/features/1/state", "killed"),
    ] {
        shoppers
            .0
            .extend(envoy.get("/product").hold().times(more).0);
        wait_for_status(&envoy, switch, state).await;
    }
    assert_eq!(envoy.get("/recs").await.status, 204);

    // The person on call sheds background work, and kills a feature that has no trigger.
    put(
        &envoy,
        "shed?class=background&reason=INC-7+database+is+full",
    )
    .await;
    put(
        &envoy,
        "features/export?state=killed&reason=INC-7+exports+hold+locks&ttl=1h",
    )
    .await;
    assert_eq!(envoy.get("/export").await.status, 204);
    let crawl = envoy.get("/product").header("x-class", "background").await;
    assert_eq!(
        (crawl.status, crawl.header("x-shed")),
        (503, Some("operator"))
    );

    // A checkout goes to the head of the queue, and reaches the service marked.
    let checkout = envoy
        .post("/checkout", "cart")
        .header("x-class", "critical")
        .hold()
        .spawn();
    envoy.wait_for_queued(8).await;
    service.wait_for_held(2).await;
    service.release(1);
    service.wait_for_held(2).await;
    let seen = service.seen().pop().unwrap();
    assert_eq!(seen.path, "/checkout");
    assert_eq!(
        [seen.header("x-brownout"), seen.header("x-feature-disabled")],
        [Some("1"), Some("reviews")]
    );

    // The cause is fixed. Nobody who was waiting is lost, and recovery needs no traffic.
    let relief = report_db_pool("20").spawn();
    envoy.wait_for_queued(8).await;
    service.stop_holding();
    assert_eq!([checkout.await.status, relief.await.status], [200; 2]);
    assert_eq!(shoppers.tally().await, [(200, 9)]);
    envoy.wait_for_log("shed/pause-imports: on -> off").await;
    put(&envoy, "features/export?state=auto&reason=INC-7+stable").await;
    put(&envoy, "shed?class=none&reason=INC-7+stable").await;

    assert_eq!(
        story(&envoy).await,
        [
            "spillway: shed/pause-imports off -> on",
            "spillway: brownout off -> on",
            "spillway: features/recs live -> killed",
            "spillway: features/reviews live -> killed",
            "oncall: shed none -> background",
            "oncall: features/export auto -> killed",
            "spillway: features/reviews killed -> recovering",
            "spillway: features/reviews recovering -> live",
            "spillway: features/recs killed -> recovering",
            "spillway: features/recs recovering -> live",
            "spillway: brownout on -> recovering",
            "spillway: brownout recovering -> off",
            "spillway: shed/pause-imports on -> off",
            "oncall: features/export killed -> auto",
            "oncall: shed background -> none",
        ]
    );
    let entries = audit(&envoy).await;
    assert_eq!(
        [0, 1, 5].map(|index| &entries[index]["reason"]),
        [
            "db_pool is 95",
            "queue_depth is 3",
            "INC-7 exports hold locks"
        ]
    );
    envoy
        .wait_for_log("shed: background -> none by oncall")
        .await;
    assert_eq!(envoy.log().matches(" -> ").count(), entries.len());
    for path in ["/import", "/recs", "/export"] {
        let reply = envoy.get(path).header("x-class", "background").await;
        let marks = [
            reply.header("x-brownout"),
            reply.header("x-feature-disabled"),
        ];
        assert_eq!((reply.status, marks), (200, [None; 2]));
    }
}
