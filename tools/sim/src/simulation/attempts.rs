//! An attempt's way from its client through a proxy to a service, and back.

use spillway::RequestId;
use spillway::admission::Action;
use spillway::reply::Reply;
use spillway::time::{Micros, SECOND};

use super::{Event, Simulation};
use crate::outcome::{Fate, Record};
use crate::proxy::Input;
use crate::scenario::micros;

/// Between a proxy and a service. A slot is taken for this much longer than a worker is.
const ROUND_TRIP: Micros = 200;

pub(super) struct Attempt {
    record: Record,
    is_degraded: bool,
    /// Its response has begun and goes on.
    is_streaming: bool,
}

impl Simulation<'_> {
    pub(super) fn plan_arrival(&mut self, load: usize) {
        let end = micros(self.scenario.seconds);
        if let Some(at) = self.clients[load].next_arrival().filter(|&at| at < end) {
            self.agenda.add(at, Event::Arrival { load });
        }
    }

    pub(super) fn arrive(&mut self, load: usize) {
        self.plan_arrival(load);
        let caller = self.clients[load].pick_caller();
        self.send(load, caller, 1, self.now);
    }

    pub(super) fn retry(&mut self, last: Record) {
        self.retries_due -= 1;
        self.send(last.load, last.caller, last.attempt + 1, last.due);
    }

    fn send(&mut self, load: usize, caller: u32, attempt: u32, due: Micros) {
        self.last_id += 1;
        let id = self.last_id;
        let clients = &mut self.clients[load];
        let (proxy, thread) = clients.pick_route(&self.scenario);
        self.proxies[proxy].post(thread, Input::Request(id, clients.head(caller, attempt)));
        let deadline = micros(clients.load.deadline);
        self.after(deadline, Event::GiveUp(id));
        let record = Record {
            load,
            caller,
            proxy,
            thread,
            attempt,
            due,
            sent: self.now,
            forwarded: None,
            ended: self.now,
            fate: Fate::Late,
            shed_reason: None,
        };
        let attempt = Attempt {
            record,
            is_degraded: false,
            is_streaming: false,
        };
        self.attempts.insert(id, attempt);
    }

    pub(super) fn act_on(&mut self, id: RequestId, action: Action) {
        match action {
            Action::Pass(marks) => self.forward(id, !marks.is_empty()),
            Action::Pause => {}
            // Loads send no bodies, so an admin write waits until its client leaves.
            Action::ReadBody(_) => {}
            Action::Reply(reply) => self.refuse(id, &reply),
        }
    }

    fn forward(&mut self, id: RequestId, is_degraded: bool) {
        // A stalled thread may decide on a request whose client has left.
        let Some(attempt) = self.attempts.get_mut(&id) else {
            return;
        };
        attempt.is_degraded = is_degraded;
        attempt.record.forwarded = Some(self.now);
        self.judge.count_forwarded(attempt.record.proxy);
        let load = &self.clients[attempt.record.load].load;
        let server = &mut self.servers[load.service];
        if let Some(status) = server.instant_failure() {
            self.respond_soon(id, status);
        } else if let Some(poll) = load.poll {
            self.after(micros(poll), Event::Respond(id, 200));
        } else {
            server.accept(self.now, id, is_degraded);
            self.judge
                .count_in_service(load.service, server.in_flight());
        }
    }

    fn refuse(&mut self, id: RequestId, reply: &Reply) {
        let header = |name: &str| {
            let found = reply
                .headers
                .iter()
                .find(|(other, _)| other.eq_ignore_ascii_case(name));
            found.map(|(_, value)| value.clone())
        };
        let Some(attempt) = self.attempts.get_mut(&id) else {
            return;
        };
        attempt.record.shed_reason = header("x-shed");
        let fate = match (&attempt.record.shed_reason, header("x-feature-disabled")) {
            (Some(_), _) => Fate::Shed,
            (None, Some(_)) => Fate::Killed,
            (None, None) => Fate::Throttled,
        };
        let retry_after = header("retry-after").and_then(|seconds| seconds.parse().ok());
        self.conclude(id, fate, retry_after.unwrap_or(0) * SECOND);
        self.close(id);
    }

    pub(super) fn respond_soon(&mut self, id: RequestId, status: u16) {
        self.after(ROUND_TRIP, Event::Respond(id, status));
    }

    pub(super) fn respond(&mut self, id: RequestId, status: u16) {
        let Some(attempt) = self.attempts.get_mut(&id) else {
            return;
        };
        let record = &attempt.record;
        self.proxies[record.proxy].post(record.thread, Input::Response(id, status));
        let stream = micros(self.clients[record.load].load.stream);
        let fate = match status {
            200 if attempt.is_degraded => Fate::Degraded,
            200 => Fate::Served,
            _ => Fate::Failed,
        };
        attempt.is_streaming = true;
        self.conclude(id, fate, 0);
        if stream > 0 && fate.is_good() {
            self.after(stream, Event::EndStream(id));
        } else {
            self.close(id);
        }
    }

    pub(super) fn give_up(&mut self, id: RequestId) {
        if self
            .attempts
            .get(&id)
            .is_some_and(|attempt| !attempt.is_streaming)
        {
            self.conclude(id, Fate::Late, 0);
            self.close(id);
        }
    }

    /// The client knows how its attempt went, and retries or is counted.
    fn conclude(&mut self, id: RequestId, fate: Fate, retry_after: Micros) {
        let record = Record {
            fate,
            ended: self.now,
            ..self.attempts[&id].record.clone()
        };
        (self.observer)(&record);
        let load = &self.clients[record.load].load;
        if fate.is_good() || fate == Fate::Killed || record.attempt > load.retries {
            return self.judge.count(&record, load.service);
        }
        let delay = if load.obeys_retry_after {
            retry_after
        } else {
            ROUND_TRIP
        };
        self.retries_due += 1;
        self.after(delay, Event::Retry(Box::new(record)));
    }

    pub(super) fn close(&mut self, id: RequestId) {
        if let Some(Attempt { record, .. }) = self.attempts.remove(&id) {
            if record.forwarded.is_some() {
                self.judge.count_closed(record.proxy);
            }
            // Through the agenda, since the proxy may have had its run for this instant.
            let (proxy, thread, input) = (record.proxy, record.thread, Input::Done(id));
            self.after(
                0,
                Event::Callback {
                    proxy,
                    thread,
                    input,
                },
            );
        }
    }
}
