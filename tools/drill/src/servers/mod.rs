//! Drills whose service is a real program. Their clients and their scoring are the usual ones.

mod program;
mod system;
mod trouble;

use anyhow::{Result, anyhow};
use spillway_sim::drills::{self, Drill, Variation};

pub use self::program::Program;
pub use self::system::System;
pub use self::trouble::Trouble;

const ALL: [(&str, System, Trouble); 11] = [
    ("flask-calm", System::Flask, Trouble::Calm),
    ("flask-spike", System::Flask, Trouble::Spike),
    ("flask-dear", System::Flask, Trouble::DearCaller),
    ("node-calm", System::Node, Trouble::Calm),
    ("node-spike", System::Node, Trouble::Spike),
    ("node-dear", System::Node, Trouble::DearCaller),
    ("postgres-calm", System::Postgres, Trouble::Calm),
    ("postgres-spike", System::Postgres, Trouble::Spike),
    ("postgres-dear", System::Postgres, Trouble::DearCaller),
    ("chain-spike", System::Chain, Trouble::Spike),
    ("chain-tenant", System::Chain, Trouble::DearCaller),
];

impl System {
    /// `None` if the drill's service is a model.
    pub fn of(drill: &Drill) -> Option<Self> {
        let found = ALL.iter().find(|(name, ..)| *name == drill.name);
        found.map(|&(_, system, _)| system)
    }

    fn group(self) -> &'static str {
        match self {
            Self::Chain => "chain",
            _ => "servers",
        }
    }
}

/// The name of a drill's group, whether its service is real or a model.
pub fn group_of(drill: &Drill) -> &'static str {
    System::of(drill).map_or(drill.group.name(), System::group)
}

/// The drills with these names or in these groups, or without names all of them. It measures the
/// capacity of each real server that they need.
pub async fn select(names: &[String], variation: &Variation) -> Result<Vec<Drill>> {
    let is = |(drill, system, _): &(&str, System, Trouble), name: &str| {
        name == *drill || name == system.group()
    };
    let mut of_models = names.to_vec();
    of_models.retain(|name| !ALL.iter().any(|entry| is(entry, name)));
    let mut drills = match drills::select(&of_models, variation) {
        Ok(_) if of_models.is_empty() && !names.is_empty() => Vec::new(),
        Ok(drills) => drills,
        Err(unknown) => {
            let real = ALL.map(|(name, ..)| name).join(", ");
            return Err(anyhow!(
                "{unknown}. The groups servers and chain have {real}"
            ));
        }
    };
    let mut real = ALL.to_vec();
    real.retain(|entry| names.is_empty() || names.iter().any(|name| is(entry, name)));
    for of_system in real.chunk_by(|a, b| a.1 == b.1) {
        let system = of_system[0].1;
        let costs = system.measure_costs().await?;
        for (endpoint, ms) in system.endpoints().iter().zip(&costs) {
            eprintln!("{}: {} takes {ms:.1} ms", system.name(), endpoint.path);
        }
        let peak = variation.load.unwrap_or(3.0);
        let build =
            |&(name, _, trouble): &(_, _, Trouble)| trouble.drill(name, system, &costs, peak);
        drills.extend(of_system.iter().map(build));
    }
    Ok(drills)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::{self, Contender, Setup};

    /// The load is light and the deadline far, so that a busy machine changes no fate.
    async fn expect_all_served(name: &'static str, system: System) {
        let costs = vec![25.0; system.endpoints().len()];
        let mut drill = Trouble::Calm.drill(name, system, &costs, 3.0);
        drill.scenario.seconds = 2.0;
        for load in &mut drill.scenario.loads {
            load.deadline = 60.0;
        }
        let setup = Setup {
            module: "unused".into(),
            seed: 1,
            adaptive: Default::default(),
        };
        let run = run::play(&drill, Contender::None, &setup, |_| ()).await;
        let outcome = run.unwrap().outcome;
        assert!(outcome.total.offered > 20, "{:?}", outcome.total);
        assert_eq!(outcome.total.served, outcome.total.offered);
        assert_eq!(outcome.goodput, 1.0);
    }

    #[tokio::test]
    #[ignore = "needs gunicorn, Node and PostgreSQL"]
    async fn every_system_serves_its_usual_traffic_through_envoy() {
        for of_system in ALL.chunk_by(|a, b| a.1 == b.1) {
            expect_all_served(of_system[0].0, of_system[0].1).await;
        }
    }
}
