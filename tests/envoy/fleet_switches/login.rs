//! An etcd with authentication on.

use spillway_rig::{Etcd, Service, eventually};

use super::*;

const LOGIN: (&str, &str) = ("spillway", "pa=ss \"wörd\"");

async fn start_logged_in(service: &Service, etcd: &mut Etcd) -> [Envoy; 1] {
    etcd.require_login(LOGIN, "readwrite", &format!("{PREFIX}/"));
    let variables = ["SPILLWAY_ETCD_USER", "SPILLWAY_ETCD_PASSWORD"];
    let passed = json!({"vm_config": {"environment_variables": {"host_env_keys": variables}}});
    let config = config("a", service, etcd.port())
        .patch_plugin(passed)
        .env(variables[0], LOGIN.0)
        .env(variables[1], LOGIN.1);
    let envoys = [config.start().await];
    insist(write(&envoys[0], "recs", "killed")).await;
    wait_for_health(&envoys, 1).await;
    envoys
}

/// Changes etcd behind the proxy's back, so that only its polls can tell it.
async fn expect_polls_to_work(envoys: &[Envoy], etcd: &Etcd) {
    let key = format!("{PREFIX}/switches");
    let mut stored = etcd.values(&key).remove(0);
    stored["switches"]["features/chat"] = stored["switches"]["features/recs"].clone();
    etcd.put(&key, &stored.to_string());
    wait_for_status(envoys, "chat", 204).await;
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn tokens_that_expire_are_replaced_and_the_password_is_never_shown() {
    let jwt = "--auth-token=jwt,priv-key=jwt.key,sign-method=RS256,ttl=3s";
    let (mut etcd, service) = (Etcd::with_flags(&[jwt]).await, Service::start());
    let envoys = start_logged_in(&service, &mut etcd).await;
    let envoy = &envoys[0];
    eventually("etcd to refuse two expired tokens", async || {
        envoy.stat("cluster.etcd.upstream_rq_401").await >= 2
    })
    .await;
    expect_polls_to_work(&envoys, &etcd).await;
    insist(write(envoy, "search", "killed")).await;

    let (status, audit) = (read(envoy, "status").await, read(envoy, "audit").await);
    let dump = envoy.admin().get("/config_dump").await.text();
    let stored = etcd.ctl(&["get", "--prefix", PREFIX]);
    for shown in [
        envoy.log(),
        status.to_string(),
        audit.to_string(),
        dump,
        stored,
    ] {
        assert!(
            !shown.contains("pa=ss") && !shown.contains("eyJhbGci"),
            "{shown}"
        );
    }
}

/// The restored etcd never answers a call with the proxy's token, which seems to be from its future.
#[tokio::test]
#[ignore = "needs etcd"]
async fn a_restore_from_backup_heals_with_authentication_on() {
    let (mut etcd, service) = (Etcd::start().await, Service::start());
    let envoys = start_logged_in(&service, &mut etcd).await;
    etcd.back_up();
    insist(write(&envoys[0], "search", "killed")).await;
    etcd.restore().await;
    eventually_eq(
        "the lost order to be put back",
        json!("killed"),
        async || {
            let stored = etcd.values(&format!("{PREFIX}/switches"));
            stored[0]["switches"]["features/search"]["state"].clone()
        },
    )
    .await;
    expect_polls_to_work(&envoys, &etcd).await;
    assert_eq!(envoys[0].log().matches("features/search:").count(), 1);
}
