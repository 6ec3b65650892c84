//! An endpoint has collapsed when its requests are lost, and none that started later is answered.
//!
//! Holding those back costs nobody an answer. The service may still be at work for clients that
//! have left, which no count shows. So the limit goes far under the knee, and stays there until
//! latency stops falling.

use bytemuck::{Pod, Zeroable};

use super::super::sample::{EndpointSet, Reading, Samples};
use super::Scope;
use crate::control::Tick;

/// A collapsed service gets so many requests at once, to show when it is back.
const FEWEST_SLOTS: f64 = 2.0;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Drain {
    limit: f64,
    /// The log latency of the last round; infinite before the first.
    last: f64,
}

impl Drain {
    /// Starts a drain, or deepens it, if an endpoint has collapsed.
    pub fn after_collapse(
        samples: &mut Samples,
        scope: &mut Scope,
        limit: f64,
        tick: &Tick,
    ) -> Option<Self> {
        let (p, endpoints) = (tick.parameters, &mut samples.endpoints);
        let collapsed = endpoints.those(|_, it| it.losses as f64 >= p.collapse_losses);
        let since = endpoints
            .among(collapsed)
            .map(|(_, it)| it.lost_start)
            .max()?;
        scope.exempt = endpoints.those(|_, it| it.answered_start > since && it.losses == 0);
        scope.affected = scope.affected.with(collapsed).without(scope.exempt);
        endpoints
            .among_mut(scope.exempt)
            .for_each(|it| it.forget_calm());
        // What is in flight may yet be lost, and is not this limit's doing.
        for endpoint in endpoints.among_mut(EndpointSet::ALL.without(scope.exempt)) {
            endpoint.forget_losses(tick.now);
        }
        samples.cohort.restart(tick, 0);
        Some(Self {
            limit: (p.drain_cut * limit.min(tick.in_flight.into())).max(FEWEST_SLOTS),
            last: f64::INFINITY,
        })
    }

    pub fn limit(&self) -> f64 {
        self.limit
    }

    /// Gives the reading of a service that has caught up.
    pub fn step(&mut self, samples: &mut Samples, scope: &Scope, tick: &Tick) -> Option<Reading> {
        let p = tick.parameters;
        let latencies = samples.cohort.latencies(scope.affected, tick.now);
        if latencies.answers() < p.least_answers || !Reading::is_ready(&latencies) {
            return None;
        }
        let reading = Reading::of(&latencies, samples.cohort.in_flight())?;
        let is_level = reading.log_latency > self.last - p.drain_fall;
        self.last = reading.log_latency;
        samples.cohort.restart(tick, 0);
        is_level.then_some(reading)
    }
}
