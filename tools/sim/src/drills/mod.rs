//! What happens in each drill, and what counts as passing it, in virtual time or on real Envoy.

mod fairness;
mod harm;
mod incidents;
mod measure;
mod mixed;
mod overloads;
mod target;
mod variation;

use std::ops::Range;

use serde_json::Value;

pub use fairness::drawn;
pub use measure::Measure;
pub use mixed::Mixed;
pub use overloads::spike;
pub use target::{Target, Trial};
pub use variation::{Shape, Variation};

use crate::cases::{classes, load_policy, usual_policy};
use crate::outcome::Tally;
use crate::scenario::{Load, Scenario, Seconds, Service};
use crate::simulation::Simulation;

const DEADLINE: Seconds = 1.0;
/// How long most drills run before their trouble starts.
const CALM: Seconds = 6.0;

#[derive(Clone, Debug)]
pub struct Drill {
    pub name: &'static str,
    pub group: Group,
    pub story: &'static str,
    pub scenario: Scenario,
    pub policy: Value,
    pub baseline: Option<Baseline>,
    pub targets: Vec<Target>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Group {
    /// The service has room, and the filter should do no worse than no filter.
    Harm,
    Overload,
    /// The service is full, and what matters is which work it does.
    Fairness,
}

impl Group {
    pub fn name(self) -> &'static str {
        match self {
            Self::Harm => "harm",
            Self::Overload => "overload",
            Self::Fairness => "fairness",
        }
    }
}

/// Spillway without the feature that a drill is about.
#[derive(Clone, Debug)]
pub struct Baseline {
    pub label: &'static str,
    pub policy: Value,
}

pub fn all(variation: &Variation) -> Vec<Drill> {
    let builders = [harm::ALL, overloads::ALL, incidents::ALL, fairness::ALL].concat();
    builders
        .iter()
        .map(|build| variation.finish(build(variation)))
        .collect()
}

/// The drills with these names or in these groups. Without names, all of them.
pub fn select(names: &[String], variation: &Variation) -> Result<Vec<Drill>, String> {
    let mut drills = all(variation);
    let is = |drill: &Drill, name: &str| name == drill.name || name == drill.group.name();
    if let Some(unknown) = names
        .iter()
        .find(|name| !drills.iter().any(|it| is(it, name)))
    {
        let known = Vec::from_iter(drills.iter().map(|drill| drill.name)).join(", ");
        return Err(format!(
            "there is no drill {unknown:?}; the groups are harm, overload and fairness, and the drills are {known}"
        ));
    }
    drills.retain(|drill| names.is_empty() || names.iter().any(|name| is(drill, name)));
    Ok(drills)
}

/// It panics if there is no such drill.
pub fn named(name: &str) -> Drill {
    let found = all(&Variation::default())
        .into_iter()
        .find(|it| it.name == name);
    found.expect("the drill exists")
}

impl Drill {
    /// Plays it in virtual time, and beside it what its targets compare it with.
    pub fn simulate(&self, seed: u64) -> Trial {
        let scenario = self.scenario.with_seed(seed);
        let under = |policy| Simulation::new(&scenario, load_policy(policy)).finish();
        let reference = match (&self.baseline, self.group) {
            (Some(baseline), _) => Some(under(&baseline.policy)),
            (None, Group::Harm) => Some(Simulation::without_filter(&scenario).finish()),
            (None, _) => None,
        };
        Trial {
            outcome: under(&self.policy),
            reference,
        }
    }

    /// The measures that every drill of its group shows, then those that only its targets name.
    pub fn measures(&self) -> Vec<Measure> {
        let usual = Measure::usual(self.group);
        let named = self.targets.iter().map(|target| target.measure);
        let own = named.filter(|measure| !usual.contains(measure));
        usual.iter().copied().chain(own).collect()
    }

    pub fn target(&self, measure: Measure) -> Option<&Target> {
        self.targets.iter().find(|target| target.measure == measure)
    }

    /// The sum of the protected loads' tallies. In a harm drill all but the cause are protected.
    pub fn protected(&self, tallies: &[Tally]) -> Tally {
        let protects = |load: &Load| load.protected || (self.group == Group::Harm && !load.cause);
        let loads = self.scenario.loads.iter().zip(tallies);
        Tally::sum(
            loads
                .filter(|(load, _)| protects(load))
                .map(|(_, tally)| tally),
        )
    }

    fn new(name: &'static str, service: Service, loads: Vec<Load>, judged: Range<Seconds>) -> Self {
        let scenario = Scenario {
            // The last judged requests face the same competition as the first.
            seconds: judged.end + DEADLINE,
            judged_from: judged.start,
            judged_until: Some(judged.end),
            services: vec![service],
            loads,
            ..Scenario::default()
        };
        Self {
            name,
            group: Group::Overload,
            story: "",
            scenario,
            policy: usual_policy(),
            baseline: None,
            targets: Vec::new(),
        }
    }

    /// One service, and the usual classes from ten callers. `load` has instants, each with the
    /// multiple of the service's capacity that arrives from then on.
    fn loaded(
        name: &'static str,
        service: Service,
        load: &[(Seconds, f64)],
        judged: Range<Seconds>,
    ) -> Self {
        let rates = Vec::from_iter(
            load.iter()
                .map(|&(at, times)| (at, times * service.capacity())),
        );
        let mut loads = classes(&rates, DEADLINE);
        for load in &mut loads {
            load.caller_group = Some("caller".into());
        }
        Self::new(name, service, loads, judged)
    }

    fn each_load(mut self, change: impl FnMut(&mut Load)) -> Self {
        self.scenario.loads.iter_mut().for_each(change);
        self
    }
}

/// Of the normal class, from ten callers.
fn load(name: &str) -> Load {
    Load {
        name: name.into(),
        caller_header: Some("x-caller".into()),
        ..Load::default()
    }
}

fn in_class(class: &str, load: Load) -> Load {
    Load {
        headers: [("x-request-class".into(), class.into())].into(),
        ..load
    }
}

/// The usual policy, with one more section.
pub fn policy_with(section: &str, value: Value) -> Value {
    let mut policy = usual_policy();
    policy[section] = value;
    policy
}

/// Goodput of at least `goodput` percent, with the protected requests served within `p99_ms`.
///
/// `p99_ms` is for the usual service. It grows with the slowest work of a varied one.
fn overload_targets(variation: &Variation, goodput: f64, p99_ms: f64) -> Vec<Target> {
    vec![
        Measure::Goodput.at_least(goodput),
        Measure::Protected.at_least(99.0),
        Measure::ProtectedP99.at_most((p99_ms * variation.tail_growth()).round()),
    ]
}
