//! Services take requests, work and respond. They finish work whose client has left.

use fastrand::Rng;
use spillway::RequestId;
use spillway::time::{Micros, as_seconds};

use super::cluster::Cluster;
use super::server::Server;
use super::task::{Origin, Task};
use super::{Answer, Command, Event, World};
use crate::outcome::{Marks, Record};
use crate::scenario::{Change, Pause, Seconds, Service, micros};

pub(super) struct Job {
    task: Task,
    proxy: usize,
    /// Indices of the cluster and of the server in it that do its work.
    place: (usize, usize),
    awaits_body: bool,
    delay: Micros,
    /// In full, and the share of that which its marks leave.
    work: Seconds,
    share: f64,
}

impl World<'_> {
    /// The head of a request has reached a replica.
    pub fn received(&mut self, id: RequestId, replica: usize, marks: Marks) {
        let Some(attempt) = self.attempts.get_mut(&id) else {
            return;
        };
        let (task, record) = (attempt.task, &mut attempt.record);
        let load = &self.scenario.loads[task.load];
        let service = &self.scenario.services[load.service];
        let server = &self.clusters[load.service].servers[replica];
        let cost = load.cost_at(as_seconds(task.due));
        let mut rng = Rng::with_seed(attempt.seed);
        let chance = rng.f64();
        let (is_hung, is_rejected) = (chance < cost.hung, 1.0 - chance <= cost.rejected);
        record.forwarded = Some(self.now);
        record.marks.add(marks);
        record.met_fault = is_hung || is_rejected || server.is_singled_out();
        let failure = server.instant_failure(rng.f64());
        if let Some(status) = failure.or(is_rejected.then_some(cost.rejection_status)) {
            return self.respond(id, status, true);
        }
        if is_hung {
            return;
        }
        let replayed = match task.origin {
            Origin::Arrival(index) => load.replay.get(index),
            _ => None,
        };
        let job = Job {
            task,
            proxy: record.proxy,
            place: (
                Cluster::index(&self.scenario, load),
                load.backend.map_or(replica, |_| 0),
            ),
            awaits_body: task.depth == 0 && load.upload > 0.0,
            work: replayed.map_or_else(
                || cost.work.unwrap_or(service.work).draw(&mut rng),
                |it| it.work,
            ),
            delay: cost.delay.map_or(0, |delay| micros(delay.draw(&mut rng))),
            share: share_of_work(service, marks),
        };
        record.work += job.work * job.share;
        let (awaits_body, headers_first) = (job.awaits_body, load.headers_first);
        self.jobs.insert(id, job);
        if headers_first {
            self.respond(id, 200, false);
        }
        if !awaits_body {
            self.begin(id);
        }
    }

    /// The end of a request's body has reached its replica.
    pub fn received_body(&mut self, id: RequestId) {
        if let Some(job) = self.jobs.get_mut(&id).filter(|job| job.awaits_body) {
            job.awaits_body = false;
            self.begin(id);
        }
    }

    pub(super) fn drop_unfinished_upload(&mut self, id: RequestId) {
        if self.jobs.get(&id).is_some_and(|job| job.awaits_body) {
            self.jobs.remove(&id);
        }
    }

    fn begin(&mut self, id: RequestId) {
        let job = &self.jobs[&id];
        match (self.scenario.loads[job.task.load].poll, job.delay) {
            (Some(poll), _) => self.after(micros(poll), Event::EndPoll(id)),
            (None, 0) => self.start_work(id),
            (None, delay) => self.after(delay, Event::EndDelay(id)),
        }
    }

    pub(super) fn start_work(&mut self, id: RequestId) {
        let Some(job) = self.jobs.get(&id) else {
            return;
        };
        let (index, server) = job.place;
        let cluster = &mut self.clusters[index];
        cluster.servers[server].accept(self.now, id, job.work * job.share);
        if self.judge.judged.contains(&self.now) {
            cluster.count_work(job.work);
        }
        self.judge.count_in_service(index, cluster.in_flight());
    }

    pub(super) fn finish_work(&mut self) {
        for cluster in 0..self.clusters.len() {
            for server in 0..self.clusters[cluster].servers.len() {
                while let Some(id) = self.clusters[cluster].servers[server].take_done(self.now) {
                    self.call_self_or_complete(id);
                }
            }
        }
    }

    fn call_self_or_complete(&mut self, id: RequestId) {
        let Some(&Job { task, proxy, .. }) = self.jobs.get(&id) else {
            return;
        };
        if task.depth < self.scenario.loads[task.load].self_calls.depth {
            let origin = Origin::Service { job: id, proxy };
            self.send(Task {
                origin,
                depth: task.depth + 1,
                work: 0.0,
                ..task
            });
        } else {
            self.complete(id);
        }
    }

    pub(super) fn end_self_call(&mut self, job: RequestId, inner: &Record) {
        if let Some(outer) = self.attempts.get_mut(&job) {
            outer.record.marks.add(inner.marks);
            outer.record.work += inner.work;
            outer.record.met_fault |= inner.met_fault;
        }
        if inner.fate.is_good() {
            return self.complete(job);
        }
        self.jobs.remove(&job);
        // A response that has begun cannot change its status, so its client is left waiting.
        if !self.scenario.loads[inner.load].headers_first {
            self.respond(job, 502, true);
        }
    }

    pub(super) fn complete(&mut self, id: RequestId) {
        let Some(job) = self.jobs.remove(&id) else {
            return;
        };
        let load = &self.scenario.loads[job.task.load];
        let (stream, has_begun) = (micros(load.stream), load.headers_first);
        if !has_begun {
            self.respond(id, 200, stream == 0);
        }
        if has_begun || stream > 0 {
            self.after(stream, Event::EndStream(id));
        }
    }

    fn respond(&mut self, id: RequestId, status: u16, ends: bool) {
        if !self.bypasses(id) {
            return self
                .commands
                .push_back(Command::Respond { id, status, ends });
        }
        self.answered(id, Answer::new(status, |_| None));
        if ends {
            self.closed(id, true);
        }
    }

    pub(super) fn end_response(&mut self, id: RequestId) {
        if self.bypasses(id) {
            self.closed(id, true);
        } else {
            self.commands.push_back(Command::EndResponse(id));
        }
    }

    pub(super) fn plan_services(&mut self) {
        for (service, model) in self.scenario.services.iter().enumerate() {
            for &change in &model.changes {
                self.agenda
                    .add(micros(change.at), Event::Change { service, change });
            }
            for &pause in &model.pauses {
                self.agenda
                    .add(micros(pause.at), Event::Pause { service, pause });
            }
        }
    }

    pub(super) fn change(&mut self, service: usize, change: Change) {
        let now = self.now;
        for (replica, server) in self.replicas_to_change(service).iter_mut().enumerate() {
            if change.replica.is_none_or(|only| only == replica) {
                server.change(now, change);
            }
        }
    }

    pub(super) fn pause(&mut self, service: usize, pause: Pause) {
        let now = self.now;
        self.replicas_to_change(service)
            .iter_mut()
            .for_each(|server| server.pause(now));
        self.after(micros(pause.seconds), Event::Resume { service });
        let end = micros(self.scenario.seconds);
        if let Some(every) = pause.every.map(micros).filter(|every| now + every < end) {
            self.after(every, Event::Pause { service, pause });
        }
    }

    pub(super) fn resume(&mut self, service: usize) {
        let now = self.now;
        self.replicas_to_change(service)
            .iter_mut()
            .for_each(|server| server.resume(now));
    }

    fn replicas_to_change(&mut self, service: usize) -> &mut [Server] {
        self.judge.count_capacity(self.now, &self.clusters);
        &mut self.clusters[service].servers
    }
}

fn share_of_work(service: &Service, marks: Marks) -> f64 {
    match (marks.brownout, marks.soft_kill) {
        (false, false) => 1.0,
        (true, true) => service
            .doubly_degraded_cost
            .unwrap_or(service.degraded_cost),
        _ => service.degraded_cost,
    }
}
