//! The event loop.

mod attempts;
mod judge;

use std::collections::HashMap;
use std::rc::Rc;

use fastrand::Rng;
use spillway::policy::Policy;
use spillway::time::{Micros, SECOND};
use spillway::{CallReply, RequestId};

use crate::agenda::Agenda;
use crate::clients::Clients;
use crate::outcome::{Outcome, Record};
use crate::proxy::{Input, Output, Proxy};
use crate::scenario::{Change, Fault, FaultKind, Scenario, Seconds, micros};
use crate::service::Server;
use attempts::Attempt;
use judge::Judge;

/// A run starts at a random wall time in the hour after this, which is in 2026.
const EPOCH: Micros = 1_790_000_000 * SECOND;
/// Clocks that NTP keeps differ by up to this much.
const CLOCK_SKEW: Micros = 20_000;

enum Event {
    Arrival {
        load: usize,
    },
    Retry(Box<Record>),
    Respond(RequestId, u16),
    EndStream(RequestId),
    GiveUp(RequestId),
    Callback {
        proxy: usize,
        thread: usize,
        input: Input,
    },
    Change {
        service: usize,
        change: Change,
    },
    Fault(Fault),
    /// A stall ends. Every event lets the threads that are free run.
    Resume,
    StartJudging,
    EndInterval,
}

/// A scenario being played under a policy.
///
/// It panics if a load or a fault names a service, proxy or thread that the scenario lacks.
pub struct Simulation<'a> {
    scenario: Scenario,
    now: Micros,
    agenda: Agenda<Event>,
    proxies: Vec<Proxy>,
    servers: Vec<Server>,
    clients: Vec<Clients>,
    attempts: HashMap<RequestId, Attempt>,
    last_id: RequestId,
    retries_due: usize,
    judge: Judge,
    observer: Box<dyn FnMut(&Record) + 'a>,
}

impl<'a> Simulation<'a> {
    pub fn new(scenario: &Scenario, policy: impl Into<Rc<Policy>>) -> Self {
        let policy = policy.into();
        let mut rng = Rng::with_seed(scenario.seed);
        let epoch = EPOCH + rng.u64(..3_600 * SECOND);
        let services = scenario.services.iter().cloned();
        let mut simulation = Self {
            now: 0,
            agenda: Agenda::new(),
            servers: services
                .map(|service| Server::new(service, rng.fork()))
                .collect(),
            clients: (0..scenario.loads.len())
                .map(|load| Clients::new(scenario, load, rng.fork()))
                .collect(),
            proxies: (0..scenario.proxies)
                .map(|_| {
                    let epoch = epoch + rng.u64(..CLOCK_SKEW);
                    Proxy::new(Rc::clone(&policy), scenario.threads, epoch, rng.fork())
                })
                .collect(),
            attempts: HashMap::new(),
            last_id: 0,
            retries_due: 0,
            judge: Judge::new(scenario),
            observer: Box::new(|_| {}),
            scenario: scenario.clone(),
        };
        simulation.plan();
        simulation
    }

    /// Shows `observer` each attempt as it ends.
    pub fn observed_by(mut self, observer: impl FnMut(&Record) + 'a) -> Self {
        self.observer = Box::new(observer);
        self
    }

    pub fn run_until(&mut self, at: Seconds) {
        while self.next_due() <= micros(at) {
            self.step();
        }
    }

    /// Plays the rest, until every request has ended.
    pub fn finish(mut self) -> Outcome {
        self.run_until(self.scenario.seconds);
        while !self.attempts.is_empty() || self.retries_due > 0 {
            self.step();
        }
        self.judge.verdict(&self.servers, &self.proxies)
    }

    /// A proxy's counters or gauges with this name and at least these labels, summed.
    pub fn stat(&self, proxy: usize, name: &str, labels: &[(&str, &str)]) -> u64 {
        self.proxies[proxy].stat(name, labels)
    }

    fn plan(&mut self) {
        for (service, model) in self.scenario.services.iter().enumerate() {
            for &change in &model.changes {
                self.agenda
                    .add(micros(change.at), Event::Change { service, change });
            }
        }
        for &fault in &self.scenario.faults {
            self.agenda.add(micros(fault.at), Event::Fault(fault));
        }
        for load in 0..self.clients.len() {
            self.plan_arrival(load);
        }
        self.after(micros(self.scenario.judged_from), Event::StartJudging);
        self.after(self.judge.interval, Event::EndInterval);
        self.run_proxies();
    }

    fn after(&mut self, delay: Micros, event: Event) {
        self.agenda.add(self.now.saturating_add(delay), event);
    }

    fn next_due(&self) -> Micros {
        let done = self.servers.iter().filter_map(Server::next_done);
        let due = done
            .chain(self.agenda.next_due())
            .min()
            .unwrap_or(Micros::MAX);
        due.next_multiple_of(micros(self.scenario.race_window).max(1))
            .max(self.now)
    }

    fn step(&mut self) {
        self.now = self.next_due();
        for service in 0..self.servers.len() {
            while let Some(id) = self.servers[service].take_done(self.now) {
                self.respond_soon(id, 200);
            }
        }
        while let Some(event) = self.agenda.take_due(self.now) {
            self.handle(event);
        }
        self.run_proxies();
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Arrival { load } => self.arrive(load),
            Event::Retry(record) => self.retry(*record),
            Event::Respond(id, status) => self.respond(id, status),
            Event::EndStream(id) => self.close(id),
            Event::GiveUp(id) => self.give_up(id),
            Event::Callback {
                proxy,
                thread,
                input,
            } => self.proxies[proxy].post(thread, input),
            Event::Change { service, change } => {
                self.judge.count_capacity(self.now, &self.servers);
                self.servers[service].change(self.now, change);
            }
            Event::Fault(fault) => self.inflict(fault),
            Event::Resume => {}
            Event::StartJudging => self.servers.iter_mut().for_each(Server::forget_luck),
            Event::EndInterval => {
                self.judge
                    .end_interval(self.now, &self.servers, &self.proxies);
                self.after(
                    self.judge.interval - self.now % self.judge.interval,
                    Event::EndInterval,
                );
            }
        }
    }

    fn inflict(&mut self, fault: Fault) {
        let proxy = &mut self.proxies[fault.proxy];
        match fault.kind {
            FaultKind::Trap { thread } => proxy.trap(thread),
            FaultKind::Stall { thread, seconds } => {
                proxy.stall(thread, self.now + micros(seconds));
                self.after(micros(seconds), Event::Resume);
            }
            FaultKind::ClockStep { seconds } => {
                proxy.epoch = proxy
                    .epoch
                    .saturating_add_signed((seconds * SECOND as f64) as i64);
            }
        }
    }

    fn run_proxies(&mut self) {
        for proxy in 0..self.proxies.len() {
            self.proxies[proxy].run(self.now);
            while let Some(output) = self.proxies[proxy].outputs.get_mut().pop_front() {
                self.carry_out(proxy, output);
            }
        }
    }

    fn carry_out(&mut self, proxy: usize, output: Output) {
        let (delay, thread, input) = match output {
            Output::Decided(id, action) => return self.act_on(id, action),
            Output::Wake { thread, topic } => {
                (micros(self.scenario.wake_delay), thread, Input::Wake(topic))
            }
            Output::Timer {
                thread,
                timer,
                after,
            } => (after, thread, Input::Tick(timer)),
            // No service that the filter calls is simulated.
            Output::Call { thread, id } => (0, thread, Input::CallReply(id, CallReply::Failed)),
        };
        self.after(
            delay,
            Event::Callback {
                proxy,
                thread,
                input,
            },
        );
    }
}
