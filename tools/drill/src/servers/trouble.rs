//! What happens to a real server, and what counts as passing.
//!
//! The scenario's model service has the measured costs. It answers nobody, and only gives the
//! scoring each request's work and the capacity.

use serde_json::json;
use spillway_sim::cases::classes;
use spillway_sim::drills::{self, Drill, Measure, Variation};
use spillway_sim::{Cost, Load, Rate, Scenario, Seconds, Service, Work};

use super::system::{Endpoint, System};

const DEADLINE: Seconds = 2.0;
const CALM: Seconds = 6.0;
const END: Seconds = 23.0;
/// Of capacity.
const CALM_LOAD: f64 = 0.5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    Calm,
    Spike,
    /// One more caller sends only the dearest request.
    DearCaller,
}

/// An endpoint, with the milliseconds of its server's core that it takes.
type Priced = (Endpoint, f64);

impl Trouble {
    /// `costs` are those of the system's endpoints. `peak` is a multiple of its capacity.
    pub fn drill(self, name: &'static str, system: System, costs: &[f64], peak: f64) -> Drill {
        let priced = Vec::from_iter(system.endpoints().into_iter().zip(costs.iter().copied()));
        let mean_ms: f64 = priced.iter().map(|(it, ms)| it.share * ms).sum();
        // The workers share one core.
        let work = |ms: f64| Work {
            sigma: 0.0,
            ..Work::of(ms * f64::from(system.workers()))
        };
        let to = |(endpoint, ms): Priced, load: Load| Load {
            method: endpoint.method.into(),
            path: endpoint.path.into(),
            costs: vec![Cost::work(0.0, work(ms))],
            ..load
        };
        let usual = |phases: &[(Seconds, f64)]| {
            let of_endpoint = |&(endpoint, ms): &Priced| {
                let rate = |&(at, times)| (at, times * endpoint.share * 1e3 / mean_ms);
                let loads = classes(&Vec::from_iter(phases.iter().map(rate)), DEADLINE);
                let caller_group = Some("caller".to_owned());
                loads.into_iter().map(move |load| Load {
                    caller_group: caller_group.clone(),
                    ..to((endpoint, ms), load)
                })
            };
            Vec::from_iter(priced.iter().flat_map(of_endpoint))
        };
        let protected = |load| Load {
            protected: true,
            ..load
        };
        let calm = || usual(&[(0.0, CALM_LOAD)]).into_iter().map(protected);
        let loads = match self {
            Self::Calm => calm().collect(),
            Self::Spike => usual(&[(0.0, CALM_LOAD), (CALM, peak)]),
            Self::DearCaller => {
                let dearest = priced[priced.len() - 1];
                let excess = (peak - CALM_LOAD).max(0.0);
                let dear = Load {
                    name: "dear".into(),
                    rates: vec![Rate::from(CALM, excess * 1e3 / dearest.1)],
                    callers: 1,
                    caller_header: Some("x-caller".into()),
                    deadline: DEADLINE,
                    ..Load::default()
                };
                // All are of one class, or else the class would decide.
                let others = calm().map(|load| Load {
                    headers: Default::default(),
                    ..load
                });
                others.chain([to(dearest, dear)]).collect()
            }
        };
        let service = Service {
            name: system.name().into(),
            workers: system.workers(),
            work: work(mean_ms),
            ..Service::default()
        };
        let scenario = Scenario {
            seconds: END + DEADLINE,
            judged_from: if self == Self::Calm { 0.0 } else { CALM },
            judged_until: Some(END),
            services: vec![service],
            loads,
            ..Scenario::default()
        };
        let mut drill = Drill {
            name,
            story: self.story(system),
            scenario,
            targets: self.targets(system),
            ..drills::spike(&Variation::default())
        };
        if system == System::Chain {
            drill.policy["chain"] = json!({"send": true});
        }
        drill
    }

    fn story(self, system: System) -> &'static str {
        match (self, system) {
            (Self::Calm, _) => "Half load throughout.",
            (Self::Spike, System::Chain) => {
                "Three tiers, and four calls to the last for each page. 6 s at half load, then \
                 17 s at 3× its capacity. Only the edge is told the class."
            }
            (Self::Spike, _) => "6 s at half load, then 17 s at 3× capacity.",
            (Self::DearCaller, System::Chain) => {
                "Three tiers. Ten tenants, the protected ones, send half of what the last can do. \
                 After 6 s one more sends 2.5×. Only the edge is told the tenant."
            }
            (Self::DearCaller, _) => {
                "Ten callers, the protected ones, send half of capacity together. After 6 s one \
                 more sends only the dearest request, for 2.5× capacity."
            }
        }
    }

    fn targets(self, system: System) -> Vec<drills::Target> {
        let (goodput, protected) = (Measure::Goodput, Measure::Protected);
        match (self, system) {
            (Self::Calm, _) => vec![Measure::Unharmed.at_least(99.5)],
            (Self::Spike, System::Chain) => vec![
                goodput.at_least(85.0),
                goodput.at_least(2.0).times_baseline(),
                protected.at_least(99.0),
            ],
            (Self::Spike, _) => vec![goodput.at_least(95.0), protected.at_least(99.9)],
            (Self::DearCaller, System::Chain) => {
                vec![goodput.at_least(85.0), protected.at_least(95.0)]
            }
            (Self::DearCaller, _) => vec![goodput.at_least(90.0), protected.at_least(95.0)],
        }
    }
}
