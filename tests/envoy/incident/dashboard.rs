use spillway_rig::eventually;

use super::browser::{Browser, ENTER, TAB};
use super::*;
use crate::support::start;

const MARKUP: &str = "<img src=x onerror=alert(1)>";

#[tokio::test]
#[ignore = "needs Chromium"]
async fn an_overload_shows_and_a_switch_is_flipped_by_keyboard_alone() {
    let sections = json!({
        "caller": [{"header": "x-caller", "reveal": true}],
        "rate_limits": [{"name": "api", "match": {"path": "/api"}, "limit": 1, "period": "1h"}],
        "brownout": {"when": {"enter": 3}},
        "signals": [{"name": "db_pool", "response_header": "x-db", "max_age": "5m"}],
        "features": [{"name": "recs", "match": {"path": "/recs"}, "owner": "discovery", "effect": MARKUP}],
    });
    let ((envoy, _service), browser) = tokio::join!(start(policy(sections)), Browser::start());
    let crawl = envoy.get("/api").header("x-caller", "crawler");
    crawl.reply_header("x-db", "93").times(4).tally().await;
    let _waiting = envoy.get("/").hold().times(7);

    browser.open(&envoy.url("/.spillway")).await;
    browser.press(&format!("mistyped{ENTER}")).await;
    browser
        .wait_for_text("#trouble", "does not list this token")
        .await;
    assert!(!browser.text("body").await.contains("discovery"));

    browser.press(&format!("{OPERATOR}{ENTER}")).await;
    for (selector, text) in [
        ("#summary", "Degraded"),
        ("#pools", "brownout on"),
        ("#pools", "waiting 5"),
        ("#signals", "93"),
        ("#callers", "header:crawler"),
        ("#switches", "discovery"),
        ("#switches", MARKUP),
        ("#scope", "this proxy only"),
        ("#audit", "queue_depth is 3"),
    ] {
        browser.wait_for_text(selector, text).await;
    }
    let has_line = "document.querySelector('polyline').getBBox().width > 0";
    eventually("a plot to grow", async || {
        browser.evaluate(has_line).await == true
    })
    .await;

    let focus = async || browser.evaluate("document.activeElement.ariaLabel").await;
    eventually("Tab to reach the switch", async || {
        browser.press(TAB).await;
        focus().await == "Change recs"
    })
    .await;
    browser
        .press(&format!("{ENTER}{TAB}{MARKUP}{TAB}soon{ENTER}"))
        .await;
    browser
        .wait_for_text("#change-trouble", "ttl must be a duration")
        .await;
    browser
        .press(&format!("{}30m{ENTER}", "\u{e003}".repeat(4)))
        .await;
    browser
        .wait_for_text("#audit", &format!("oncall · {MARKUP}"))
        .await;
    put(&envoy, "brownout?state=forced&reason=%E2%80%AEgnp").await;
    browser.wait_for_text("#audit", "gnp").await;
    assert!(browser.text("#audit").await.contains("\\u{202e}gnp"));
    assert_eq!(envoy.get("/recs").await.status, 204);
    assert_eq!(focus().await, "Change recs");
    assert_eq!(browser.evaluate("document.images.length").await, 0);

    browser.set_screen(360, 740).await;
    assert_eq!(
        browser
            .evaluate("document.documentElement.scrollWidth")
            .await,
        360
    );

    browser.open(&envoy.url("/.spillway/")).await;
    browser.press(&format!("{VIEWER}{ENTER}")).await;
    browser
        .wait_for_text("#switches", "Set to killed by oncall until")
        .await;
    assert!(!browser.text("#switches").await.contains("Change"));
    drop(envoy);
    browser.wait_for_text("#trouble", "does not answer").await;
    assert_eq!(browser.complaints().await, Vec::<Value>::new());
}
