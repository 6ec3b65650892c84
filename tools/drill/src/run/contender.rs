//! The ways to protect a service, as Envoy configuration.

use clap::ValueEnum;
use spillway_rig::{Config, Envoy};
use spillway_sim::drills::{Drill, Group, Measure};
use spillway_sim::{Point, Scenario};

use super::Setup;
use super::rivals::{breaker_size, circuit_breaker};
use crate::servers::System;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Contender {
    /// No protection
    None,
    /// Envoy's circuit breaker, sized to the service
    Breaker,
    /// Envoy's adaptive_concurrency filter
    Adaptive,
    /// Spillway without the feature that the drill is about
    Baseline,
    /// Spillway
    Spillway,
}

impl Contender {
    pub fn label(self, drill: &Drill) -> &'static str {
        match self {
            Self::None => "No protection",
            Self::Breaker => "Breaker",
            Self::Adaptive => "Envoy adaptive",
            Self::Baseline => drill.baseline.as_ref().map_or("Baseline", |it| it.label),
            Self::Spillway => "Spillway",
        }
    }

    /// The one with which the drill's targets compare Spillway.
    pub fn reference(drill: &Drill) -> Self {
        match drill.baseline {
            Some(_) => Self::Baseline,
            None if drill.group == Group::Harm => Self::None,
            None if drill.target(Measure::Unharmed).is_some() => Self::None,
            None => Self::Adaptive,
        }
    }

    /// Those of `wanted` that take part in a drill. If none is wanted, all are.
    pub fn in_drill(drill: &Drill, wanted: &[Self]) -> Vec<Self> {
        let is_wanted = |contender| wanted.is_empty() || wanted.contains(&contender);
        let takes_part = |contender: &Self| match contender {
            Self::Spillway => is_wanted(Self::Spillway),
            // Harm is measured against it.
            Self::None if Self::reference(drill) == Self::None => {
                is_wanted(Self::None) || is_wanted(Self::Spillway)
            }
            _ if drill.group == Group::Harm => false,
            Self::Baseline => drill.baseline.is_some() && is_wanted(Self::Baseline),
            Self::Breaker if System::of(drill).is_some() => wanted.contains(contender),
            &rival => drill.baseline.is_none() && is_wanted(rival),
        };
        Self::value_variants()
            .iter()
            .copied()
            .filter(takes_part)
            .collect()
    }

    /// Adds this protection to an Envoy that has a cluster for each of the drill's services.
    pub(super) fn protect(self, config: Config, drill: &Drill, setup: &Setup) -> Config {
        let (scenario, module) = (&drill.scenario, &setup.module);
        match (self, &drill.baseline) {
            (Self::None, _) => config,
            (Self::Breaker, _) => scenario.services.iter().fold(config, |config, service| {
                config.patch_cluster(&service.name, circuit_breaker(service, scenario))
            }),
            (Self::Adaptive, _) => config.before(setup.adaptive.filter_for(scenario)),
            (Self::Baseline, Some(baseline)) => config.policy(&baseline.policy).module(module),
            (Self::Baseline | Self::Spillway, _) => config.policy(&drill.policy).module(module),
        }
    }

    /// The limit, the requests in flight and the queue's depth, summed over the services. Each is 0
    /// where this protection has none.
    pub(super) async fn gauges(self, envoy: &Envoy, scenario: &Scenario) -> [u64; 3] {
        match self {
            Self::None => [0; 3],
            Self::Breaker => {
                let (mut limit, mut pending) = (0, 0);
                for service in &scenario.services {
                    let stat = format!("cluster.{}.upstream_rq_pending_active", service.name);
                    limit += breaker_size(service, scenario);
                    pending += envoy.stat(&stat).await;
                }
                [limit, 0, pending]
            }
            Self::Adaptive => {
                let limit =
                    "http.ingress.adaptive_concurrency.gradient_controller.concurrency_limit";
                [envoy.stat(limit).await, 0, 0]
            }
            Self::Baseline | Self::Spillway => {
                let stats = envoy.stats().await;
                Point::GAUGES.map(|name| stats.values(name, &[]).iter().sum::<f64>() as u64)
            }
        }
    }
}
