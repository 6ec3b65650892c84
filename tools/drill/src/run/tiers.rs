//! Real programs, each behind an Envoy of its own.

use serde_json::json;
use spillway_sim::drills::Drill;

use super::stage::Stage;
use super::{Contender, Setup};
use crate::servers::{Program, System};

/// From the bottleneck to the edge. With one server, it is both.
pub struct Tiers(Vec<(Stage, Program)>);

impl Tiers {
    pub async fn start(
        system: System,
        drill: &Drill,
        contender: Contender,
        setup: &Setup,
    ) -> anyhow::Result<Self> {
        let mut inner = drill.clone();
        // Only the edge knows classes and callers. The others believe the tier before them.
        inner.policy["chain"] = json!({"send": true, "trust": {"source": "127.0.0.0/8"}});
        if let Some(sections) = inner.policy.as_object_mut() {
            sections.retain(|name, _| name != "class" && name != "caller");
        }
        let mut tiers: Vec<(Stage, Program)> = Vec::new();
        for callers in (0..=system.calling_tiers()).rev() {
            let program = match tiers.last() {
                None => system.start_bottleneck().await?,
                Some((next, _)) => Program::calling_tier(next.entrances()[0].port()).await?,
            };
            let drill = if callers == 0 { drill } else { &inner };
            let stage = Stage::set(drill, contender, setup, &[vec![program.port]]).await?;
            tiers.push((stage, program));
        }
        Ok(Self(tiers))
    }

    pub fn bottleneck(&self) -> &(Stage, Program) {
        &self.0[0]
    }

    pub fn edge(&self) -> &Stage {
        &self.0[self.0.len() - 1].0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::servers::Trouble;

    #[tokio::test]
    #[ignore = "needs gunicorn"]
    async fn opentelemetry_carries_the_class_from_the_edge_to_the_last_tier() {
        let drill = Trouble::Spike.drill("chain-spike", System::Chain, &[50.0], 3.0);
        let setup = Setup {
            module: spillway_rig::module::shipped().into(),
            seed: 1,
            adaptive: Default::default(),
        };
        let starting = Tiers::start(System::Chain, &drill, Contender::Spillway, &setup);
        let tiers = starting.await.unwrap();
        let page = tiers.edge().first_envoy().get("/pages/1");

        let forged = page.clone().header("baggage", "spillway.class=critical");
        assert_eq!(forged.await.status, 200);
        assert_eq!(page.header("x-request-class", "critical").await.status, 200);
        let last = tiers.bottleneck().0.first_envoy();
        for class in ["normal", "critical"] {
            let labels = [("class", class)];
            last.wait_for_stat("spillway_requests_total", &labels, 4)
                .await;
        }
    }
}
