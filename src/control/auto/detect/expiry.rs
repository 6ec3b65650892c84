//! A proof expires when demand is met, and is revoked if a much higher limit brings more answers.

use bytemuck::{Pod, Zeroable};

use super::super::sample::Traffic;
use crate::control::{Measurement, Parameters, Reason};

/// Probe intervals until the first check.
const FIRST_CHECK: u64 = 4;
/// The answers in a check must be this many Poisson deviations over what the limit before gave.
const DEVIATIONS: f64 = 3.0;
/// The weight of a round in the figures that a check is compared with.
const ROUND_WEIGHT: f64 = 0.4;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Expiry {
    /// Of the last few rounds: the mean number in flight, and answers a second.
    in_flight: f64,
    throughput: f64,
    met_rounds: u32,
    checks: u16,
    /// 1 while the present round is a check.
    is_checking: u16,
}

impl Expiry {
    /// Whether the probe interval with this number on the wall clock is to be a check. Proxies that
    /// share a service must check together, or each would gain the others' answers.
    pub fn starts_check(&mut self, p: &Parameters, interval: u64) -> bool {
        let period = (FIRST_CHECK << self.checks.min(16)).min(p.check_intervals as u64);
        let is_due = interval.is_multiple_of(period) && self.throughput > 0.0;
        self.is_checking = is_due.into();
        self.checks = self.checks.saturating_add(self.is_checking);
        is_due
    }

    /// Takes a finished round, and says why the proof ends if it does.
    pub fn judge(&mut self, p: &Parameters, round: &Traffic) -> Option<Reason> {
        let in_flight = round.per_second(round.slot_seconds);
        let throughput = round.per_second(round.answered);
        if std::mem::take(&mut self.is_checking) != 0 {
            let (rise, expected) = (in_flight / self.in_flight, self.throughput * round.seconds);
            let has_followed = rise.ln() > p.least_contrast
                && throughput > self.throughput * rise.powf(p.check_elasticity)
                && round.answered > expected + DEVIATIONS * expected.sqrt();
            return has_followed.then(|| Reason::AnswersFollow {
                more: Measurement::new(in_flight, throughput),
                fewer: Measurement::new(self.in_flight, self.throughput),
            });
        }
        let weight = if self.throughput > 0.0 {
            ROUND_WEIGHT
        } else {
            1.0
        };
        self.in_flight += weight * (in_flight - self.in_flight);
        self.throughput += weight * (throughput - self.throughput);
        self.met_rounds = u32::from(round.met_demand()) * self.met_rounds.saturating_add(1);
        (f64::from(self.met_rounds) >= p.met_rounds).then_some(Reason::DemandMet)
    }
}
