//! The example in `envoy/fleet` works as `docs/fleet-switches.md` says.

use std::process::Command;

use serde_json::json;
use spillway_rig::{
    Call, Client, Compose, QuotaService, build_image, eventually_eq, free_port, run,
};

const FILES: [&str; 2] = ["envoy/fleet/compose.yaml", "tests/quota/compose.local.yaml"];

fn start(envoys: &[Client; 3]) -> Compose {
    let found = run(Command::new("which").args(["etcd", "redis-server"])).unwrap();
    let programs = found.lines().zip(["etcd", "redis-server"]);
    let server = QuotaService::program();
    let programs = Vec::from_iter(programs.chain([(&*server, "spillway-quota-server")]));
    build_image("spillway-fleet-services", &programs).unwrap();
    let ports = envoys.iter().map(|it| it.port().to_string());
    let ports = Vec::from_iter(["PORT_1", "PORT_2", "PORT_3"].into_iter().zip(ports));
    Compose::up_merged(&FILES, &ports)
}

fn set_recs(envoy: &Client, state: &str) -> Call {
    let path = format!("/.spillway/features/recs?state={state}&reason=trying");
    let call = envoy.request("PUT", &path);
    call.header("authorization", "Bearer example-token")
}

async fn wait_for(status: u16, call: Call) {
    eventually_eq("a status", Some(status), async || {
        call.clone().try_send().await.ok().map(|reply| reply.status)
    })
    .await;
}

async fn wait_for_recs(envoys: &[Client], status: u16) {
    for envoy in envoys {
        wait_for(status, envoy.get("/recommendations")).await;
    }
}

async fn statuses_of_ten(envoy: &Client) -> Vec<u16> {
    let mut statuses = Vec::new();
    for _ in 0..10 {
        statuses.push(envoy.get("/api").await.status);
    }
    statuses
}

#[tokio::test]
#[ignore = "needs Docker Compose"]
async fn the_compose_example_shares_its_switches_and_its_quota() {
    let envoys = [(); 3].map(|()| Client::new(free_port()));
    let compose = start(&envoys);
    wait_for_recs(&envoys, 200).await;
    wait_for(200, set_recs(&envoys[0], "killed")).await;
    wait_for_recs(&envoys, 204).await;
    eventually_eq("three proxies", json!(3), async || {
        let status = envoys[1].get("/.spillway/status");
        let status = status.header("authorization", "Bearer example-token");
        status.await.json()["proxy_count"].take()
    })
    .await;

    // The third Envoy's own limit admits ten, so a refusal before that is the fleet's.
    for envoy in &envoys[..2] {
        wait_for(429, envoy.get("/api")).await;
    }
    let statuses = statuses_of_ten(&envoys[2]).await;
    assert!(statuses.contains(&429), "{statuses:?}");

    compose.run(&["stop", "--timeout=0", "etcd"]).unwrap();
    assert_eq!(set_recs(&envoys[1], "auto").await.status, 503);
    wait_for_recs(&envoys, 204).await;
    compose.run(&["start", "etcd"]).unwrap();
    wait_for(200, set_recs(&envoys[1], "auto")).await;
    wait_for_recs(&envoys, 200).await;
}
