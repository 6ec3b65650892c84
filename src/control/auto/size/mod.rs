//! Where is the knee? This part runs only once the service is proven full.
//!
//! Each round measures one limit and informs the [`Posterior`], which gives the next: in quick,
//! large steps at first, and then in small ones between [`Probe`]s.

mod posterior;
mod probe;

use bytemuck::{Pod, Zeroable};

use super::sample::{Cohort, EndpointSet, Reading, Samples, Traffic};
use crate::control::{Parameters, Tick};
use posterior::{Changes, Evidence, Posterior, Prior};
use probe::Probe;

/// The pooled figures are means over about this many answers.
const POOLED_ANSWERS: f64 = 100.0;
/// A round that takes large steps has at least so many answers.
const FEWEST_ANSWERS: f64 = 7.0;
/// Few answers tend to hide the tail, so this much variance is added, over their number.
const UNSEEN_VARIANCE: f64 = 1.6;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Sizing {
    /// The best limit so far. A probe varies it.
    limit: f64,
    /// The log of the number in flight in the last round.
    last_level: f64,
    /// Pooled over the last rounds: the deviation of log latencies, the mean latency in seconds,
    /// arrivals a second, and the answers behind them.
    deviation: f64,
    latency: f64,
    demand: f64,
    answers: f64,
    /// Rounds since the large steps began, and probe intervals since they ended.
    seek_rounds: u32,
    intervals: u32,
    probe: Probe,
    posterior: Posterior,
}

impl Sizing {
    /// `reading` is of the service as it is now, and `limit` is that of the round in progress.
    pub fn start(
        &mut self,
        samples: &Samples,
        endpoints: EndpointSet,
        reading: Reading,
        limit: f64,
        tick: &Tick,
    ) {
        let (p, baseline) = (tick.parameters, &samples.baseline);
        let calm = baseline.reading(endpoints).unwrap_or(reading);
        *self = Self {
            limit,
            deviation: calm.deviation.max(reading.deviation),
            latency: baseline.recent_latency(),
            answers: reading.answers,
            last_level: reading.in_flight.ln(),
            ..Self::zeroed()
        };
        let is_firm = baseline.is_firm(p);
        let least_error = if is_firm {
            p.baseline_error
        } else {
            p.cold_baseline_error
        };
        let prior = Prior {
            in_flight: calm.in_flight,
            log_latency: calm.log_latency,
            error: (calm.deviation / calm.answers.sqrt()).hypot(least_error),
            mean_latency: baseline.latency(),
            is_firm,
        };
        self.posterior.assume(p, &prior);
        let odds = match baseline.is_surging(p) {
            true => p.surge_odds,
            false => p.unexplained_odds,
        };
        let changes = Changes {
            slower: odds,
            resized: odds,
            ..Changes::usual(p)
        };
        let evidence = Evidence {
            error: self.error(p, &reading).hypot(p.onset_error),
            ..Evidence::of(&reading)
        };
        self.posterior.learn(p, evidence, changes);
    }

    /// The limit in whole slots.
    pub fn slots(&mut self, tick: &Tick) -> f64 {
        match self.is_probing() {
            true => self.probe.slots(self.latency, tick),
            false => self.limit.round(),
        }
    }

    /// If the round is over, learns from it, moves the limit and gives the round's traffic. The
    /// caller then starts the next with [`Self::next_round`].
    pub fn step(
        &mut self,
        cohort: &Cohort,
        endpoints: EndpointSet,
        tick: &Tick,
    ) -> Option<Traffic> {
        let p = tick.parameters;
        let is_due = match self.is_probing() {
            true => self.probe.is_over(tick.now),
            false => cohort.traffic.answered >= self.seek_answers(p),
        };
        if !is_due {
            return None;
        }
        let latencies = cohort.latencies(endpoints, tick.now);
        let least = if self.is_probing() {
            p.least_answers
        } else {
            self.seek_answers(p)
        };
        if latencies.answers() < least || !Reading::is_ready(&latencies) {
            return None;
        }
        let reading = Reading::of(&latencies, cohort.in_flight())?;
        self.learn(p, reading, &cohort.traffic);
        if self.is_probing() {
            self.adjust(p, &cohort.traffic);
        } else {
            self.seek(p, &reading);
        }
        Some(cohort.traffic)
    }

    /// `starts_check` says whether the probe interval with a number is to be a check of the proof.
    pub fn next_round(
        &mut self,
        cohort: &mut Cohort,
        tick: &Tick,
        starts_check: impl FnOnce(u64) -> bool,
    ) {
        let mut lead = 0;
        if self.is_probing() {
            self.probe =
                self.probe
                    .next(self.limit, self.latency, self.intervals, tick, starts_check);
            lead = self.probe.lead(tick.parameters, self.latency);
        } else {
            self.probe = Probe::zeroed();
        }
        cohort.restart(tick, lead);
    }

    fn is_probing(&self) -> bool {
        self.intervals > 0
    }

    fn seek_answers(&self, p: &Parameters) -> f64 {
        let precise = (self.deviation / p.seek_error).powi(2);
        precise
            .min(p.seek_turnovers * self.limit)
            .clamp(FEWEST_ANSWERS, POOLED_ANSWERS / 2.0)
    }

    /// The standard error of a round's log latency.
    fn error(&self, p: &Parameters, reading: &Reading) -> f64 {
        let variance = self.deviation.powi(2) + UNSEEN_VARIANCE / self.answers;
        (p.error_factor * (variance / reading.answers).sqrt()).hypot(p.least_error)
    }

    fn learn(&mut self, p: &Parameters, reading: Reading, traffic: &Traffic) {
        self.answers = self.answers.min(POOLED_ANSWERS) + reading.answers;
        let weight = reading.answers / self.answers;
        let ended = (traffic.answered + traffic.lost).max(1.0);
        self.deviation += weight * (reading.deviation - self.deviation);
        self.latency += weight * (traffic.slot_seconds / ended - self.latency);
        let demand = traffic.per_second(traffic.arrived);
        self.demand += if self.demand > 0.0 { weight } else { 1.0 } * (demand - self.demand);

        let level = reading.in_flight.ln();
        let step = level - std::mem::replace(&mut self.last_level, level);
        let lone_step = match self.is_probing() {
            true => self.probe.lone_step(p),
            false => p.lone_share * step,
        };
        let evidence = Evidence {
            log_latency: reading.log_latency + (p.loss_penalty * traffic.lost / ended).min(1.0),
            error: self.error(p, &reading),
            step,
            lone_step,
            ..Evidence::of(&reading)
        };
        self.posterior.learn(p, evidence, Changes::usual(p));
    }

    fn seek(&mut self, p: &Parameters, reading: &Reading) {
        // A limit that nothing came near has not been tried.
        let from = self.limit.min(p.test_rise * reading.in_flight);
        let step = self.posterior.best_step(p, from, p.seek_step);
        self.limit = (from * step.exp()).max(1.0);
        self.seek_rounds = self.seek_rounds.saturating_add(1);
        let has_room = self.posterior.chance_of_room(self.limit) > p.sure_room;
        let is_settled = step.abs() < p.settled_step && !has_room;
        self.intervals = (is_settled || f64::from(self.seek_rounds) >= p.seek_rounds).into();
    }

    fn adjust(&mut self, p: &Parameters, traffic: &Traffic) {
        let posterior = &self.posterior;
        let alone = p.lone_gain * posterior.best_step(p, self.limit, p.seek_step);
        // Proxies that share a service all see one latency, and each has its own noisy idea of what
        // it should be. A step in proportion to the difference lets their errors cancel.
        let served = (self.limit / (self.demand * self.latency)).min(1.0);
        let unfairness = p.fair_pull * (served / p.fair_share).ln().max(-1.0);
        let shared = -p.shared_gain * posterior.overshoot(p, self.limit) - unfairness;
        let sharing = (posterior.chance_of_sharing() / p.sure_sharing).min(1.0);
        let step = sharing * shared + (1.0 - sharing) * alone;
        let has_room = posterior.chance_of_room(self.limit * p.settled_step.exp()) > p.sure_room;
        let most = if traffic.met_demand() {
            0.0
        } else {
            p.probe_rise
        };
        self.limit = (self.limit * step.min(most).max(-p.seek_step).exp()).max(1.0);
        self.intervals = self.intervals.saturating_add(1);
        if has_room && !traffic.met_demand() {
            (self.seek_rounds, self.intervals) = (0, 0);
        }
    }
}
