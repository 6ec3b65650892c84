//! Clients send, wait, give up and try again.

use fastrand::Rng;
use spillway::RequestId;
use spillway::time::{MILLISECOND, Micros};

use super::arrivals::Arrivals;
use super::task::{Origin, Task};
use super::{Answer, Call, Command, Event, World};
use crate::outcome::{Fate, Marks, Record};
use crate::random::{exponential, weighted};
use crate::scenario::micros;

/// How long a client takes to try again "at once".
const RETRY_AFTER: Micros = 200;
/// Keeps time moving when a closed-loop client is answered at once.
const LEAST_THINK: Micros = 10;
/// How soon a closed-loop client comes back when it was not served.
const BACK_AFTER: Micros = MILLISECOND;

/// Where a load's requests come from.
pub(super) struct Source {
    arrivals: Arrivals,
    arrived: usize,
    rng: Rng,
    /// The closed-loop clients. Those past `wanted` stop after their present request.
    clients: Vec<Client>,
    wanted: u32,
}

struct Client {
    rng: Rng,
    is_active: bool,
}

impl Source {
    pub fn new(rng: &mut Rng) -> Self {
        Self {
            arrivals: Arrivals::new(rng.fork()),
            arrived: 0,
            rng: rng.fork(),
            clients: Vec::new(),
            wanted: 0,
        }
    }
}

pub(super) struct Attempt {
    pub task: Task,
    pub record: Record,
    /// Decides what the service does with it.
    pub seed: u64,
    /// Its client knows how it went, though the response may go on.
    is_concluded: bool,
}

impl World<'_> {
    /// The head of a response has reached its client.
    pub fn answered(&mut self, id: RequestId, answer: Answer) {
        let Some(Attempt { record, .. }) = self.attempts.get_mut(&id) else {
            return;
        };
        let fate = match (record.forwarded, answer.status) {
            (Some(_), 200) if self.scenario.loads[record.load].headers_first => return,
            (Some(_), 200) => Fate::Served,
            (Some(_), _) => Fate::Failed,
            (None, _) if answer.shed_reason.is_some() => Fate::Shed,
            (None, _) if answer.names_feature => Fate::Killed,
            (None, _) => Fate::Throttled,
        };
        record.shed_reason = answer.shed_reason;
        self.conclude(id, fate, answer.retry_after);
    }

    /// A client's request has ended: with a whole response, or else with a reset.
    pub fn closed(&mut self, id: RequestId, is_whole: bool) {
        self.conclude(id, if is_whole { Fate::Served } else { Fate::Failed }, 0);
        self.forget(id);
    }

    pub(super) fn plan_loads(&mut self) {
        for load in 0..self.sources.len() {
            self.plan_arrival(load);
            for rate in &self.scenario.loads[load].rates {
                let count = rate.clients;
                self.agenda
                    .add(micros(rate.at), Event::SetClients { load, count });
            }
        }
    }

    fn plan_arrival(&mut self, load: usize) {
        let (source, model) = (&mut self.sources[load], &self.scenario.loads[load]);
        let replayed = model.replay.get(source.arrived).map(|it| micros(it.at));
        let drawn = || source.arrivals.next(&model.rates, self.scenario.seconds);
        if let Some(at) = replayed.or_else(drawn) {
            self.agenda.add(at, Event::Arrival { load });
        }
    }

    pub(super) fn arrive(&mut self, load: usize) {
        let origin = Origin::Arrival(self.sources[load].arrived);
        self.sources[load].arrived += 1;
        self.plan_arrival(load);
        let (source, callers) = (&mut self.sources[load], self.scenario.loads[load].callers);
        let task = Task::new(load, callers, self.now, origin, &mut source.rng);
        self.send(task);
    }

    pub(super) fn set_clients(&mut self, load: usize, count: u32) {
        let source = &mut self.sources[load];
        source.wanted = count;
        while source.clients.len() < count as usize {
            source.clients.push(Client {
                rng: source.rng.fork(),
                is_active: false,
            });
        }
        for client in 0..count {
            if !self.sources[load].clients[client as usize].is_active {
                self.start_client(load, client);
            }
        }
    }

    pub(super) fn start_client(&mut self, load: usize, number: u32) {
        let source = &mut self.sources[load];
        let client = &mut source.clients[number as usize];
        client.is_active = number < source.wanted && self.now < micros(self.scenario.seconds);
        if client.is_active {
            let callers = self.scenario.loads[load].callers;
            let task = Task::new(
                load,
                callers,
                self.now,
                Origin::Client(number),
                &mut client.rng,
            );
            self.send(task);
        }
    }

    pub(super) fn follow_up(&mut self, task: Task) {
        self.follow_ups -= 1;
        if task.attempt > 1 {
            self.judge.count_retry(self.now);
        }
        self.send(task);
    }

    pub(super) fn send(&mut self, task: Task) {
        self.last_id += 1;
        let (id, scenario, mut rng) = (self.last_id, &self.scenario, task.rng());
        let load = &scenario.loads[task.load];
        let is_outer = task.depth == 0;
        let is_traced = (load.traced || load.calls > 1) && (is_outer || load.self_calls.traced);
        let call = Call {
            id,
            at: self.now,
            load: task.load,
            proxy: match task.origin {
                Origin::Service { proxy, .. } => proxy,
                _ => weighted(&mut rng, &load.proxy_weights, scenario.proxies),
            },
            thread: weighted(&mut rng, &load.thread_weights, scenario.threads),
            replica: task.replica(scenario.services[load.service].replicas, &mut rng),
            has_body: is_outer && load.upload > 0.0,
            caller: is_outer.then_some(task.caller),
            attempt: task.attempt,
            trace: is_traced.then(|| task.trace()),
            nonce: rng.u64(1..),
        };
        let record = Record {
            load: task.load,
            caller: task.caller,
            proxy: call.proxy,
            thread: call.thread,
            call: task.call,
            attempt: task.attempt,
            due: task.due,
            sent: self.now,
            forwarded: None,
            ended: self.now,
            fate: Fate::Late,
            marks: task.marks,
            work: task.work,
            met_fault: false,
            shed_reason: None,
        };
        let attempt = Attempt {
            task,
            record,
            seed: rng.u64(..),
            is_concluded: false,
        };
        self.attempts.insert(id, attempt);
        let (deadline, upload, bypass) = (load.deadline, load.upload, load.bypass);
        self.after(micros(deadline), Event::Deadline(id));
        if call.has_body {
            self.after(micros(upload), Event::EndUpload(id));
        }
        if bypass {
            self.received(id, call.replica, Marks::default());
        } else {
            self.judge.count_sent();
            self.commands.push_back(Command::Send(call));
        }
    }

    pub(super) fn end_upload(&mut self, id: RequestId) {
        if self.bypasses(id) {
            self.received_body(id);
        } else {
            self.commands.push_back(Command::EndRequest(id));
        }
    }

    pub(super) fn give_up(&mut self, id: RequestId) {
        if self
            .attempts
            .get(&id)
            .is_some_and(|attempt| !attempt.is_concluded)
        {
            self.commands.push_back(Command::GiveUp(id));
            self.conclude(id, Fate::Late, 0);
            self.forget(id);
        }
    }

    pub(super) fn bypasses(&self, id: RequestId) -> bool {
        let attempt = self.attempts.get(&id);
        attempt.is_some_and(|attempt| self.scenario.loads[attempt.task.load].bypass)
    }

    fn forget(&mut self, id: RequestId) {
        self.attempts.remove(&id);
        self.drop_unfinished_upload(id);
    }

    /// The client learns how its attempt went, unless it knows already, and acts on that.
    fn conclude(&mut self, id: RequestId, fate: Fate, retry_after: Micros) {
        let Some(attempt) = self.attempts.get_mut(&id).filter(|it| !it.is_concluded) else {
            return;
        };
        attempt.is_concluded = true;
        let (task, mut record) = (attempt.task, attempt.record.clone());
        let is_degraded = fate == Fate::Served && record.marks.any();
        (record.fate, record.ended) = (if is_degraded { Fate::Degraded } else { fate }, self.now);
        if let Origin::Service { job, .. } = task.origin {
            return self.end_self_call(job, &record);
        }
        (self.observer)(&record);
        let load = &self.scenario.loads[task.load];
        let (delay, next) = if fate.is_good() && task.call < load.calls {
            (
                0,
                Task {
                    call: task.call + 1,
                    attempt: 1,
                    marks: record.marks,
                    work: record.work,
                    ..task
                },
            )
        } else if !fate.is_good() && fate != Fate::Killed && task.attempt <= load.retries {
            let delay = if load.obeys_retry_after {
                retry_after
            } else {
                RETRY_AFTER
            };
            (
                delay,
                Task {
                    attempt: task.attempt + 1,
                    ..task
                },
            )
        } else {
            return self.end_task(&task, &record);
        };
        self.follow_ups += 1;
        self.after(delay, Event::FollowUp(Box::new(next)));
    }

    fn end_task(&mut self, task: &Task, last: &Record) {
        self.judge.count(last);
        if let Origin::Client(client) = task.origin {
            let load = task.load;
            let rng = &mut self.sources[load].clients[client as usize].rng;
            let think = micros(self.scenario.loads[load].think * exponential(rng));
            let pause = if last.fate.is_good() {
                think.max(LEAST_THINK)
            } else {
                BACK_AFTER
            };
            self.after(pause, Event::ClientReady { load, client });
        }
    }
}
