use spillway_rig::{Config, Service, eventually};

use super::{Run, spillway};

fn call(url: &str, token: &str, arguments: &[&str]) -> Run {
    let arguments = [arguments, &["--url", url, "--token", token]].concat();
    spillway(&arguments, "")
}

// The service needs a thread of its own while the command runs.
#[tokio::test(flavor = "multi_thread")]
async fn a_new_token_flips_a_switch_in_a_real_envoy_and_status_shows_it() {
    let made = spillway(&["token", "--json"], "").printed();
    let made: serde_json::Value = serde_json::from_str(&made).unwrap();
    let token = made["token"].as_str().unwrap();
    let policy = serde_json::json!({
        "features": [{"name": "recs", "match": {"path": "/recs"}, "owner": "discovery"}],
        "admin": {"tokens": [{"name": "oncall", "role": "operator", "sha256": made["sha256"]}]},
    });
    let service = Service::start();
    let envoy = Config::new(policy).upstream(service.port()).start().await;
    let url = &envoy.url("");

    let kill = [
        "switch",
        "features/recs",
        "killed",
        "--reason",
        "a&b \u{1b}[2J \u{202e}é",
        "--ttl",
        "1h",
    ];
    let printed = call(url, token, &kill).printed();
    assert!(
        printed.starts_with("features/recs is now killed until 2"),
        "{printed}"
    );
    assert!(printed.contains("this proxy only"), "{printed}");
    assert!(
        call(url, token, &kill)
            .printed()
            .contains("was already killed")
    );
    call(
        url,
        token,
        &["switch", "shed", "background", "--reason", "x"],
    )
    .printed();
    eventually("the kill", async || envoy.get("/recs").await.status == 204).await;

    let status = call(&envoy.url("/.spillway/"), token, &["status"]).printed();
    let status = status.split_whitespace().collect::<Vec<_>>().join(" ");
    for row in [
        "Class shed: background.",
        "BROWNOUT service enforce open 0",
        "recs enforce killed operator",
        "oncall features/recs auto killed a&b \\u{1b}[2J \\u{202e}é",
    ] {
        assert!(status.contains(row), "{row:?} is not in {status}");
    }
    let json = call(url, token, &["status", "--json"]).printed();
    assert!(json.contains("\\u202eé"), "{json}");
    assert_eq!(service.paths(), [""; 0]);

    let misspelt = ["switch", "features/recs", "off", "--reason", "x"];
    for (run, cause) in [
        (call(url, "wrong", &["status"]), "401 Unauthorized"),
        (
            call(url, token, &misspelt),
            "state must be killed, live or auto",
        ),
        (
            call(&envoy.url("/admin"), token, &["status"]),
            "is not Spillway's admin API",
        ),
    ] {
        assert!(run.errors.contains(cause), "{run:?}");
        run.complaint();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pool_with_an_istio_name_is_pinned_and_status_says_why_and_who_fills_it() {
    const POOL: &str = "outbound|80||Shop.web";
    let made = spillway(&["token", "--json"], "").printed();
    let made: serde_json::Value = serde_json::from_str(&made).unwrap();
    let token = made["token"].as_str().unwrap();
    let policy = serde_json::json!({
        "queue": {"timeout": "5m"},
        "admin": {"tokens": [{"name": "oncall", "role": "operator", "sha256": made["sha256"]}]},
    });
    let service = Service::start();
    let config = Config::new(policy).cluster(POOL, service.port());
    let envoy = config.route_to("/", POOL).start().await;
    let url = &envoy.url("");
    envoy.get("/").await;

    let switch = format!("pools/{POOL}");
    let pin = [
        "switch", &switch, "pinned", "--reason", "INC-7", "--limit", "2",
    ];
    let printed = call(url, token, &pin).printed();
    assert!(
        printed.starts_with(&format!("{switch} is now pinned at 2.")),
        "{printed}"
    );
    assert!(
        call(url, token, &pin[..5])
            .complaint()
            .contains("needs a limit")
    );
    let _held = envoy.get("/orders/17").hold().times(5);
    envoy.wait_for_queued(3).await;
    for row in [
        "pinned: an operator has set the limit; 2 in flight at a limit of 2, 3 waiting.",
        "endpoint GET /orders/*",
        "caller 127.0.0.1 100%",
        "pinned oncall - INC-7",
    ] {
        eventually(row, async || {
            let status = call(url, token, &["status", "--pool", POOL]).printed();
            status
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" ")
                .contains(row)
        })
        .await;
    }
}
