//! The experiment: like requests must get slower with more in flight, and quicker again with fewer.
//!
//! The limit rises while nothing is slower, is cut when something is, and rises further if the cut
//! did not help. The excess waits meanwhile, and goes on to the service when its time is up.

use bytemuck::{Pod, Zeroable};

use super::super::sample::{Cohort, ENDPOINTS, Endpoint, EndpointSet, Reading, Samples};
use super::Scope;
use super::deadlock::{Overflow, is_stuck};
use super::findings::{
    are_slower_than_calm, evidence, have_contrast, is_overdue, measure, suspects,
};
use crate::control::{Measurement, Parameters, Report, Tick};
use crate::time::{Micros, SECOND};

/// With one slot a service idles between requests, which says little about it.
const FEWEST_SLOTS: f64 = 2.0;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Test {
    limit: f64,
    /// The evidence that the service is full: of the finished steps, and of the cut in progress.
    evidence: f64,
    found: f64,
    /// When the cut in progress ends, whatever it has found.
    cut_ends_at: Micros,
    /// By endpoint: the highest recent latency since the test began, in seconds.
    peaks: [f32; ENDPOINTS],
    overflow: Overflow,
    /// `u32::MAX` once no cut is safe.
    cuts: u32,
    /// 1 while the present step is a cut.
    is_cut: u32,
    /// The requests of the step before.
    previous: Cohort,
}

pub enum Outcome {
    Pending,
    /// Demand is met, and latency does not follow the number in flight.
    Healthy,
    Full {
        more: Measurement,
        fewer: Measurement,
        /// Of the cohort with more in flight.
        reading: Reading,
    },
}

impl Test {
    /// The cohort in progress becomes the first step.
    pub fn start(&mut self, limit: f64) {
        *self = Self {
            limit,
            ..Self::zeroed()
        };
    }

    pub fn limit(&self) -> f64 {
        self.limit
    }

    pub fn previous(&self) -> &Cohort {
        &self.previous
    }

    pub fn is_cut(&self) -> bool {
        self.is_cut != 0
    }

    pub fn has_cut(&self) -> bool {
        self.cuts > 0
    }

    pub fn absorb(&mut self, report: &Report) {
        for sample in &report.samples {
            self.previous.end(sample);
        }
    }

    /// For how long a request may be held. It follows the endpoint's quick requests, since its
    /// clients must allow several times their latency, and a step takes about that long.
    pub fn wait(&self, p: &Parameters, index: usize, endpoint: &Endpoint) -> Micros {
        let recent = endpoint.recent_latency();
        // The calm's skew is gone once a cache has gone cold, and every request is a miss.
        let recent_skew = (p.skew_factor * endpoint.recent_mean() / recent).max(1.0);
        let skew = endpoint.bounded_skew().min(recent_skew);
        let evidence = (self.evidence + self.found).max(0.0);
        // A cut that helps must not shorten the wait that it needs.
        let peak = self
            .peaks
            .get(index)
            .filter(|_| evidence > 0.0 || self.has_cut());
        let latency = recent.max(peak.map_or(0.0, |&it| it.into()));
        let latencies = p.wait_latencies * skew * (1.0 + evidence.min(p.most_wait_evidence));
        ((latencies * latency).max(p.least_wait) * SECOND as f64) as Micros
    }

    /// Requests have waited for `silence` seconds in which none has ended.
    pub fn step(
        &mut self,
        samples: &mut Samples,
        scope: &mut Scope,
        silence: f64,
        tick: &Tick,
    ) -> Outcome {
        for (peak, (_, endpoint)) in self.peaks.iter_mut().zip(samples.endpoints.iter()) {
            *peak = peak.max(endpoint.recent_latency() as f32);
        }
        if is_stuck(samples, &self.previous, silence, tick) || self.finds_deadlock(samples, tick) {
            let limit = tick.parameters.test_rise * f64::from(tick.demand());
            self.next(limit, samples, tick);
            return Outcome::Pending;
        }
        if self.is_cut() {
            self.judge_cut(samples, scope, tick)
        } else {
            self.judge_rise(samples, scope, tick)
        }
    }

    /// The seconds for which a cut has not taken effect, since what is in flight does not end.
    pub fn starved_for(&self, samples: &Samples, tick: &Tick) -> f64 {
        let excess = (f64::from(tick.in_flight) / self.limit).ln();
        f64::from(self.is_cut() && excess > tick.parameters.least_contrast)
            * samples.cohort.traffic.seconds
    }

    fn finds_deadlock(&mut self, samples: &mut Samples, tick: &Tick) -> bool {
        let (p, mut overflow) = (tick.parameters, self.overflow);
        let mut used = samples.endpoints.among(samples.endpoints.in_use());
        // The oldest has just gone, so the longest wait is a little under its hold.
        let is_up = |(index, it)| tick.longest_wait >= self.wait(p, index, it) / 5 * 4;
        overflow.step(self.limit, move || used.any(is_up), tick);
        self.overflow = overflow;
        let slots = match self.is_cut() {
            true => self.previous.in_flight(),
            false => self.limit,
        };
        let is_deadlocked = overflow.shows_deadlock(samples, slots, tick);
        if is_deadlocked {
            // Another cut would hold the inner calls again. Only a surge is worth that risk.
            if !(samples.baseline.is_firm(p) && samples.baseline.is_surging(p)) {
                self.cuts = u32::MAX;
            }
            samples.baseline.widen_headroom(p);
        }
        is_deadlocked
    }

    fn judge_rise(&mut self, samples: &mut Samples, scope: &mut Scope, tick: &Tick) -> Outcome {
        let (p, cohort) = (tick.parameters, &samples.cohort);
        let suspects = suspects(samples, scope.exempt, tick).without(scope.set_aside);
        (scope.affected, scope.exempt) = (suspects, scope.exempt.without(suspects));
        let judged = match suspects.is_empty() {
            true => EndpointSet::ALL,
            false => suspects,
        };
        let latencies = cohort.latencies(judged, tick.now);
        let is_measured =
            latencies.answers() >= p.least_answers && latencies.known() >= p.quick_share;
        // In a surge the answers may be long in coming, and a first cut does not wait for them.
        let is_urgent = samples.baseline.is_surging(p) && !self.has_cut();
        // Nor does one that the rise has already shown to be needed, however many came before.
        let found = evidence(cohort, &self.previous, suspects, tick);
        let is_slower = (is_measured || is_urgent || found >= p.step_evidence)
            && are_slower_than_calm(samples, suspects, tick);
        let found = f64::from(is_slower) * found;
        let may_cut = self.may_cut(p) || (found >= p.step_evidence && self.cuts < u32::MAX);
        let is_comparable = have_contrast(cohort, &self.previous, tick)
            && self.previous.latencies(judged, tick.now).answers() >= p.least_answers;
        let has_nothing_to_add = is_measured && is_slower && !is_comparable && tick.is_binding;
        let time = if has_nothing_to_add { p.idle_step } else { 1.0 };
        let is_overdue = is_overdue(samples, judged, time, tick);

        // A service that keeps up needs no cut, however slow it is.
        let growth = cohort.traffic.growth();
        let needs_cut = match !self.has_cut() || found >= p.step_evidence {
            true => growth > 0.0,
            false => is_overdue && found > -p.step_evidence && growth > p.clear_growth,
        };
        if may_cut && is_slower && needs_cut {
            if cohort.traffic.seconds >= p.least_step {
                self.evidence += found.max(0.0).min(p.rise_evidence);
                self.cut(samples, scope, tick);
            }
            return Outcome::Pending;
        }
        let has_room = is_measured && (!may_cut || !is_slower || found <= -p.step_evidence);
        if tick.is_binding && (has_room || is_overdue) {
            self.evidence = (self.evidence + found.min(0.0)).max(0.0);
            let reached = self.limit.min(tick.in_flight.into());
            let limit = p.test_rise * reached.max(cohort.in_flight());
            self.next(limit.max(samples.baseline.headroom(p)), samples, tick);
        } else if is_overdue && (suspects.is_empty() || !may_cut || growth < p.clear_growth) {
            return Outcome::Healthy;
        }
        Outcome::Pending
    }

    fn judge_cut(&mut self, samples: &mut Samples, scope: &mut Scope, tick: &Tick) -> Outcome {
        let p = tick.parameters;
        scope.widen(p, &samples.endpoints);
        let found = evidence(&self.previous, &samples.cohort, scope.affected, tick);
        self.found = found;
        let traffic = samples.cohort.traffic;
        let has_helped = self.evidence + found >= p.proof_evidence;
        if has_helped && let Some(proof) = self.prove(samples, scope, tick) {
            return proof;
        }
        // Demand that not even a cut makes grow is no overload, but closed-loop clients or a batch.
        if found <= 0.0
            && traffic.ended >= p.steady_endings
            && traffic.growth() < p.steady_deviations
        {
            self.next(p.steady_rise * self.previous.in_flight(), samples, tick);
            return Outcome::Pending;
        }
        let is_promising = found > 0.0 && have_contrast(&self.previous, &samples.cohort, tick);
        let time = if is_promising { p.promising_step } else { 1.0 };
        let is_measured =
            samples.cohort.latencies(scope.affected, tick.now).answers() >= p.least_answers;
        // The first after a cut can be slow for the dear requests that it has left in the service.
        let is_settled = has_helped || (found <= -p.step_evidence && is_measured);
        if !is_settled
            && tick.now < self.cut_ends_at
            && !is_overdue(samples, scope.affected, time, tick)
        {
            return Outcome::Pending;
        }
        let has_room =
            is_settled || (found <= 0.0 && !samples.baseline.is_surging(p) && is_measured);
        let is_undecided = !has_room && self.may_cut(p);
        self.evidence =
            f64::from(is_undecided) * (p.evidence_kept * self.evidence + found).max(0.0);
        // A cut that helped beside a silence is tried again, as dear requests are silent too.
        let rise = if has_room && !has_helped {
            p.test_rise
        } else {
            p.retest_rise
        };
        self.next(rise * self.previous.in_flight(), samples, tick);
        Outcome::Pending
    }

    /// The cut has helped. That proves nothing if a pause of the service made the step before slow.
    fn prove(&self, samples: &mut Samples, scope: &mut Scope, tick: &Tick) -> Option<Outcome> {
        let (p, more, fewer) = (tick.parameters, &self.previous, &samples.cohort);
        let silence = f64::max(more.traffic.longest_silence, fewer.traffic.longest_silence);
        let blocked = samples.blocked_for(p, scope.affected);
        let latency = f64::from(measure(more, scope.affected, tick).value);
        if silence > blocked.max(p.pause_share * latency) {
            return None;
        }
        let slowdowns = more.slowdowns(&samples.endpoints, scope.affected, tick.now);
        let reading = Reading::of(&slowdowns, more.in_flight())?;
        scope.narrow(p, &samples.endpoints, more, tick.now);

        // One that the cut did not help is slow for a reason of its own.
        let least = match scope.exempt.is_empty() {
            true => p.shared_evidence,
            false => p.local_evidence,
        };
        let unmoved = samples.endpoints.those(|index, _| {
            scope.affected.contains(index)
                && evidence(more, fewer, EndpointSet::only(index), tick) < least
        });
        if unmoved != scope.affected {
            scope.affected = scope.affected.without(unmoved);
            let unmoved = samples.endpoints.among_mut(unmoved);
            unmoved.for_each(Endpoint::forget_calm);
        }
        Some(Outcome::Full {
            more: measure(more, scope.affected, tick),
            fewer: measure(fewer, scope.affected, tick),
            reading,
        })
    }

    fn may_cut(&self, p: &Parameters) -> bool {
        f64::from(self.cuts) < p.most_cuts
    }

    fn cut(&mut self, samples: &mut Samples, scope: &mut Scope, tick: &Tick) {
        let p = tick.parameters;
        scope.narrow(p, &samples.endpoints, &samples.cohort, tick.now);
        let affected = samples.endpoints.among(scope.affected);
        let wait = affected.map(|(index, it)| self.wait(p, index, it)).max();
        let length = (p.cut_waits * wait.unwrap_or(0) as f64) as Micros;
        let limit = p.test_cut * samples.cohort.in_flight();
        self.next(limit.max(FEWEST_SLOTS), samples, tick);
        self.cut_ends_at = tick.now.saturating_add(length);
        (self.is_cut, self.cuts) = (1, self.cuts.saturating_add(1));
    }

    fn next(&mut self, limit: f64, samples: &mut Samples, tick: &Tick) {
        (self.limit, self.is_cut, self.found) = (limit, 0, 0.0);
        self.overflow.restart();
        self.previous = samples.cohort;
        samples.cohort.restart(tick, 0);
    }
}
