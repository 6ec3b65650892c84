//! A request's way through a simulated proxy to a service, and back.

use spillway::RequestId;
use spillway::admission::Action;
use spillway::reply::Reply;
use spillway::time::{MILLISECOND, Micros};

use super::{Event, Simulation};
use crate::outcome::Marks;
use crate::proxy::Input;
use crate::scenario::micros;
use crate::world::{Answer, Call, Command};

/// Between a proxy and a service. A slot is taken for this much longer than a worker is.
const ROUND_TRIP: Micros = 200;
/// The base of Envoy's back-off between retries.
const MESH_BACK_OFF: Micros = 25 * MILLISECOND;

pub(super) struct Transit {
    call: Call,
    /// By the calling Envoy.
    retries: u32,
    /// The proxy has its head, and has not answered it in full.
    is_in_proxy: bool,
    is_forwarded: bool,
    /// Its client has sent all of its body.
    is_sent: bool,
    is_answered: bool,
}

impl Simulation<'_> {
    pub(super) fn obey(&mut self, command: Command) {
        match command {
            Command::Send(call) => {
                let transit = Transit {
                    call,
                    retries: 0,
                    is_in_proxy: false,
                    is_forwarded: false,
                    is_sent: !call.has_body,
                    is_answered: false,
                };
                self.transits.insert(call.id, transit);
                match self.take_cpu(&call) {
                    0 => self.enter(call.id),
                    delay => self.after(delay, Event::Enter(call.id)),
                }
            }
            Command::EndRequest(id) => {
                if let Some(transit) = self.transits.get_mut(&id) {
                    transit.is_sent = true;
                    self.end_request(id);
                }
            }
            Command::GiveUp(id) => self.close(id, false),
            Command::Respond { id, status, ends } => {
                if let Some(&Transit { call, .. }) = self.transits.get(&id) {
                    let delay = ROUND_TRIP + self.take_cpu(&call);
                    self.after(delay, Event::Respond { id, status, ends });
                }
            }
            Command::EndResponse(id) => {
                if let Some(&Transit { call, .. }) = self.transits.get(&id) {
                    // It must not overtake the head.
                    let delay = ROUND_TRIP + self.backlog(&call);
                    self.after(delay, Event::EndResponse(id));
                }
            }
        }
    }

    /// How long until a request's thread has done all that it was given.
    fn backlog(&self, call: &Call) -> Micros {
        self.busy_until[call.proxy][call.thread].saturating_sub(self.now)
    }

    /// Gives a thread one half of a request's work, and says how long until that is done.
    fn take_cpu(&mut self, call: &Call) -> Micros {
        let delay = self.backlog(call) + micros(self.world.scenario().proxy_cpu / 2.0);
        self.busy_until[call.proxy][call.thread] = self.now + delay;
        delay
    }

    pub(super) fn enter(&mut self, id: RequestId) {
        let Some(transit) = self.transits.get_mut(&id) else {
            return;
        };
        transit.is_in_proxy = true;
        self.proxied += 1;
        if self.proxies.is_empty() {
            return self.forward(id, Marks::default());
        }
        let call = transit.call;
        let head = self.world.head(&call);
        self.post(call.proxy, call.thread, Input::Request(id, head));
    }

    pub(super) fn act_on(&mut self, id: RequestId, action: Action) {
        match action {
            Action::Pass(edits) => {
                let has = |name: &str| edits.iter().any(|it| it.name.eq_ignore_ascii_case(name));
                self.forward(id, Marks::of(has));
            }
            Action::Pause => {}
            // Bodies have no content here, so an admin write waits until its client leaves.
            Action::ReadBody(_) => {}
            Action::Reply(reply) => self.refuse(id, &reply),
        }
    }

    fn forward(&mut self, id: RequestId, marks: Marks) {
        // A stalled thread may decide on a request whose client has left.
        let Some(transit) = self.transits.get_mut(&id) else {
            return;
        };
        transit.is_forwarded = true;
        let call = transit.call;
        self.forwarded[call.proxy] += 1;
        self.peak_forwarded = self.peak_forwarded.max(self.forwarded[call.proxy]);
        self.world.received(id, call.replica, marks);
        self.end_request(id);
    }

    /// Acts once the request is both forwarded and sent in full.
    fn end_request(&mut self, id: RequestId) {
        let Transit {
            call,
            is_forwarded: true,
            is_sent: true,
            ..
        } = self.transits[&id]
        else {
            return;
        };
        if call.has_body {
            self.post(call.proxy, call.thread, Input::RequestEnd(id));
            self.world.received_body(id);
        }
        if let Some(timeout) = self.world.scenario().loads[call.load].route_timeout {
            self.after(micros(timeout), Event::RouteTimeout(id));
        }
    }

    fn refuse(&mut self, id: RequestId, reply: &Reply) {
        let header = |name: &str| {
            let mut headers = reply.headers.iter();
            let found = headers.find(|(other, _)| other.eq_ignore_ascii_case(name));
            found.map(|(_, value)| value.as_str())
        };
        let Some(transit) = self.transits.get_mut(&id) else {
            return;
        };
        let is_retriable = reply.status >= 500 && header("x-envoy-ratelimited").is_none();
        if is_retriable && transit.retries < self.world.scenario().mesh_retries {
            transit.retries += 1;
            transit.is_in_proxy = false;
            let call = transit.call;
            self.report_done(&call, true);
            return self.after(MESH_BACK_OFF, Event::Enter(id));
        }
        self.world.answered(id, Answer::new(reply.status, header));
        self.end_response(id, true);
    }

    pub(super) fn respond(&mut self, id: RequestId, status: u16, ends: bool) {
        let Some(transit) = self.transits.get_mut(&id) else {
            return;
        };
        transit.is_answered = true;
        let call = transit.call;
        self.post(call.proxy, call.thread, Input::Response(id, status));
        self.world.answered(id, Answer::new(status, |_| None));
        if ends {
            self.end_response(id, true);
        }
    }

    /// As Envoy does, it resets a response that has begun.
    pub(super) fn time_out(&mut self, id: RequestId) {
        match self.transits.get(&id) {
            Some(transit) if transit.is_answered => self.end_response(id, false),
            _ => self.respond(id, 504, true),
        }
    }

    pub(super) fn end_response(&mut self, id: RequestId, is_whole: bool) {
        self.world.closed(id, is_whole);
        self.close(id, is_whole);
    }

    fn close(&mut self, id: RequestId, is_whole: bool) {
        let Some(transit) = self.transits.remove(&id).filter(|it| it.is_in_proxy) else {
            return;
        };
        let call = transit.call;
        self.forwarded[call.proxy] -= usize::from(transit.is_forwarded);
        self.report_done(&call, is_whole);
    }

    /// Through the agenda, so that the callbacks already posted for this instant run first.
    fn report_done(&mut self, call: &Call, is_whole: bool) {
        if !self.proxies.is_empty() {
            let (proxy, thread, input) = (call.proxy, call.thread, Input::Done(call.id, is_whole));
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
