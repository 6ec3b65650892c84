//! One endpoint or caller whose dear requests fill the service gets a limit of its own.
//!
//! A limit on the whole pool serves such an overload badly: a cut starves the light requests too,
//! and each rise lets in dear ones that cannot be taken back. So the others go free, and their latency
//! sets the limit of the dear flow. The proof is still an experiment: they got slower with more of it
//! in flight, and quicker with fewer.

mod suspect;

use bytemuck::{Pod, Zeroable};

use suspect::Suspect;

use super::sample::{Cohort, Distribution, EndpointSet, Observation, Samples};
use crate::control::{Ending, Label, Measurement, Parameters, Reason, Report, Tick};
use crate::time::{Micros, as_seconds};

/// The weight of an answer in the dear flow's latency.
const LATENCY_WEIGHT: f64 = 0.2;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Bulkhead {
    suspect: Suspect,
    limit: f64,
    /// Before the proof: the most of it in flight and the others' highest latency. Afterwards: the
    /// same when the others last became slow.
    worst: Measurement,
    /// The others' latency in the last round, if that was known.
    last: f64,
    /// Before the proof, in seconds: the longest that no request ended, and how long the others were slow.
    silence: f64,
    slow_for: f64,
    /// When it was last seen to be dear, the others were last bearably quick, and it last had to wait.
    suspected_at: Micros,
    bearable_at: Micros,
    bound_at: Micros,
    /// Rounds in a row in which the others were slow, and those in which it did not explain that.
    slow_rounds: u32,
    unexplained_rounds: u32,
}

pub enum Finding {
    Pending,
    Proven(Reason),
    DemandMet,
    /// The others are slow for another reason.
    NotTheCause,
}

/// The requests of a cohort that are not the dear flow's.
struct Others {
    count: f64,
    /// The latency of their quick ones: over their calm median, and in seconds.
    slowdown: f64,
    latency: f64,
    /// Whether those are more than lower bounds.
    is_known: bool,
    /// Of the cohort's requests.
    share: f64,
}

impl Bulkhead {
    /// Call in each step under strain. Starts the experiment once a flow has been seen to be dear, and
    /// the others are slow beside it. `previous` is a test's step before.
    pub fn try_start(&mut self, samples: &Samples, previous: Option<&Cohort>, tick: &Tick) -> bool {
        let p = tick.parameters;
        let mut cohorts = [&samples.cohort].into_iter().chain(previous);
        let found = cohorts.find_map(|cohort| Suspect::find(samples, cohort, tick));
        if let Some(suspect) = found {
            (self.suspect, self.suspected_at) = (suspect, tick.now);
        }
        let age = as_seconds(tick.now.saturating_sub(self.suspected_at));
        if self.suspect.is_none() || age > p.step_latencies * self.suspect.latency {
            return false;
        }
        let others = self.others(samples, tick);
        let is_surging = others.share * samples.baseline.surge() > p.test_rise;
        // An endpoint that stays quick shows that nothing which they share is full.
        let is_dear = self.suspect.matcher(samples);
        let is_quick = |it: &Observation| {
            let calm = samples
                .endpoints
                .among(EndpointSet::only(it.endpoint))
                .map(|(_, it)| it.calm_median());
            it.is_answer && it.seconds < calm.sum()
        };
        let latest = samples
            .cohort
            .observations(tick.now)
            .filter(|it| !is_dear(it))
            .collect::<Vec<_>>();
        let mut latest = latest.iter().rev().take(p.bulkhead_requests as usize);
        // A test's own limit may leave few of them, which is enough if they are very slow.
        let is_very_slow = others.slowdown > p.bulkhead_slow.powi(2);
        let has_enough = others.count * (1.0 + f64::from(is_very_slow)) >= p.bulkhead_requests;
        let is_crowded = has_enough && others.slowdown > p.bulkhead_calm && !latest.any(is_quick);
        *self = Self {
            limit: (self.suspect.in_flight.min(tick.in_flight.into()) / p.test_rise).max(1.0),
            worst: Measurement::new(self.suspect.in_flight, others.latency),
            last: 0.0,
            silence: samples.cohort.traffic.longest_silence,
            slow_for: others.latency,
            bearable_at: tick.now,
            bound_at: tick.now,
            slow_rounds: 1,
            unexplained_rounds: 0,
            ..*self
        };
        is_crowded && !is_surging
    }

    pub fn limit(&self) -> f64 {
        self.limit
    }

    /// The dear flow, in which 0 stands for any.
    pub fn flow(&self) -> Label {
        self.suspect.label()
    }

    pub fn absorb(&mut self, report: &Report) {
        for sample in &report.samples {
            if sample.ending == Ending::Served && self.flow().covers(sample.start.label) {
                self.suspect.latency +=
                    LATENCY_WEIGHT * (as_seconds(sample.held) - self.suspect.latency);
            }
        }
    }

    pub fn step(&mut self, samples: &mut Samples, is_proven: bool, tick: &Tick) -> Finding {
        let (p, since) = (tick.parameters, |at| {
            as_seconds(tick.now.saturating_sub(at))
        });
        if tick.is_binding {
            self.bound_at = tick.now;
        }
        if since(self.bearable_at)
            > p.bulkhead_seconds
                .max(p.step_latencies * self.suspect.latency)
        {
            return Finding::NotTheCause;
        }
        let Some(others) = self.finished_round(samples, tick) else {
            return Finding::Pending;
        };
        let rate = others.share * samples.cohort.start_rate();
        let is_surging = rate > p.test_rise * samples.baseline.calm_rate();
        let traffic = samples.cohort.traffic;
        self.silence = self.silence.max(traffic.longest_silence);
        self.slow_for += f64::from(others.slowdown > p.bulkhead_slow) * traffic.seconds;
        samples.cohort.restart(tick, 0);

        let in_flight = f64::from(tick.in_flight);
        let (is_slow, is_calm) = (
            others.slowdown > p.bulkhead_slow,
            others.slowdown < p.bulkhead_calm,
        );
        let last = std::mem::replace(&mut self.last, f64::from(others.is_known) * others.latency);
        let is_level = (self.last / last).ln().abs() < p.slow_margin;
        // One dear request may block a small service, for a good part of the time that it takes.
        let blocked = others.latency / self.suspect.latency;
        let is_behind_one =
            in_flight <= 1.0 && others.is_known && (p.least_blocked..1.0).contains(&blocked);
        let has_fewer = in_flight * p.bulkhead_step.powi(2) < self.worst.in_flight.into();
        let was_pause = self.silence > self.slow_for / 2.0;
        // Only the calm's own latency rules out that the others are slow by themselves.
        let is_back = others.slowdown < p.slow_margin.exp() || is_behind_one;
        let has_halved = others.latency * p.contrast_factor < self.worst.value.into();
        let has_helped = has_fewer && has_halved && !was_pause;
        let has_passed_worst =
            in_flight > p.bulkhead_step.powi(2) * f64::from(self.worst.in_flight) + 1.0;
        if is_calm
            && if is_proven {
                has_passed_worst && is_back
            } else {
                !has_fewer || was_pause
            }
        {
            return Finding::NotTheCause;
        }
        let is_unexplained = (is_slow && (is_surging || (in_flight <= 1.0 && !is_behind_one)))
            || (is_level && !is_proven && !is_back);
        self.unexplained_rounds =
            u32::from(is_unexplained) * self.unexplained_rounds.saturating_add(1);
        if f64::from(self.unexplained_rounds) >= p.unexplained_rounds {
            return Finding::NotTheCause;
        }

        if !is_proven {
            self.worst.value = self.worst.value.max(others.latency as f32);
        } else if is_slow && self.slow_rounds == 0 {
            self.worst = Measurement::new(in_flight, others.latency);
        }
        self.slow_rounds = u32::from(is_slow) * self.slow_rounds.saturating_add(1);
        if is_slow || !(is_proven || is_back) {
            self.limit = (self.limit.min(in_flight) / p.bulkhead_step).max(1.0);
        } else if tick.is_binding && in_flight <= self.limit.round() {
            self.rise(p, others.slowdown);
        }
        if !is_back || !(is_proven || has_helped) {
            return Finding::Pending;
        }
        self.bearable_at = tick.now;
        if since(self.bound_at) > p.retry_seconds {
            return Finding::DemandMet;
        }
        Finding::Proven(Reason::OthersFollow {
            more: self.worst,
            fewer: Measurement::new(in_flight, others.latency),
        })
    }

    /// The less of a queue the others find, the larger the step. Far under the number that was too
    /// many, or far past it, the limit doubles.
    fn rise(&mut self, p: &Parameters, slowdown: f64) {
        let steps = (p.bulkhead_calm / slowdown)
            .log2()
            .clamp(p.least_rise_share, 2.0);
        let careful = (self.limit * p.bulkhead_step.powf(steps)).max(self.limit + steps / 2.0);
        let worst = f64::from(self.worst.in_flight);
        self.limit = match self.limit > p.test_rise * worst {
            true => self.limit * p.test_rise,
            false => careful.max((self.limit * p.test_rise).min(worst / p.test_rise)),
        };
    }

    fn finished_round(&self, samples: &Samples, tick: &Tick) -> Option<Others> {
        let p = tick.parameters;
        let length = (p.bulkhead_latencies * samples.baseline.calm_latency()).max(p.least_wait);
        let others =
            (samples.cohort.traffic.seconds >= length).then(|| self.others(samples, tick))?;
        let is_telling = others.is_known || others.slowdown > p.bulkhead_slow;
        (is_telling && others.count >= p.bulkhead_requests).then_some(others)
    }

    fn others(&self, samples: &Samples, tick: &Tick) -> Others {
        let (p, cohort, is_dear) = (
            tick.parameters,
            &samples.cohort,
            self.suspect.matcher(samples),
        );
        let all = cohort.observations(tick.now);
        let others = all.clone().filter(|it| !is_dear(it));
        let known = samples.endpoints.those(|_, it| it.is_known(p));
        let slowdowns = samples.endpoints.slowdowns(known, others.clone());
        let count = others
            .clone()
            .filter(|it| known.contains(it.endpoint))
            .count() as f64;
        let latency = Distribution::of(others).quantile(p.quick_share);
        Others {
            count,
            slowdown: slowdowns.quantile(p.quick_share),
            latency,
            is_known: slowdowns.known() >= p.quick_share,
            share: count / (all.count() as f64).max(1.0),
        }
    }
}
