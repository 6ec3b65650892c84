//! Where is the knee? This part runs only once the service is proven full.
//!
//! Each round measures one limit and informs the [`Posterior`], which gives the next: in quick,
//! large steps at first, and then in small ones between [`Probe`]s. A [`Guard`] bounds both.

mod guard;
mod pooled;
mod posterior;
mod probe;

use bytemuck::{Pod, Zeroable};

use super::sample::{Cohort, Endpoint, EndpointSet, Reading, Samples, Traffic};
use crate::control::{Parameters, Report, Tick};
use guard::Guard;
use pooled::Pooled;
use posterior::{Changes, Evidence, Posterior, Prior};
use probe::Probe;

/// Fewer lost requests than this never end a probe early.
const FEW_LOSSES: f64 = 4.0;
/// In requests.
const LATER_CALLS_MEMORY: f64 = 100.0;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Sizing {
    /// The best limit so far. A probe varies it.
    limit: f64,
    /// Rounds since the large steps began, and probe intervals since they ended.
    seek_rounds: u32,
    intervals: u32,
    /// The share of requests that are later calls of a task.
    later_calls: f64,
    guard: Guard,
    pooled: Pooled,
    probe: Probe,
    posterior: Posterior,
}

impl Sizing {
    /// `reading` is of the service as it is now, and `limit` is that of the round in progress.
    pub fn start(
        &mut self,
        p: &Parameters,
        samples: &Samples,
        endpoints: EndpointSet,
        reading: Reading,
        limit: f64,
    ) {
        let baseline = &samples.baseline;
        let calm = baseline.reading(&samples.endpoints, endpoints);
        let calm = calm.unwrap_or(reading);
        let mean = |of: fn(&Endpoint) -> f64| {
            let members = samples.endpoints.among(endpoints);
            members.map(|(_, it)| of(it)).sum::<f64>() / endpoints.iter().count().max(1) as f64
        };
        let unit_latency = mean(|it| it.skew() * it.calm_median());
        *self = Self {
            limit,
            guard: Guard::new(p, baseline, &calm, &reading),
            pooled: Pooled {
                // After a hang the recent mean is of requests that sat through it.
                latency: baseline
                    .recent_latency()
                    .min(unit_latency * reading.log_latency.exp()),
                unit_latency,
                deviation: calm.deviation.max(reading.deviation),
                demand: 0.0,
                answers: reading.answers,
            },
            ..Self::zeroed()
        };
        let least_error = match baseline.is_firm(p) {
            true => p.baseline_error,
            false => p.cold_baseline_error,
        };
        let prior = Prior {
            in_flight: calm.in_flight,
            log_latency: calm.log_latency,
            error: (calm.deviation / calm.answers.sqrt()).hypot(least_error),
            mean_latency: mean(Endpoint::skew),
            is_firm: baseline.is_firm(p),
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
        let error = self.pooled.error(p, &reading).hypot(p.onset_error);
        self.posterior
            .learn(p, Evidence::of(&reading, error), changes);
    }

    pub fn absorb(&mut self, report: &Report) {
        for start in &report.starts {
            let is_later = f64::from(start.label.is_later_call);
            self.later_calls += (is_later - self.later_calls) / LATER_CALLS_MEMORY;
        }
    }

    /// The limit is under the knee already, as after a drain.
    pub fn skip_descent(&mut self) {
        self.guard.end_descent();
    }

    /// The limit in whole slots.
    pub fn slots(&mut self, tick: &Tick) -> f64 {
        match self.is_probing() {
            true => self.probe.slots(self.pooled.latency, tick),
            false => self.limit.round(),
        }
    }

    /// If the round is over, learns from it, moves the limit and gives what the round saw. The
    /// caller then starts the next with [`Self::next_round`].
    pub fn step(
        &mut self,
        samples: &Samples,
        endpoints: EndpointSet,
        tick: &Tick,
    ) -> Option<(Traffic, Reading)> {
        let reading = self.finished_round(samples, endpoints, tick)?;
        let (p, traffic, before) = (tick.parameters, &samples.cohort.traffic, self.limit);
        self.learn(p, &reading, traffic);
        if self.is_probing() {
            self.adjust(p, traffic);
        } else if self.guard.is_descending() {
            self.limit = (self.limit / 2.0).max(1.0);
        } else {
            self.seek(p, &reading);
        }
        if samples.baseline.is_surging(p) {
            self.limit = self.limit.max(self.guard.least_in_surge(p));
        }
        if self.guard.has_room(p, before, &reading, traffic) {
            (self.limit, self.intervals) = (self.limit.max(before * p.calm_rise), 0);
        }
        self.limit = self.limit.max(self.guard.least_after(p, &reading, traffic));
        if let Some(most) = self.guard.most_after_losses(p, &reading, traffic) {
            self.limit = self.limit.min(most);
        }
        Some((*traffic, reading))
    }

    /// `check` gives the factor on the limit if the probe interval with a number is to check the proof.
    pub fn next_round(
        &mut self,
        cohort: &mut Cohort,
        tick: &Tick,
        check: impl FnOnce(u64) -> Option<f64>,
    ) {
        let (latency, mut lead) = (self.pooled.latency, 0);
        self.probe = match self.is_probing() {
            true => {
                lead = Probe::lead(tick.parameters, latency);
                (self.probe).next(self.limit, latency, self.intervals, tick, check)
            }
            false => Probe::zeroed(),
        };
        cohort.restart(tick, lead);
    }

    /// The next round is a probe interval, whatever the last one found.
    pub fn keep_probing(&mut self) {
        self.intervals = self.intervals.max(1);
    }

    fn is_probing(&self) -> bool {
        self.intervals > 0
    }

    fn finished_round(
        &self,
        samples: &Samples,
        endpoints: EndpointSet,
        tick: &Tick,
    ) -> Option<Reading> {
        let (p, cohort) = (tick.parameters, &samples.cohort);
        let traffic = &cohort.traffic;
        let (is_due, least_answers) = if self.is_probing() {
            let is_losing = traffic.lost > (p.alarming_losses * traffic.ended).max(FEW_LOSSES);
            (self.probe.is_over(tick.now) || is_losing, p.least_answers)
        } else {
            let answers = self.pooled.seek_answers(p, self.limit);
            let has_turned_over = cohort.age(tick.now) >= self.pooled.latency;
            (has_turned_over && traffic.answered >= answers, answers)
        };
        let latencies =
            is_due.then(|| cohort.slowdowns(&samples.endpoints, endpoints, tick.now))?;
        let is_ready = latencies.answers() >= least_answers && Reading::is_ready(&latencies);
        Reading::of(&latencies, cohort.in_flight()).filter(|_| is_ready)
    }

    fn learn(&mut self, p: &Parameters, reading: &Reading, traffic: &Traffic) {
        let error = self.pooled.error(p, reading);
        let step = self.guard.learn(p, reading, error, traffic);
        if self.limit <= 1.0 {
            self.guard.end_descent();
        }
        self.pooled.learn(reading, traffic, self.is_probing());
        let evidence = Evidence {
            step,
            lone_step: match self.is_probing() {
                true => self.probe.lone_step(p),
                false => p.lone_share * step,
            },
            ..Evidence::of(reading, self.pooled.error(p, reading))
        };
        self.posterior.learn(p, evidence, Changes::usual(p));
    }

    fn seek(&mut self, p: &Parameters, reading: &Reading) {
        // A limit that nothing came near has not been tried.
        let from = self.limit.min(p.test_rise * reading.in_flight);
        let step = self.posterior.best_step(p, from, p.seek_step);
        let step = step.min(step * self.guard.rise_share(p));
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
        let served = (self.limit / (self.pooled.demand * self.pooled.latency)).min(1.0);
        let excess = |share: f64| (served / share).ln().max(-1.0);
        // A task fails at the proxy with the least share, and so wastes what the others gave it.
        let for_tasks = (p.task_pull * excess(p.task_share)).max(-p.most_task_rise);
        let tasks = (self.later_calls / p.sure_tasks).min(1.0);
        let unfairness = p.fair_pull * excess(p.fair_share) + tasks * for_tasks;
        let shared = -p.shared_gain * posterior.overshoot(p, self.limit) - unfairness;
        let sharing = (posterior.chance_of_sharing() / p.sure_sharing).min(1.0);
        let step = sharing * shared + (1.0 - sharing) * alone;

        let rise_share = f64::from(!traffic.met_demand()) * self.guard.rise_share(p);
        let has_room = posterior.chance_of_room(self.limit * p.settled_step.exp()) > p.sure_room;
        let step = step.min(p.probe_rise * rise_share).max(-p.seek_step);
        self.limit = (self.limit * step.exp()).max(1.0);
        self.intervals = self.intervals.saturating_add(1);
        if has_room && rise_share > 0.5 {
            (self.seek_rounds, self.intervals) = (0, 0);
        }
    }
}
