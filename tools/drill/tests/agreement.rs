//! One scenario gives the same outcome through real Envoy as in virtual time.

use spillway_drill::run::{self, Contender, Setup};
use spillway_sim::drills::{self, Drill};
use spillway_sim::{Outcome, Scenario, Simulation};

/// What decides a fate is far from any deadline, so that a busy machine changes none.
const SCENARIO: &str = "
seconds: 1
services:
  - {name: shop, workers: 100, work: {mean_ms: 5}}
  - {name: pair, replicas: 2, changes: [{replica: 0, errors: 1}]}
loads:
  - {path: '/items/{id}', calls: 2, self_calls: {depth: 1}, deadline: 30, rates: [{per_second: 30}]}
  - {method: POST, upload: 0.3, deadline: 30, rates: [{per_second: 20}]}
  - {headers_first: true, costs: [{delay: {mean_ms: 300, sigma: 0}}], deadline: 30, rates: [{per_second: 20}]}
  - {costs: [{hung: 1}], route_timeout: 0.2, deadline: 30, rates: [{per_second: 20}]}
  - {costs: [{rejected: 0.5}], deadline: 30, rates: [{per_second: 20}]}
  - {method: POST, upload: 60, deadline: 0.2, retries: 1, rates: [{per_second: 20}]}
  - {bypass: true, rates: [{per_second: 20}]}
  - {service: 1, deadline: 30, rates: [{burst: 40}]}
";

#[tokio::test]
async fn real_and_virtual_time_agree() {
    let scenario: Scenario = serde_saphyr::from_str(SCENARIO).unwrap();
    let simulated = Simulation::without_filter(&scenario).finish();
    let drill = Drill {
        scenario,
        ..drills::named("spike")
    };
    let setup = Setup {
        module: "unused".into(),
        seed: 0,
        adaptive: Default::default(),
    };
    let playing = run::play(&drill, Contender::None, &setup, |_| ());
    let real = playing.await.unwrap().outcome;

    let fates = |outcome: &Outcome| {
        Vec::from_iter(
            outcome
                .loads
                .iter()
                .map(|it| [it.offered, it.served, it.failed, it.late]),
        )
    };
    assert_eq!(fates(&real)[..7], fates(&simulated)[..7]);
    assert_eq!(real.sent, simulated.sent);
    // Each of Envoy's two threads has its own turn among the replicas.
    assert_eq!(simulated.loads[7].served, 20);
    assert!(real.loads[7].served.abs_diff(20) <= 1, "{:?}", fates(&real));
    for slow in [1, 2] {
        assert!(real.loads[slow].latency_ms(0.0) >= 300.0, "load {slow}");
    }
}
