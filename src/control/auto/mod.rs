//! The `auto` limit: a pool is open until an experiment proves its service full.
//!
//! | Part | Question |
//! |---|---|
//! | [`sample`] | What did like requests experience? |
//! | [`detect`] | Is the service full? |
//! | [`size`] | Where is its knee? |
//! | [`observer`] | What shows without experiments? |
//! | [`bulkhead`] | Or is it one dear endpoint or caller that fills it? |
//!
//! This file moves a pool between its [`State`]s, and `docs/capacity.md` has the diagram.

mod bulkhead;
mod detect;
mod observer;
mod sample;
mod size;
#[cfg(test)]
mod tests;

use bytemuck::{Pod, Zeroable};

pub use sample::ENDPOINTS;

use super::load::Capacity;
use super::reason::StoredReason;
use super::{
    Bounds, Ending, Guidance, IDLE_AFTER, Reason, Report, State, Tick, Treatment, Treatments,
    streams,
};
use crate::policy::Parameters;
use crate::time::{Micros, SECOND};
use bulkhead::{Bulkhead, Finding, Trigger};
use detect::{Drain, Expiry, Outcome, Rebound, Scope, Test};
use observer::Observer;
use sample::{Endpoint, EndpointSet, Reading, Samples};
use size::Sizing;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Auto {
    reason: StoredReason,
    scope: Scope,
    /// The endpoints that the last proof was for. Brownout outlasts the proof, and marks no others.
    last_limited: EndpointSet,
    /// A shared record has no gaps.
    padding: u32,
    /// Of the last step, before rounding.
    limit: f64,
    /// When a request that counts in the limit last ended, or nothing waited.
    heard_at: Micros,
    trigger: Trigger,
    bulkhead: Bulkhead,
    observer: Observer,
    drain: Drain,
    expiry: Expiry,
    rebound: Rebound,
    /// From here on, what the state does not use is left out of the shared record.
    samples: Samples,
    test: Test,
    sizing: Sizing,
}

impl Auto {
    pub fn absorb(&mut self, p: &Parameters, report: &Report, is_observing: bool) {
        if is_observing {
            self.observer.absorb(p, &self.samples, report);
        }
        let state = self.reason().state();
        // Findings are by place in the table, so a place that has one keeps its endpoint.
        let judged = match state {
            State::Open => EndpointSet::default(),
            _ => self
                .scope
                .affected
                .with(self.scope.exempt)
                .with(self.scope.set_aside),
        };
        self.samples.absorb(
            p,
            report,
            EndpointSet::ALL.without(judged),
            judged.without(self.scope.affected),
        );
        if self.has_bulkhead() {
            self.bulkhead.absorb(report);
        } else if state == State::Testing {
            self.test.absorb(report);
        } else if state == State::Full {
            self.sizing.absorb(report);
        }
        if report
            .samples
            .iter()
            .any(|it| !it.start.is_uncounted && it.ending != Ending::Ignored)
        {
            self.heard_at = self.heard_at.max(report.at);
        }
    }

    /// In place of [`Self::step`], for a limit that is not enforced.
    pub fn observe(&mut self, bounds: Bounds, tick: &Tick) -> u32 {
        self.reason = self.observer.step(&mut self.samples, tick).into();
        self.samples.step(tick, false, !self.observer.is_wary());
        self.samples.cohort.restart(tick, 0);
        let baseline = &self.samples.baseline;
        let knee = self
            .observer
            .capacity()
            .map(|it| it * baseline.calm_latency());
        bounds.confine(knee.unwrap_or(baseline.headroom(tick.parameters)).round()) as u32
    }

    pub fn capacity(&self) -> Capacity {
        match (self.observer.capacity(), self.reason().state().is_proven()) {
            (Some(throughput), _) => Capacity::Throughput(throughput),
            (None, true) => Capacity::Reached {
                beside: f64::from(self.has_bulkhead()) * self.samples.baseline.usual_in_flight(),
            },
            (None, false) => Capacity::NotReached,
        }
    }

    pub fn step(&mut self, bounds: Bounds, tick: &Tick) -> u32 {
        let p = tick.parameters;
        let is_explained = self.samples.baseline.explains(tick);
        if tick.elapsed >= IDLE_AFTER {
            self.open(Reason::Calm);
        }
        // A dear flow is silent for long by nature.
        if !tick.is_binding || self.has_bulkhead() {
            self.heard_at = tick.now;
        }
        let state = self.reason().state();
        self.samples.step(
            tick,
            state == State::Open,
            state == State::Open && is_explained,
        );
        let is_full = state == State::Full && !self.has_bulkhead();
        if self.rebound.step(tick, is_full) {
            self.accept(tick, true);
        } else if self.has_bulkhead() {
            self.continue_bulkhead(tick);
        } else if let Some(bulkhead) = self.try_bulkhead(tick) {
            self.bulkhead = bulkhead;
            (self.reason, self.scope) = (Reason::DearFlow.into(), Scope::zeroed());
            self.samples.cohort.restart(tick, 0);
        } else if let Some(drain) = Drain::after_collapse(
            &mut self.samples,
            &mut self.scope,
            (state, self.limit),
            tick,
        ) {
            self.drain = drain;
            self.reason = Reason::Collapsed.into();
        } else if state.is_proven() && self.scope.is_outdated(p, &self.samples.endpoints) {
            let set_aside = if state == State::Draining {
                self.scope.affected
            } else {
                self.scope.set_aside
            };
            // The exempt count from now on, and must not make the first step a cut.
            let all = tick.in_flight.saturating_add(tick.uncounted);
            let limit = self.samples.baseline.headroom(p).max(all.into());
            self.start_test(Reason::LimitReached, limit, tick);
            self.scope.set_aside = set_aside;
        } else {
            match state {
                State::Open => self.watch(bounds, tick),
                State::Testing if is_explained => self.open(Reason::Calm),
                State::Testing => self.continue_test(tick),
                State::Full => self.continue_sizing(tick),
                State::Draining => self.continue_drain(tick),
            }
        }
        if self.reason().state().is_proven() {
            self.last_limited = match self.has_bulkhead() {
                true => self.bulkhead.endpoints(&self.samples),
                false => self.scope.affected,
            };
        }
        self.limit = bounds.confine(match self.reason().state() {
            _ if self.has_bulkhead() => self.bulkhead.slots(tick),
            State::Open => self.headroom(p),
            State::Testing => self.test.limit(),
            State::Full => self.sizing.slots(tick),
            State::Draining => self.drain.limit(),
        });
        bounds.confine(self.limit.round() + self.silence_slots(tick)) as u32
    }

    /// The most in flight, requests that the limit is not meant for included.
    pub fn ceiling(&self, bounds: Bounds) -> u32 {
        let ceiling = self.has_bulkhead().then(|| self.bulkhead.ceiling());
        bounds.confine(ceiling.unwrap_or(f64::INFINITY)) as u32
    }

    pub fn reason(&self) -> Reason {
        self.reason.into()
    }

    pub fn guidance(&self, p: &Parameters) -> Guidance {
        let (state, baseline) = (self.reason().state(), &self.samples.baseline);
        let mut treatments = Treatments::default();
        if self.has_bulkhead() {
            let treatment = match state {
                State::Full => Treatment::Limited,
                _ => Treatment::Held((self.bulkhead.patience(p) * SECOND as f64) as Micros),
            };
            treatments.bulkhead = Some((self.bulkhead.flow(), treatment));
            return Guidance {
                treatments,
                is_strained: true,
                ..Guidance::default()
            };
        }
        for (index, endpoint) in self.samples.endpoints.iter() {
            let is_exempt = self.scope.exempt.with(self.scope.set_aside).contains(index);
            let treatment = match state {
                // Only requests that count in the limit count in the load.
                _ if self.observer.capacity().is_some() => Treatment::Limited,
                _ if is_exempt && state != State::Open => Treatment::Exempt,
                State::Full | State::Draining if self.scope.affected.contains(index) => {
                    Treatment::Limited
                }
                State::Full | State::Draining => Treatment::Unproven,
                State::Testing
                    if !self.scope.affected.is_empty() && !self.scope.affected.contains(index) =>
                {
                    Treatment::Exempt
                }
                // A stream's client may wait for hours for its end, but not for its headers.
                _ if streams::is_of_streams(endpoint.hash)
                    && !(state == State::Testing && self.scope.affected.contains(index)) =>
                {
                    Treatment::Held((p.least_wait * SECOND as f64) as Micros)
                }
                _ if !baseline.is_known(p) => {
                    Treatment::Held((p.cold_wait * SECOND as f64) as Micros)
                }
                _ => Treatment::Held(self.test.wait(p, index, endpoint)),
            };
            treatments.set(
                index,
                endpoint.hash,
                treatment,
                !self.last_limited.is_empty() && !self.last_limited.contains(index),
            );
        }
        let long_running = p.long_running_latencies * baseline.recent_latency();
        Guidance {
            treatments,
            is_strained: self.samples.is_strained(),
            excess: self.observer.excess(),
            long_running_after: (long_running * SECOND as f64) as Micros,
            ..Guidance::default()
        }
    }

    /// How many bytes at its end need not be kept.
    pub fn unused_bytes(&self) -> usize {
        match self.reason().state() {
            _ if self.has_bulkhead() => size_of::<Sizing>() + size_of::<Test>(),
            State::Full => 0,
            State::Testing => size_of::<Sizing>(),
            State::Open | State::Draining => {
                size_of::<Sizing>() + size_of::<Test>() + self.samples.cohort.unused_bytes()
            }
        }
    }

    fn open(&mut self, reason: Reason) {
        self.reason = reason.into();
    }

    /// The limit of an open pool.
    fn headroom(&self, p: &Parameters) -> f64 {
        self.samples.baseline.headroom(p).max(self.rebound.slots())
    }

    fn has_bulkhead(&self) -> bool {
        matches!(
            self.reason(),
            Reason::DearFlow | Reason::OthersFollow { .. }
        )
    }

    fn try_bulkhead(&mut self, tick: &Tick) -> Option<Bulkhead> {
        let (state, samples) = (self.reason().state(), &self.samples);
        let test = (state == State::Testing).then_some(&self.test);
        let limited = match state.is_proven() {
            true => self.scope.affected,
            false => EndpointSet::default(),
        };
        let suspect = samples
            .is_strained()
            .then(|| self.trigger.step(samples, test, limited, tick))??;
        Some(Bulkhead::new(suspect, samples, tick))
    }

    fn continue_bulkhead(&mut self, tick: &Tick) {
        let is_proven = self.reason().state().is_proven();
        match self.bulkhead.step(&mut self.samples, is_proven, tick) {
            Finding::Pending => {}
            Finding::Proven(reason) => self.reason = reason.into(),
            Finding::DemandMet if is_proven => self.open(Reason::DemandMet),
            // The flow is as healthy as the rest, so its number in flight is usual from now on.
            Finding::DemandMet => self.accept(tick, true),
            Finding::NotTheCause => {
                self.trigger
                    .rest(self.bulkhead.patience(tick.parameters) / 2.0, tick);
                let limit =
                    self.samples.baseline.headroom(tick.parameters) + f64::from(tick.in_flight);
                self.start_test(Reason::LimitReached, limit, tick);
            }
        }
    }

    fn watch(&mut self, bounds: Bounds, tick: &Tick) {
        let (p, baseline) = (tick.parameters, &self.samples.baseline);
        let headroom = bounds.confine(self.headroom(p));
        if tick.is_binding && baseline.is_known(p) && f64::from(tick.demand()) > headroom {
            self.start_test(Reason::LimitReached, headroom, tick);
        }
    }

    fn start_test(&mut self, reason: Reason, limit: f64, tick: &Tick) {
        if self.reason().state() != State::Open {
            self.samples.cohort.restart(tick, 0);
        }
        (self.reason, self.scope) = (reason.into(), Scope::zeroed());
        self.test.start(limit);
    }

    fn continue_test(&mut self, tick: &Tick) {
        let silence = tick.seconds_since(self.heard_at);
        match self
            .test
            .step(&mut self.samples, &mut self.scope, silence, tick)
        {
            Outcome::Pending if self.test.is_cut() => self.reason = Reason::Slower.into(),
            Outcome::Pending => {}
            Outcome::Healthy => self.accept(tick, self.test.has_cut()),
            Outcome::Full {
                more,
                fewer,
                reading,
            } => {
                self.start_sizing(Reason::LatencyFollows { more, fewer }, reading, tick);
            }
        }
    }

    fn accept(&mut self, tick: &Tick, has_cut: bool) {
        self.samples.accept(tick, has_cut);
        self.scope = Scope::zeroed();
        self.open(Reason::HasRoom);
    }

    fn continue_drain(&mut self, tick: &Tick) {
        if self.drain.is_mistaken(&self.samples, &self.scope, tick) {
            self.open(Reason::Calm);
        } else if let Some(reading) = self.drain.step(&mut self.samples, &self.scope, tick) {
            self.start_sizing(Reason::Recovering, reading, tick);
            self.sizing.skip_descent();
        }
    }

    fn start_sizing(&mut self, reason: Reason, reading: Reading, tick: &Tick) {
        (self.reason, self.expiry) = (reason.into(), Expiry::zeroed());
        let (p, affected) = (tick.parameters, self.scope.affected);
        self.sizing
            .start(p, &self.samples, affected, reading, self.limit);
    }

    fn continue_sizing(&mut self, tick: &Tick) {
        let (p, samples) = (tick.parameters, &mut self.samples);
        let Some((round, reading)) = self.sizing.step(samples, self.scope.affected, tick) else {
            return;
        };
        self.scope.widen(p, &samples.endpoints);
        self.scope
            .narrow(p, &samples.endpoints, &samples.cohort, tick.now);
        match self.expiry.judge(tick, &round, &reading) {
            Some(Reason::DemandMet) => {
                if tick.is_binding {
                    self.samples.accept(tick, false);
                }
                self.open(Reason::DemandMet);
            }
            Some(reason) => {
                // Their present latency was not a queue, so the new test must not cut for it.
                let affected = samples.endpoints.among_mut(self.scope.affected);
                affected.for_each(Endpoint::forget_calm);
                self.start_test(reason, self.limit, tick);
            }
            None => {
                if self.expiry.is_checking() {
                    self.sizing.keep_probing();
                }
                let starts_check = |interval| self.expiry.check(p, interval);
                self.sizing
                    .next_round(&mut samples.cohort, tick, starts_check);
            }
        }
    }

    /// Only new requests can show whether the old ones hang, wait for their own inner calls or are
    /// long polls. So once those hold every slot, one more goes past the limit each latency.
    fn silence_slots(&self, tick: &Tick) -> f64 {
        // That could be all that a collapsed service can do. A silent drain ends by itself.
        if self.reason().state() == State::Draining {
            return 0.0;
        }
        let latencies = tick.seconds_since(self.heard_at)
            / self
                .samples
                .baseline
                .recent_latency()
                .max(tick.parameters.least_wait);
        (latencies - tick.parameters.silent_latencies)
            .max(0.0)
            .ceil()
    }
}
