//! An operator lifts a pool's limit, or sets another.

use spillway_rig::{Config, Discovery, eventually};

use super::browser::{Browser, ENTER, TAB};
use super::*;
use crate::support::{expect_admitted, expect_free_slots, start, start_with};

#[tokio::test]
async fn a_bypass_lets_the_queue_through_outlives_a_reload_and_ends_with_its_ttl() {
    let limits = "concurrency: {algorithm: fixed, limit: 2, per_caller: 8}";
    let (mut envoy, service) =
        start_with(Config::new(policy(limits)).reloadable(Discovery::Ecds)).await;
    let waiting = envoy.get("/").hold().times(8);
    envoy.wait_for_queued(6).await;
    wait_for_status(&envoy, "/pools/0/state", "full").await;

    put(&envoy, "pools/service?state=bypass&reason=INC-7").await;
    service.wait_for_held(8).await;
    envoy
        .reload_policy(policy(format!("{limits}\nname: spillway")))
        .await
        .unwrap();
    let more = expect_admitted(&service, envoy.get("/"), 40, 40).await;
    let pool = status(&envoy).await["pools"][0].take();
    assert_eq!(
        [&pool["state"], &pool["limit"], &pool["order"]["reason"]],
        [&json!("bypass"), &Value::Null, &json!("INC-7")]
    );
    service.release_all();
    assert_eq!(
        [waiting.tally().await, more.tally().await],
        [[(200, 8)], [(200, 40)]]
    );

    put(
        &envoy,
        "pools/service?state=bypass&reason=soon+over&ttl=300ms",
    )
    .await;
    wait_for_status(&envoy, "/pools/0/limit", 2).await;
    expect_free_slots(&envoy, &service, 2).await;
    assert_eq!(
        story(&envoy).await,
        [
            "oncall: pools/service auto -> bypass",
            "oncall: pools/service bypass -> bypass",
            "spillway: pools/service bypass -> auto",
        ]
    );
}

#[tokio::test]
async fn a_pinned_limit_holds_on_every_worker_from_before_the_pools_first_request() {
    let sections = "pools: [{name: Search, match: {path: /probe}, concurrency: {algorithm: auto, critical_reserve: 0}}]";
    let (envoy, service) = start(policy(sections)).await;
    for limit in [3, 7, 1] {
        let receipt = put(
            &envoy,
            &format!("pools/search?state=pinned&limit={limit}&reason=x"),
        )
        .await;
        assert_eq!(
            [&receipt["switch"], &receipt["limit"]],
            [&json!("pools/Search"), &json!(limit)]
        );
        expect_free_slots(&envoy, &service, limit).await;
    }
    put(&envoy, "pools/search?state=auto&reason=x").await;
    let _held = expect_admitted(&service, envoy.get("/probe"), 12, 12).await;
    envoy
        .wait_for_log("pools/Search: pinned at 7 -> pinned at 1 by oncall")
        .await;
}

#[tokio::test]
async fn an_observed_pool_reports_what_its_pinned_limit_would_do() {
    let sections = "pools: [{name: Search, match: {path: /probe}, mode: observe, concurrency: {algorithm: auto, critical_reserve: 0}}]";
    let (envoy, service) = start(policy(sections)).await;
    put(&envoy, "pools/search?state=pinned&limit=2&reason=x").await;
    let _held = expect_admitted(&service, envoy.get("/probe"), 5, 5).await;
    let count = async |outcome| {
        let stats = envoy.stats().await;
        stats.sum("spillway_requests_total", &[("outcome", outcome)])
    };
    eventually("all to be counted", async || count("served").await == 5).await;
    assert_eq!(count("would_queue").await, 3);
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn the_dashboard_pins_a_pool_and_clears_an_unused_order_by_keyboard() {
    const DOWN: &str = "\u{e015}";
    let config = Config::new(policy("features: [{name: recs, match: {path: /recs}}]"));
    let ((mut envoy, service), browser) = tokio::join!(
        start_with(config.reloadable(Discovery::Ecds)),
        Browser::start()
    );
    put(&envoy, "features/recs?state=killed&reason=old").await;
    envoy.reload_policy(policy("{}")).await.unwrap();
    let _waiting = envoy.get("/").hold().times(9);
    browser.open(&envoy.url("/.spillway")).await;
    browser.press(&format!("{OPERATOR}{ENTER}")).await;
    browser
        .wait_for_text("#pools", "2 in flight at a limit of 2, 7 waiting")
        .await;
    browser.wait_for_text("#switches", "unused order").await;

    let open = async |label: &str| {
        eventually(label, async || {
            browser.press(TAB).await;
            browser.evaluate("document.activeElement.ariaLabel").await == label
        })
        .await;
        browser.press(ENTER).await;
    };
    open("Change service").await;
    browser
        .press(&format!("{DOWN}{TAB}5{TAB}INC-7{TAB}1h"))
        .await;
    browser.save_screen("overrule").await;
    browser.press(ENTER).await;
    browser
        .wait_for_text("#pools", "Set to pinned at 5 by oncall until")
        .await;
    service.wait_for_held(5).await;

    open("Change features/recs").await;
    browser.press(&format!("{TAB}gone{ENTER}")).await;
    wait_for_status(&envoy, "/unused_orders", json!([])).await;
    assert_eq!(browser.complaints().await, [Value::Null; 0]);
}
