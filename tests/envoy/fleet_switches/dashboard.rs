//! The dashboard shows the fleet.

use spillway_rig::Etcd;

use super::*;
use crate::incident::browser::{Browser, ENTER};

#[tokio::test]
#[ignore = "needs etcd and Chromium"]
async fn the_dashboard_shows_who_is_behind_and_when_etcd_is_down() {
    let (mut etcd, service) = (Etcd::start().await, Service::start());
    let stuck = json!({"format": 1, "name": "<b>stuck</b>", "id": "1", "revision": 0});
    etcd.put(&format!("{PREFIX}/proxies/1"), &stuck.to_string());
    let (envoy, browser) =
        tokio::join!(config("a", &service, etcd.port()).start(), Browser::start());
    insist(write(&envoy, "recs", "killed")).await;

    browser.open(&envoy.url("/.spillway")).await;
    browser.press(&format!("{OPERATOR}{ENTER}")).await;
    for (selector, text) in [
        ("#scope", "the whole fleet"),
        ("#proxy-count", "1 of 2 up to date"),
        ("#proxies li:first-child", "<b>stuck</b>"),
        ("#proxies li:first-child", "behind"),
        ("#proxies li:last-child", "this proxy"),
        ("#audit", "features/recs"),
    ] {
        browser.wait_for_text(selector, text).await;
    }
    etcd.stop();
    browser
        .wait_for_text("#etcd-problem", "etcd does not answer")
        .await;
    assert_eq!(browser.complaints().await, [Value::Null; 0]);
}
