//! Drives a [`World`] in virtual time, through simulated proxies that run the filter's core.

mod transit;

use std::rc::Rc;

use fastrand::Rng;
use hashbrown::HashMap;
use spillway::RequestId;
use spillway::policy::Policy;
use spillway::time::{Micros, SECOND};

use crate::agenda::Agenda;
use crate::outcome::{Outcome, Point, Record};
use crate::proxy::{Input, Output, Proxy};
use crate::scenario::{Fault, FaultKind, Scenario, Seconds, micros};
use crate::world::World;
use transit::Transit;

/// A run starts at a random wall time in the hour after this, which is in 2026.
const EPOCH: Micros = 1_790_000_000 * SECOND;
/// More than any request needs, so that only a run of mostly timers is stopped for its events.
const EVENTS_PER_REQUEST: u64 = 16;

enum Event {
    /// A request's head reaches its proxy.
    Enter(RequestId),
    Respond {
        id: RequestId,
        status: u16,
        ends: bool,
    },
    EndResponse(RequestId),
    RouteTimeout(RequestId),
    Callback {
        proxy: usize,
        thread: usize,
        input: Input,
    },
    Fault(Fault),
    EndStall {
        proxy: usize,
    },
    ReadGauges,
}

/// A scenario being played.
///
/// It panics if a load or a fault names a service, proxy or thread that the scenario lacks.
pub struct Simulation<'a> {
    world: World<'a>,
    now: Micros,
    agenda: Agenda<Event>,
    /// Empty when there is no filter.
    proxies: Vec<Proxy>,
    /// The proxies that may have callbacks to run.
    woken: Vec<usize>,
    transits: HashMap<RequestId, Transit>,
    /// By proxy and thread.
    busy_until: Vec<Vec<Micros>>,
    /// The open requests that each proxy has forwarded.
    forwarded: Vec<usize>,
    peak_forwarded: usize,
    proxied: u64,
    /// The steps taken and the events handled.
    events: u64,
    /// The limit, the requests in flight and the queue's depth, at the end of each interval.
    gauges: Vec<[u64; 3]>,
}

impl<'a> Simulation<'a> {
    pub fn new(scenario: &Scenario, policy: impl Into<Rc<Policy>>) -> Self {
        let mut simulation = Self::without_filter(scenario);
        let policy = policy.into();
        // Not the world's sequence, which starts from the seed itself.
        let mut rng = Rng::with_seed(!scenario.seed);
        let epoch = EPOCH + rng.u64(..3_600 * SECOND);
        for index in 0..scenario.proxies {
            let epoch = epoch + rng.u64(..=micros(scenario.clock_skew));
            let proxy = Proxy::new(Rc::clone(&policy), scenario.threads, epoch, rng.fork());
            simulation.proxies.push(proxy);
            simulation.woken.push(index);
        }
        for &fault in &scenario.faults {
            simulation.after(micros(fault.at), Event::Fault(fault));
        }
        simulation.plan_gauges();
        simulation.settle();
        simulation
    }

    /// The proxies forward every request at once, and have no faults.
    pub fn without_filter(scenario: &Scenario) -> Self {
        Self {
            world: World::new(scenario),
            now: 0,
            agenda: Agenda::new(),
            proxies: Vec::new(),
            woken: Vec::new(),
            transits: HashMap::new(),
            busy_until: vec![vec![0; scenario.threads]; scenario.proxies],
            forwarded: vec![0; scenario.proxies],
            peak_forwarded: 0,
            proxied: 0,
            events: 0,
            gauges: Vec::new(),
        }
    }

    /// Shows `observer` each attempt as it ends.
    pub fn observed_by(mut self, observer: impl FnMut(&Record) + 'a) -> Self {
        self.world = self.world.observed_by(observer);
        self
    }

    pub fn run_until(&mut self, at: Seconds) {
        while self.next_due() <= micros(at) {
            self.step();
        }
    }

    /// Plays the rest, until every request has ended.
    pub fn finish(mut self) -> Outcome {
        self.run_until(self.world.scenario().seconds);
        while !self.world.is_over() {
            self.step();
        }
        let mut outcome = Outcome {
            proxied: self.proxied,
            peak_forwarded: self.peak_forwarded,
            lost_races: self.proxies.iter().map(|it| it.lost_races.get()).sum(),
            logs: self.proxies.iter().map(|it| it.log.take()).collect(),
            ..self.world.outcome()
        };
        outcome.set_gauges(self.gauges);
        outcome
    }

    /// The same, but `None` as soon as the run takes more than so many requests, or as much work.
    pub fn finish_within(mut self, requests: u64) -> Option<Outcome> {
        while !self.world.is_over() {
            if self.proxied > requests || self.events / EVENTS_PER_REQUEST > requests {
                return None;
            }
            self.step();
        }
        Some(self.finish())
    }

    /// A proxy's counters or gauges with this name and at least these labels, summed.
    pub fn stat(&self, proxy: usize, name: &str, labels: &[(&str, &str)]) -> u64 {
        self.proxies[proxy].stat(name, labels)
    }

    fn after(&mut self, delay: Micros, event: Event) {
        self.agenda.add(self.now.saturating_add(delay), event);
    }

    fn next_due(&self) -> Micros {
        let window = micros(self.world.scenario().race_window).max(1);
        let due = self
            .world
            .next_due()
            .into_iter()
            .chain(self.agenda.next_due());
        let due = due
            .min()
            .and_then(|due| due.checked_next_multiple_of(window));
        due.unwrap_or(Micros::MAX).max(self.now)
    }

    fn step(&mut self) {
        self.events += 1;
        self.now = self.next_due();
        self.world.advance(self.now);
        self.obey_all();
        while let Some(event) = self.agenda.take_due(self.now) {
            self.events += 1;
            self.handle(event);
        }
        self.settle();
    }

    fn obey_all(&mut self) {
        while let Some(command) = self.world.next_command() {
            self.obey(command);
        }
    }

    /// Runs the proxies until neither they nor the world have more to do at this instant.
    fn settle(&mut self) {
        self.obey_all();
        while let Some(proxy) = self.woken.pop() {
            self.proxies[proxy].run(self.now);
            while let Some(output) = self.proxies[proxy].outputs.get_mut().pop_front() {
                self.carry_out(proxy, output);
            }
            self.obey_all();
        }
    }

    fn post(&mut self, proxy: usize, thread: usize, input: Input) {
        if let Some(filter) = self.proxies.get(proxy) {
            filter.post(thread, input);
            self.woken.push(proxy);
        }
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Enter(id) => self.enter(id),
            Event::Respond { id, status, ends } => self.respond(id, status, ends),
            Event::EndResponse(id) => self.end_response(id, true),
            Event::RouteTimeout(id) => self.time_out(id),
            Event::Callback {
                proxy,
                thread,
                input,
            } => self.post(proxy, thread, input),
            Event::Fault(fault) => self.inflict(fault),
            Event::EndStall { proxy } => self.woken.push(proxy),
            Event::ReadGauges => {
                let sum = |name| self.proxies.iter().map(|it| it.stat(name, &[])).sum();
                self.gauges.push(Point::GAUGES.map(sum));
                self.plan_gauges();
            }
        }
    }

    fn plan_gauges(&mut self) {
        let scenario = self.world.scenario();
        let interval = micros(scenario.interval).max(1);
        let start = self.gauges.len() as u64 * interval;
        if start < micros(scenario.seconds) {
            self.agenda.add(start + interval, Event::ReadGauges);
        }
    }

    fn inflict(&mut self, fault: Fault) {
        let proxy = &mut self.proxies[fault.proxy];
        match fault.kind {
            FaultKind::Trap { thread } => proxy.trap(thread),
            FaultKind::Stall { thread, seconds } => {
                proxy.stall(thread, self.now + micros(seconds));
                self.after(micros(seconds), Event::EndStall { proxy: fault.proxy });
            }
            FaultKind::ClockStep { seconds } => {
                proxy.epoch = proxy
                    .epoch
                    .saturating_add_signed((seconds * SECOND as f64) as i64);
            }
        }
    }

    fn carry_out(&mut self, proxy: usize, output: Output) {
        let (delay, thread, input) = match output {
            Output::Decided(id, action) => return self.act_on(id, action),
            Output::Wake { thread, topic } => (
                micros(self.world.scenario().wake_delay),
                thread,
                Input::Wake(topic),
            ),
            Output::Timer {
                thread,
                timer,
                after,
            } => (after, thread, Input::Tick(timer)),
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
