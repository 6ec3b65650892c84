//! The clients and services of a scenario, without any I/O.
//!
//! A driver stands for the proxies and the network. It [advances](World::advance) the clock,
//! carries out each [`Command`], and reports what reaches a service or a client.
//!
//! All that is random about a request follows from the scenario's seed and from its place among its
//! load's requests. So two runs differ only by what their proxies did.

mod arrivals;
mod clients;
mod cluster;
mod head;
mod judge;
mod messages;
mod server;
mod services;
mod task;

use std::collections::VecDeque;

use fastrand::Rng;
use hashbrown::HashMap;
use spillway::RequestId;
use spillway::time::Micros;

pub use head::Head;
pub use messages::{Answer, Call, Command};

use crate::agenda::Agenda;
use crate::outcome::{Outcome, Record};
use crate::scenario::{Change, Pause, Scenario, micros};
use clients::{Attempt, Source};
use cluster::Cluster;
use head::Heads;
use judge::Judge;
use services::Job;
use task::Task;

enum Event {
    Arrival {
        load: usize,
    },
    SetClients {
        load: usize,
        count: u32,
    },
    ClientReady {
        load: usize,
        client: u32,
    },
    /// A retry, or the next call of a task.
    FollowUp(Box<Task>),
    EndUpload(RequestId),
    Deadline(RequestId),
    EndDelay(RequestId),
    EndPoll(RequestId),
    EndStream(RequestId),
    Change {
        service: usize,
        change: Change,
    },
    Pause {
        service: usize,
        pause: Pause,
    },
    Resume {
        service: usize,
    },
    EndInterval,
}

/// It panics if a load names a service or backend that the scenario lacks.
pub struct World<'a> {
    scenario: Scenario,
    now: Micros,
    agenda: Agenda<Event>,
    commands: VecDeque<Command>,
    /// One for each load.
    sources: Vec<Source>,
    heads: Heads,
    /// Requests as their clients see them.
    attempts: HashMap<RequestId, Attempt>,
    last_id: RequestId,
    /// How many [`Event::FollowUp`] are on the agenda.
    follow_ups: usize,
    clusters: Vec<Cluster>,
    /// Requests as the services see them. A job can outlive its attempt.
    jobs: HashMap<RequestId, Job>,
    judge: Judge,
    observer: Box<dyn FnMut(&Record) + 'a>,
}

impl<'a> World<'a> {
    pub fn new(scenario: &Scenario) -> Self {
        let mut rng = Rng::with_seed(scenario.seed);
        let clusters = Cluster::all(scenario);
        let mut world = Self {
            scenario: scenario.clone(),
            now: 0,
            agenda: Agenda::new(),
            commands: VecDeque::new(),
            sources: scenario
                .loads
                .iter()
                .map(|_| Source::new(&mut rng))
                .collect(),
            heads: Heads::default(),
            attempts: HashMap::new(),
            last_id: 0,
            follow_ups: 0,
            judge: Judge::new(scenario, clusters.len()),
            clusters,
            jobs: HashMap::new(),
            observer: Box::new(|_| {}),
        };
        world.plan_services();
        world.plan_loads();
        world.after(world.judge.interval, Event::EndInterval);
        world
    }

    /// Shows `observer` each attempt as it ends, but not the service's calls to itself.
    pub fn observed_by(mut self, observer: impl FnMut(&Record) + 'a) -> Self {
        self.observer = Box::new(observer);
        self
    }

    pub fn scenario(&self) -> &Scenario {
        &self.scenario
    }

    /// When something next happens by itself.
    pub fn next_due(&self) -> Option<Micros> {
        let servers = self.clusters.iter().flat_map(|cluster| &cluster.servers);
        let done = servers.filter_map(|server| server.next_done);
        done.chain(self.agenda.next_due()).min()
    }

    /// Plays all that is due by `now`, each at its own time. So a late driver delays replies, but
    /// neither thins the load nor takes from a service's capacity.
    pub fn advance(&mut self, now: Micros) {
        while let Some(due) = self.next_due().filter(|&due| due <= now) {
            self.now = due;
            self.finish_work();
            while let Some(event) = self.agenda.take_due(due) {
                self.handle(event);
            }
        }
        self.now = now.max(self.now);
    }

    /// A request counts as sent when its command is taken.
    pub fn next_command(&mut self) -> Option<Command> {
        let command = self.commands.pop_front()?;
        if let Command::Send(call) = command
            && let Some(attempt) = self.attempts.get_mut(&call.id)
        {
            attempt.record.sent = self.now;
        }
        Some(command)
    }

    pub fn head(&mut self, call: &Call) -> Head {
        self.heads.of(&self.scenario, call)
    }

    /// No more requests will arrive, and all have ended.
    pub fn is_over(&self) -> bool {
        self.now >= micros(self.scenario.seconds)
            && self.attempts.is_empty()
            && self.follow_ups == 0
    }

    /// The figures that only a proxy knows are left at 0.
    pub fn outcome(self) -> Outcome {
        self.judge.verdict(&self.scenario, &self.clusters)
    }

    fn after(&mut self, delay: Micros, event: Event) {
        self.agenda.add(self.now.saturating_add(delay), event);
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Arrival { load } => self.arrive(load),
            Event::SetClients { load, count } => self.set_clients(load, count),
            Event::ClientReady { load, client } => self.start_client(load, client),
            Event::FollowUp(task) => self.follow_up(*task),
            Event::EndUpload(id) => self.end_upload(id),
            Event::Deadline(id) => self.give_up(id),
            Event::EndDelay(id) => self.start_work(id),
            Event::EndPoll(id) => self.complete(id),
            Event::EndStream(id) => self.end_response(id),
            Event::Change { service, change } => self.change(service, change),
            Event::Pause { service, pause } => self.pause(service, pause),
            Event::Resume { service } => self.resume(service),
            Event::EndInterval => {
                self.judge.end_interval(self.now, &self.clusters);
                if self.now < micros(self.scenario.seconds) {
                    self.after(self.judge.interval, Event::EndInterval);
                }
            }
        }
    }
}
