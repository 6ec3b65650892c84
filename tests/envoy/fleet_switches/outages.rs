//! Losing etcd fails no request, moves no switch, and heals by itself.

use spillway_rig::{Etcd, Link, Manners, Outcome, Service, Traffic};

use super::*;

/// A fleet in which `recs` is killed, with traffic on every Envoy.
struct Drill {
    envoys: [Envoy; 3],
    traffic: [Traffic; 3],
    _service: Service,
}

impl Drill {
    async fn begin(etcd_ports: [u16; 3]) -> Self {
        let service = Service::start();
        let envoys = three(&service, etcd_ports).await;
        insist(write(&envoys[0], "recs", "killed")).await;
        wait_for_status(&envoys, "recs", 204).await;
        Self {
            traffic: envoys
                .each_ref()
                .map(|it| Traffic::start(it, 1, Manners::Polite)),
            envoys,
            _service: service,
        }
    }

    async fn end(self, etcd: &Etcd) {
        wait_for_health(&self.envoys, 1).await;
        insist(write(&self.envoys[2], "search", "killed")).await;
        wait_for_status(&self.envoys, "search", 204).await;
        wait_for_status(&self.envoys, "recs", 204).await;
        for (envoy, traffic) in self.envoys.iter().zip(self.traffic) {
            let outcomes = traffic.stop().await;
            assert_eq!(Vec::from_iter(outcomes.keys()), [&Outcome::Status(200)]);
            assert_eq!(envoy.log().matches("features/recs:").count(), 1);
        }
        let stored = etcd.values(&format!("{PREFIX}/switches"));
        assert_eq!(stored[0]["switches"]["features/recs"]["state"], "killed");
    }
}

async fn expect_to_hold_out(envoys: &[Envoy]) {
    let refused = write(&envoys[0], "recs", "auto").spawn();
    wait_for_health(envoys, 0).await;
    let refused = refused.await;
    assert_eq!(
        (refused.status, &refused.json()["changed"]),
        (503, &json!(false))
    );
    for envoy in envoys {
        envoy.wait_for_log("fleet switches stay as they are").await;
        assert_eq!(envoy.get("/recs").times(4).tally().await, [(204, 4)]);
        assert_eq!(envoy.get("/search").await.status, 200);
        let status = admin(envoy, "GET", "status").await.json();
        assert_eq!(status["etcd"]["up"], false);
        assert_eq!(status["features"][0]["state"], "killed");
        let audit = admin(envoy, "GET", "audit").await.json();
        assert_eq!(
            [&audit["scope"], &audit["entries"][0]["who"]],
            ["proxy", "oncall"]
        );
    }
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn etcd_stops() {
    let mut etcd = Etcd::start().await;
    let drill = Drill::begin([etcd.port(); 3]).await;
    etcd.stop();
    expect_to_hold_out(&drill.envoys).await;
    etcd.restart().await;
    drill.end(&etcd).await;
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn etcd_is_paused() {
    let etcd = Etcd::start().await;
    let drill = Drill::begin([etcd.port(); 3]).await;
    etcd.process().pause();
    expect_to_hold_out(&drill.envoys).await;
    etcd.process().resume();
    drill.end(&etcd).await;
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn two_envoys_are_cut_off_and_catch_up() {
    let etcd = Etcd::start().await;
    let link = Link::to(etcd.port()).await;
    let drill = Drill::begin([etcd.port(), link.port(), link.port()]).await;
    link.cut();
    insist(write(&drill.envoys[0], "chat", "killed")).await;
    expect_to_hold_out(&drill.envoys[1..]).await;
    assert_eq!(drill.envoys[1].get("/chat").await.status, 200);
    link.mend();
    wait_for_status(&drill.envoys, "chat", 204).await;
    drill.end(&etcd).await;
}

#[tokio::test]
async fn an_envoy_without_the_cluster_serves_and_says_so() {
    let (envoy, _service) = crate::support::start(policy()).await;
    envoy.wait_for_log("Envoy has no such cluster").await;
    assert_eq!(envoy.get("/recs").await.status, 200);
    assert_eq!(write(&envoy, "recs", "killed").await.status, 503);
}
