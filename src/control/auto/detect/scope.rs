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
    /// They had collapsed, and were not back when others became slow. A pool has one limit, so they
    /// are left alone until the newer trouble is over.
    pub set_aside: EndpointSet,
    /// A shared record has no gaps.
    padding: u32,
    /// By endpoint: the evidence that it is quick beside the affected ones.
    exempt_evidence: [f32; ENDPOINTS],
}

impl Scope {
    /// Takes in the endpoints that have become slow.
    pub fn widen(&mut self, p: &Parameters, endpoints: &Endpoints) {
        if self.exempt.is_empty() {
            self.affected = self.affected.with(self.slow(p, endpoints));
        }
    }

    /// Whether an exempt endpoint has become slow, which no proof covers.
    pub fn is_outdated(&self, p: &Parameters, endpoints: &Endpoints) -> bool {
        !self.exempt.is_empty() && !self.slow(p, endpoints).without(self.affected).is_empty()
    }

    fn slow(&self, p: &Parameters, endpoints: &Endpoints) -> EndpointSet {
        endpoints
            .those(|_, it| it.slowdown_evidence >= p.join_evidence)
            .without(self.set_aside)
    }

    /// Exempts the endpoints that stay quick in cohorts in which the affected ones are slow.
    pub fn narrow(&mut self, p: &Parameters, endpoints: &Endpoints, cohort: &Cohort, now: Micros) {
        // The factor on the quick requests of the slowest, and the seconds that it adds to them.
        let (mut factor, mut delay) = (1.0, 0.0);
        for (index, it) in endpoints.among(self.affected) {
            let quick = cohort
                .latencies(EndpointSet::only(index), now)
                .quantile(p.quick_share);
            if quick > p.contrast_factor * it.calm_median() && quick - it.calm_median() > delay {
                (factor, delay) = (quick / it.calm_median(), quick - it.calm_median());
            }
        }
        for (index, endpoint) in endpoints.iter() {
            // A wait that is short beside an endpoint's own work would not show in its latency.
            let would_show = endpoint.is_known(p) && delay > endpoint.calm_median();
            let Some(evidence) = self.exempt_evidence.get_mut(index).filter(|_| would_show) else {
                continue;
            };
            // Halfway, in ratio, to the lesser of what a shared queue and shared contention would do.
            let shared = f64::min(factor, 1.0 + delay / endpoint.calm_median());
            let (quick, slow) = cohort.split(index, endpoint.calm_median() * shared.sqrt(), now);
            *evidence =
                (*evidence + (quick * p.quick_evidence - slow * p.slow_evidence) as f32).max(0.0);
            if f64::from(*evidence) >= p.exempt_evidence {
                self.exempt = self.exempt.with(EndpointSet::only(index));
            }
        }
        self.affected = self.affected.without(self.exempt);
    }
}
