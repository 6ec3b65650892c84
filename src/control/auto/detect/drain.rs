//! An endpoint has collapsed when its requests are lost, and none that started later is answered.
//!
//! Holding those back costs nobody an answer. The service may still be at work for clients that
//! have left, which no count shows. So the limit goes far under the knee, and stays there until
//! latency stops falling.

use bytemuck::{Pod, Zeroable};

use super::super::sample::{Endpoint, EndpointSet, Reading, Samples};
use super::Scope;
use crate::control::{State, Tick};
use crate::time::Micros;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Drain {
    limit: f64,
    /// The log latency of the last round; infinite before the first.
    last: f64,
    /// When requests were last lost or measured.
    heard_at: Micros,
    /// The seconds that the lost had waited, if the service was proven full before; otherwise 0. An
    /// answer to a more patient client does not undo that proof.
    proven_patience: f64,
}

impl Drain {
    /// Starts a drain, or widens or deepens it, if an endpoint has collapsed. `state` and `limit` are
    /// the pool's so far.
    pub fn after_collapse(
        samples: &mut Samples,
        scope: &mut Scope,
        (state, limit): (State, f64),
        tick: &Tick,
    ) -> Option<Self> {
        let (p, endpoints) = (tick.parameters, &mut samples.endpoints);
        let is_draining = |index| state == State::Draining && scope.affected.contains(index);
        let collapsed = endpoints.those(|index, it| match is_draining(index) {
            // A few slots would take too long to lose so many.
            true => it.losses as f64 >= p.collapse_losses.min(2.0 * limit),
            false => it.losses as f64 >= p.collapse_losses,
        });
        let set_aside = if state == State::Open {
            EndpointSet::default()
        } else {
            scope.set_aside
        };
        let new = endpoints.among(collapsed.without(set_aside));
        let since = new.map(|(_, it)| it.lost_start).max()?;
        let answered = endpoints.those(|_, it| it.answered_start > since && it.losses == 0);
        let is_wider = !collapsed.without(scope.affected).is_empty();
        if !state.is_proven() {
            // A dear endpoint loses its requests more slowly, and its waiters would all go in meanwhile.
            // It is not the cause while others are answered: it may be a long poll, or wait on a dependency.
            let failing = endpoints.those(|index, it| {
                let is_suspect = state == State::Testing && scope.affected.contains(index);
                let may_block = answered.is_empty() && it.unanswered_for(p, tick.now) > 0;
                is_suspect && (it.losses > 0 || may_block)
            });
            *scope = Scope::zeroed();
            scope.affected = failing;
        }
        // With nothing answered at all, what was set aside may be the cause.
        scope.set_aside = if answered.is_empty() {
            answered
        } else {
            set_aside
        };
        scope.exempt = scope.exempt.with(answered).without(collapsed);
        scope.affected = scope
            .affected
            .with(collapsed)
            .without(scope.exempt)
            .without(scope.set_aside);
        endpoints
            .among_mut(answered)
            .for_each(Endpoint::forget_calm);
        // What is in flight may yet be lost, and is not this limit's doing.
        endpoints
            .among_mut(scope.affected)
            .for_each(|it| it.forget_losses(tick.now));
        samples.cohort.restart(tick, 0);
        let cut = p.drain_cut * limit.min(samples.baseline.usual_in_flight());
        Some(Self {
            limit: if state == State::Draining && is_wider {
                limit
            } else {
                cut.max(1.0)
            },
            last: f64::INFINITY,
            heard_at: tick.now,
            proven_patience: f64::from(state == State::Full) * patience(samples, scope),
        })
    }

    /// Whether those that were lost had only been impatient, since others have been answered after
    /// longer. Or whether requests are neither answered nor lost now, as when the drain itself refuses their inner calls.
    pub fn is_mistaken(&self, samples: &Samples, scope: &Scope, tick: &Tick) -> bool {
        let patience = patience(samples, scope).max(self.proven_patience);
        let silence = tick.seconds_since(self.heard_at);
        silence >= tick.parameters.drain_deadlines * patience
    }

    pub fn limit(&self) -> f64 {
        self.limit
    }

    /// Gives the reading of a service that has caught up.
    pub fn step(&mut self, samples: &mut Samples, scope: &Scope, tick: &Tick) -> Option<Reading> {
        let p = tick.parameters;
        let latencies = samples
            .cohort
            .slowdowns(&samples.endpoints, scope.affected, tick.now);
        if latencies.answers() < p.least_answers.min(2.0 + self.limit)
            || !Reading::is_ready(&latencies)
        {
            return None;
        }
        let reading = Reading::of(&latencies, samples.cohort.in_flight())?;
        let calm = samples.baseline.reading(&samples.endpoints, scope.affected);
        let is_calm =
            calm.is_some_and(|calm| reading.log_latency < calm.log_latency + p.slow_margin);
        let is_level = is_calm || reading.log_latency > self.last - p.drain_fall;
        (self.last, self.heard_at) = (reading.log_latency, tick.now);
        samples.cohort.restart(tick, 0);
        is_level.then_some(reading)
    }
}

fn patience(samples: &Samples, scope: &Scope) -> f64 {
    let affected = samples.endpoints.among(scope.affected);
    affected.map(|(_, it)| it.patience).fold(0.0, f64::max)
}
