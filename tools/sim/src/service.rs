//! A model service at work.

use std::collections::VecDeque;

use fastrand::Rng;
use spillway::RequestId;
use spillway::time::Micros;

use crate::agenda::Agenda;
use crate::random::lognormal;
use crate::scenario::{Change, Contention, Seconds, Service};

/// Progress is counted in nanoseconds of work, so that a crawling service still makes some.
const NANOS_PER_MICRO: f64 = 1e3;

pub struct Server {
    service: Service,
    state: Change,
    rng: Rng,
    /// Running requests all advance at one speed, so one counter serves them all.
    progress: f64,
    advanced_at: Micros,
    /// By the progress at which each is done.
    running: Agenda<RequestId>,
    queued: VecDeque<(RequestId, f64)>,
    /// The work drawn so far, in units of its mean, and the number of draws.
    drawn: (f64, f64),
}

impl Server {
    pub fn new(service: Service, rng: Rng) -> Self {
        Self {
            service,
            state: Change::default(),
            rng,
            progress: 0.0,
            advanced_at: 0,
            running: Agenda::new(),
            queued: VecDeque::new(),
            drawn: (0.0, 0.0),
        }
    }

    pub fn in_flight(&self) -> usize {
        self.running.len() + self.queued.len()
    }

    /// The most requests a second that it can serve in its present state.
    pub fn capacity(&self) -> f64 {
        self.workers() / self.latency_at_capacity()
    }

    /// The mean.
    pub fn latency_at_capacity(&self) -> Seconds {
        self.service.work.mean() / self.speed(self.workers())
    }

    /// How much heavier than its mean the work drawn so far happened to be.
    pub fn luck(&self) -> f64 {
        let (work, draws) = self.drawn;
        if draws > 0.0 { work / draws } else { 1.0 }
    }

    pub fn forget_luck(&mut self) {
        self.drawn = (0.0, 0.0);
    }

    pub fn change(&mut self, now: Micros, state: Change) {
        self.advance(now);
        self.state = state;
        self.fill_workers();
    }

    /// The status of a request that it fails at once.
    pub fn instant_failure(&mut self) -> Option<u16> {
        let most = self.state.refuses_past.unwrap_or(u32::MAX);
        if self.in_flight() >= most as usize {
            return Some(503);
        }
        (self.rng.f64() < self.state.errors).then_some(500)
    }

    pub fn accept(&mut self, now: Micros, id: RequestId, is_degraded: bool) {
        self.advance(now);
        let work = self.service.work;
        let is_slow = self.rng.f64() < work.slow_share;
        let mean_ms = if is_slow { work.slow_ms } else { work.mean_ms };
        let seconds = mean_ms / 1e3 * lognormal(&mut self.rng, work.sigma);
        self.drawn = (self.drawn.0 + seconds / work.mean(), self.drawn.1 + 1.0);
        let cost = if is_degraded {
            self.service.degraded_cost
        } else {
            1.0
        };
        self.queued.push_back((id, seconds * cost * 1e9));
        self.fill_workers();
    }

    /// When the next request will be done, if nothing changes.
    pub fn next_done(&self) -> Option<Micros> {
        let left = (self.running.next_due()? as f64 - self.progress).max(0.0);
        let speed = self.speed(self.running.len() as f64) * NANOS_PER_MICRO;
        (speed > 0.0).then(|| self.advanced_at + (left / speed).ceil() as Micros)
    }

    pub fn take_done(&mut self, now: Micros) -> Option<RequestId> {
        self.advance(now);
        let id = self.running.take_due(self.progress.ceil() as u64)?;
        self.fill_workers();
        Some(id)
    }

    fn workers(&self) -> f64 {
        self.state.workers.unwrap_or(self.service.workers).into()
    }

    fn speed(&self, running: f64) -> f64 {
        if self.state.hung {
            return 0.0;
        }
        let workers = self.workers();
        let drag = match self.service.contention {
            Contention::Queue => 1.0,
            Contention::Share { exponent } => (running / workers).max(1.0).powf(exponent),
            Contention::Gradual { serial } => {
                let crosstalk = (1.0 - serial) / (workers * workers);
                1.0 + (running - 1.0).max(0.0) * (serial + crosstalk * running)
            }
        };
        1.0 / (drag * self.state.slowdown)
    }

    fn advance(&mut self, now: Micros) {
        let elapsed = (now - self.advanced_at) as f64 * NANOS_PER_MICRO;
        self.progress += elapsed * self.speed(self.running.len() as f64);
        self.advanced_at = now;
    }

    fn fill_workers(&mut self) {
        let room = match self.service.contention {
            Contention::Queue => self.workers() as usize,
            _ => self.service.max_running.unwrap_or(u32::MAX) as usize,
        };
        while self.running.len() < room
            && let Some((id, work)) = self.queued.pop_front()
        {
            self.running.add((self.progress + work) as u64, id);
        }
    }
}
