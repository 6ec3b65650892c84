//! Fleet switches in virtual time, on a real etcd.

mod damage;
mod load;
mod spread;
mod writes;

use serde_json::{Value, json};
use spillway::admin::Operation;
use spillway::degrade::Position;
use spillway::time::SECOND;
use spillway_rig::Etcd;
use spillway_rig::etcd_sim::{Fleet, Setup, order};

const SWITCHES: &str = "/spillway/shop/switches";
const AUDIT: &str = "/spillway/shop/audit/";

/// A fleet in which every proxy has read etcd.
async fn start(size: usize) -> (Etcd, Fleet) {
    let etcd = Etcd::start().await;
    let mut fleet = Fleet::new(&etcd, size, &Setup::default());
    fleet.run(SECOND).await;
    (etcd, fleet)
}

/// Writes through the first proxy, and waits for the others.
async fn flip(fleet: &mut Fleet, feature: usize, position: Position) -> u64 {
    let (status, reply) = fleet.write(0, order(feature, position)).await;
    assert_eq!((status, &reply["changed"]), (200, &json!(true)), "{reply}");
    fleet.spread(feature, position).await
}

async fn status(fleet: &mut Fleet, proxy: usize) -> Value {
    fleet.ask(proxy, Operation::Status(Box::default())).await.1
}

async fn audit(fleet: &mut Fleet) -> Value {
    fleet.ask(0, Operation::Audit(Vec::new())).await.1
}

fn lines_with(fleet: &Fleet, proxy: usize, text: &str) -> usize {
    let lines = fleet.proxies[proxy].log.iter();
    lines.filter(|line| line.contains(text)).count()
}
