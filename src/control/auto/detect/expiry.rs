//! A proof expires when the queue stops growing, and is revoked if a much higher limit has room.
//!
//! Now and then a round checks it with twice the limit. If latency does not follow, the next round
//! doubles the limit again. So the burden of proof stays where it was, and a mistake soon ends.

use bytemuck::{Pod, Zeroable};

use super::super::sample::{Reading, Traffic};
use crate::control::{Measurement, Parameters, Reason, Tick};
use crate::time::as_seconds;

/// The weight of a round in the figures that a check is compared with.
const ROUND_WEIGHT: f64 = 0.4;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Expiry {
    /// Of the last few rounds: the number in flight, answers a second, and the log latency.
    in_flight: f64,
    throughput: f64,
    log_latency: f64,
    /// Answers a second at the last check that the proof passed.
    checked_throughput: f64,
    /// The largest factor on the number in flight for which the check in progress has found room.
    room: f64,
    /// Until the requests that were last refused have had time to come back.
    retry_seconds: f64,
    /// The rounds in a row in which the queue did not grow: their length, and their number.
    steady_seconds: f64,
    steady_rounds: u32,
    /// Checks that the proof has passed, and rounds since the last.
    checks: u32,
    rounds_since_check: u32,
    /// How often the limit is doubled in the present round; 0 if it is no check.
    doublings: u32,
}

impl Expiry {
    /// The factor on the limit, if the round that starts is to be a check. `interval` is the number of
    /// the probe interval on the wall clock, so that proxies which share a service check together.
    pub fn check(&mut self, p: &Parameters, interval: u64) -> Option<f64> {
        let period = (p.first_check * p.check_backoff.powf(self.checks.into()))
            .min(p.check_intervals) as u64;

        let period = if self.log_latency < p.check_from {
            p.check_intervals as u64
        } else {
            period
        };
        let is_rested = u64::from(self.rounds_since_check) >= period / 2;
        if self.doublings == 0 && is_rested && interval.is_multiple_of(period) {
            self.doublings = 1;
        }
        (self.doublings > 0).then(|| f64::from(self.doublings).exp2())
    }

    pub fn is_checking(&self) -> bool {
        self.doublings > 0
    }

    /// Takes a finished round, and says why the proof ends if it does.
    pub fn judge(&mut self, tick: &Tick, round: &Traffic, reading: &Reading) -> Option<Reason> {
        let p = tick.parameters;
        if self.doublings > 0 {
            return self.judge_check(p, round, reading);
        }
        let weight = if self.in_flight > 0.0 {
            ROUND_WEIGHT
        } else {
            1.0
        };
        self.in_flight += weight * (reading.in_flight - self.in_flight);
        self.throughput += weight * (round.per_second(round.answered) - self.throughput);
        self.log_latency += weight * (reading.log_latency - self.log_latency);
        self.rounds_since_check = self.rounds_since_check.saturating_add(1);
        // No check vouches for a service that does much less since, as when it got slower by itself.
        if self.throughput < p.checked_share * self.checked_throughput {
            self.checks = 0;
        }
        let has_lost = round.lossy_steps > 0.0 || round.lost > 0.0;
        let is_steady = round.met_demand() || (!has_lost && round.growth() <= p.steady_deviations);
        self.steady_rounds = u32::from(is_steady) * self.steady_rounds.saturating_add(1);
        self.steady_seconds = f64::from(is_steady) * (self.steady_seconds + round.seconds);
        // A few short rounds are steady by chance. A queue that is not growing turns over meanwhile.
        let has_turned_over = self.steady_seconds >= as_seconds(tick.longest_wait);
        self.retry_seconds = if round.lossy_steps > 0.0 {
            p.retry_seconds
        } else {
            self.retry_seconds - round.seconds
        };
        (f64::from(self.steady_rounds) >= p.met_rounds
            && has_turned_over
            && self.retry_seconds <= 0.0)
            .then_some(Reason::DemandMet)
    }

    fn judge_check(
        &mut self,
        p: &Parameters,
        round: &Traffic,
        reading: &Reading,
    ) -> Option<Reason> {
        let (rise, throughput) = (
            reading.in_flight / self.in_flight,
            round.per_second(round.answered),
        );
        let slowdown = reading.log_latency - self.log_latency;
        let is_flat = |rise: f64| slowdown < p.check_elasticity * rise.ln();
        let has_room =
            is_flat(rise) && rise.ln() > p.least_contrast && throughput > self.throughput;
        self.room = self.room.max(f64::from(has_room) * rise);
        // A proxy with a small share of a service finds room for a while at the others' cost.
        // The round that meets the demand can have fewer in flight than the one that cleared the queue.
        let needed = match round.met_demand() {
            true => p.meeting_rise,
            false => p.revoking_rise,
        };
        if self.room > needed && is_flat(self.room) {
            return Some(Reason::AnswersFollow {
                more: Measurement::new(reading.in_flight, throughput),
                fewer: Measurement::new(self.in_flight, self.throughput),
            });
        }
        if has_room && !round.met_demand() {
            self.doublings = self.doublings.saturating_add(1);
        } else {
            // Chance often hides the room from a small limit, so only a clear pass makes checks rarer.
            if slowdown > p.full_elasticity * rise.ln() {
                self.checks = self.checks.saturating_add(1);
                self.checked_throughput = self.throughput;
            }
            (self.doublings, self.rounds_since_check, self.room) = (0, 0, 0.0);
        }
        None
    }
}
