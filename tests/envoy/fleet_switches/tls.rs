//! An etcd as it is run in earnest: three members, mutual TLS and users.

use spillway_rig::{Etcd, self_signed};

use super::*;

const LOGIN: (&str, &str) = ("spillway", "etcd-password");

/// `client` is Envoy's certificate with its key, and `server` etcd's.
fn over_tls(name: &str, service: &Service, members: &[Etcd], client: &str, server: &str) -> Config {
    let (client, server) = (
        json!({"inline_string": client}),
        json!({"inline_string": server}),
    );
    let socket = json!({"name": "tls", "typed_config": {
        "@type": "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext",
        "common_tls_context": {
            "tls_certificates": [{"certificate_chain": client, "private_key": client}],
            "validation_context": {"trusted_ca": server},
        },
    }});
    let login = json!({"SPILLWAY_ETCD_USER": LOGIN.0, "SPILLWAY_ETCD_PASSWORD": LOGIN.1});
    config(name, service, 0)
        .cluster_of("etcd", &Vec::from_iter(members.iter().map(Etcd::port)))
        .patch_cluster("etcd", json!({"transport_socket": socket}))
        .patch_plugin(json!({"vm_config": {"environment_variables": {"key_values": login}}}))
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn three_members_take_a_login_over_mutual_tls_and_one_can_be_lost() {
    let server = self_signed("etcd", "IP:127.0.0.1");
    let client = self_signed("", "DNS:envoy");
    let mut members = Etcd::with_tls(3, &server, &client).await;
    members[0].require_login(LOGIN, "readwrite", &format!("{PREFIX}/"));
    let service = Service::start();
    let start = |name| over_tls(name, &service, &members, &client, &server).start();
    let envoys: [Envoy; 2] = tokio::join!(start("a"), start("b")).into();
    envoys[0].wait_for_log("fleet switches").await;
    assert!(
        !envoys[0].log().contains("permission denied"),
        "{}",
        envoys[0].log()
    );

    insist(write(&envoys[0], "recs", "killed")).await;
    wait_for_status(&envoys, "recs", 204).await;
    members[1].stop();
    insist(write(&envoys[1], "chat", "killed")).await;
    wait_for_status(&envoys, "chat", 204).await;
    wait_for_health(&envoys, 1).await;
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn what_etcd_or_envoy_has_against_a_certificate_is_reported() {
    let server = self_signed("etcd", "IP:127.0.0.1");
    let (named, stranger) = (
        self_signed("envoy", "DNS:envoy"),
        self_signed("other", "DNS:other"),
    );
    let mut members = Etcd::with_tls(1, &server, &named).await;
    members[0].require_login(LOGIN, "readwrite", &format!("{PREFIX}/"));
    let service = Service::start();
    for (trusted, cause) in [
        (&server, "CommonName of client"),
        (&stranger, "remote connection failure"),
    ] {
        let envoy = over_tls("a", &service, &members, &named, trusted)
            .start()
            .await;
        let reply = write(&envoy, "recs", "killed").await.json();
        assert_eq!(reply["changed"], false);
        envoy.wait_for_log("fleet switches stay as they are").await;
        for shown in [reply["detail"].to_string(), envoy.log()] {
            assert!(shown.contains(cause), "{shown}");
        }
    }
}
