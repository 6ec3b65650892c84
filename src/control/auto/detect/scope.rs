//! Trouble that stays in some endpoints is theirs alone.

use bytemuck::{Pod, Zeroable};

use super::super::sample::{Cohort, ENDPOINTS, EndpointSet, Endpoints};
use crate::control::Parameters;
use crate::time::Micros;

/// An endpoint in neither set has shown nothing yet. It takes slots, but is not refused.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Scope {
    /// They were slow when the limit was cut, or have been since.
    pub affected: EndpointSet,
    /// They were quick beside those, so nothing that they share is full.
    pub exempt: EndpointSet,
    exempt_evidence: [f32; ENDPOINTS],
}

impl Scope {
    /// The endpoints whose requests count in the limit.
    pub fn counted(&self) -> EndpointSet {
        EndpointSet::ALL.without(self.exempt)
    }

    /// Takes in the endpoints that have become slow. Says whether an exempt one has, which no proof
    /// covers.
    pub fn spread(&mut self, p: &Parameters, endpoints: &Endpoints) -> bool {
        let slow = endpoints.those(|_, it| it.slowdown_evidence >= p.join_evidence);
        let joining = slow.without(self.exempt);
        self.affected = self.affected.with(joining);
        joining != slow
    }

    /// Exempts the endpoints that stay quick in cohorts in which the affected ones are slow.
    pub fn narrow(&mut self, p: &Parameters, endpoints: &Endpoints, cohort: &Cohort, now: Micros) {
        let delays = endpoints.among(self.affected).filter_map(|(index, it)| {
            let latencies = cohort.latencies(EndpointSet::only(index), now);
            let quick = latencies.quantile(p.quick_share);
            (quick > p.contrast_factor * it.calm_median()).then(|| quick - it.calm_median())
        });
        let delay = delays.fold(0.0, f64::max);
        for (index, endpoint) in endpoints.iter() {
            // A wait that is short beside an endpoint's own work would not show in its latency.
            let would_show = endpoint.is_known(p) && delay > endpoint.calm_median();
            let Some(evidence) = self.exempt_evidence.get_mut(index).filter(|_| would_show) else {
                continue;
            };
            let own = cohort.observations(now).filter(|it| it.endpoint == index);
            let weights = own.map(|it| match it.seconds > endpoint.slow_from(p) {
                true => -p.slow_evidence,
                false => p.quick_evidence * f64::from(it.is_answer),
            });
            *evidence = (*evidence + weights.sum::<f64>() as f32).max(0.0);
            if f64::from(*evidence) >= p.exempt_evidence {
                self.exempt = self.exempt.with(EndpointSet::only(index));
            }
        }
        self.affected = self.affected.without(self.exempt);
    }
}
