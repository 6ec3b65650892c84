//! The workers of one replica or backend.

use std::collections::VecDeque;

use spillway::RequestId;
use spillway::time::Micros;

use crate::agenda::Agenda;
use crate::scenario::{Change, Contention, Seconds, Service};

/// Progress is counted in nanoseconds of work, so that a crawling service still makes some.
const NANOS_PER_MICRO: f64 = 1e3;

pub struct Server {
    service: Service,
    state: Change,
    /// How many pauses it is in.
    pauses: u32,
    /// Running requests all advance at one speed, so one counter serves them all.
    progress: f64,
    /// Progress in each microsecond since `advanced_at`.
    speed: f64,
    advanced_at: Micros,
    /// By the progress at which each is done.
    running: Agenda<RequestId>,
    queued: VecDeque<(RequestId, f64)>,
    /// When the next request will be done, if nothing changes.
    pub next_done: Option<Micros>,
}

impl Server {
    pub fn new(service: Service) -> Self {
        Self {
            service,
            state: Change::default(),
            pauses: 0,
            progress: 0.0,
            speed: 0.0,
            advanced_at: 0,
            running: Agenda::new(),
            queued: VecDeque::new(),
            next_done: None,
        }
    }

    pub fn in_flight(&self) -> usize {
        self.running.len() + self.queued.len()
    }

    pub fn queued(&self) -> usize {
        self.queued.len()
    }

    /// The most requests a second that it can serve in its present state.
    pub fn capacity(&self) -> f64 {
        self.service.replica_capacity(&self.state) * f64::from(self.pauses == 0)
    }

    pub fn is_singled_out(&self) -> bool {
        self.state.replica.is_some()
    }

    /// The status of a request that it fails at once. `chance` is uniform, from 0 to 1.
    pub fn instant_failure(&self, chance: f64) -> Option<u16> {
        let most = self.state.refuses_past.unwrap_or(u32::MAX);
        if self.in_flight() >= most as usize {
            return Some(self.state.refusal_status);
        }
        (chance < self.state.errors).then_some(500)
    }

    pub fn change(&mut self, now: Micros, state: Change) {
        self.update(now, |server| server.state = state);
    }

    pub fn pause(&mut self, now: Micros) {
        self.update(now, |server| server.pauses += 1);
    }

    pub fn resume(&mut self, now: Micros) {
        self.update(now, |server| server.pauses -= 1);
    }

    pub fn accept(&mut self, now: Micros, id: RequestId, work: Seconds) {
        self.update(now, |server| server.queued.push_back((id, work * 1e9)));
    }

    pub fn take_done(&mut self, now: Micros) -> Option<RequestId> {
        self.next_done.filter(|&at| at <= now)?;
        self.update(now, |server| server.running.take_due(u64::MAX))
    }

    /// Counts the progress up to `now`, makes a change, and plans from there.
    fn update<T>(&mut self, now: Micros, change: impl FnOnce(&mut Self) -> T) -> T {
        self.progress += (now - self.advanced_at) as f64 * self.speed;
        self.advanced_at = now;
        let result = change(self);
        self.fill_workers();
        let (running, queued) = (self.running.len() as f64, self.queued.len() as f64);
        let speed = self.service.speed(&self.state, running, queued);
        self.speed = speed * NANOS_PER_MICRO * f64::from(self.pauses == 0);
        let first = self.running.next_due().filter(|_| self.speed > 0.0);
        self.next_done = first.map(|done| {
            let left = (done as f64 - self.progress).max(0.0);
            now.saturating_add((left / self.speed).ceil() as Micros)
        });
        result
    }

    fn fill_workers(&mut self) {
        let room = match self.service.contention {
            Contention::Queue | Contention::Thrash { .. } | Contention::Batch { .. } => {
                self.service.workers_in(&self.state) as usize
            }
            _ => self.service.max_running.unwrap_or(u32::MAX) as usize,
        };
        while self.running.len() < room
            && let Some((id, work)) = self.queued.pop_front()
        {
            self.running.add((self.progress + work) as u64, id);
        }
    }
}
