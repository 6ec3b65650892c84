//! Runs a [`Worker`] on a [`Host`]: Envoy, or the simulator's model of it.

use std::rc::Rc;

use crate::admin::{self, PendingWrite, Problem};
use crate::admission::{Decision, Event, Worker};
use crate::fleet::etcd::Profile;
use crate::policy::{Mode, Policy, PolicyError};
use crate::reply::{BROWNOUT, FEATURE_DISABLED};
use crate::request::{Attributes, Header, Request};
use crate::store::{self, Namespace, Store};
use crate::telemetry::{Series, Stats};
use crate::time::Micros;
use crate::{Call, CallId, CallReply, Context, Effect, RequestId, Topic};

/// Envoy runs a callback's replies and resumes recursively once it returns, and about 270 of them
/// overflow the stack.
const DECISIONS_PER_WAKE: usize = 32;

/// Enough for a list of a few hundred rules. Every worker spends them as it loads the policy.
const RULE_COMPARISONS: usize = 500_000;
const MOST_RULES_LOGGED: usize = 10;

const MARKS: [&str; 2] = [BROWNOUT, FEATURE_DISABLED];

const UNVERIFIED_ADDRESS: &str = "Envoy takes the client's address from X-Forwarded-For, which clients can forge, so such \
    requests count as one caller and match no `source`. Set `use_remote_address: true` on the listener, or \
    `address.trusted_hops` in the policy, or name a `caller`.";

/// All that the filter needs of one of a proxy's threads.
pub trait Host {
    /// The monotonic clock, which agrees across threads.
    fn now(&self) -> Micros;
    fn wall(&self) -> Micros;
    fn store(&self) -> &dyn Store;
    fn profile(&self) -> Profile;
    /// From the request whose headers are being decided.
    fn remove_request_header(&mut self, name: &str);
    /// Receives the wakes for this mailbox from now on.
    fn listen(&mut self, mailbox: u32);
    fn wake(&mut self, mailbox: u32, topic: Topic);
    fn set_tick(&mut self, period: Micros);
    /// False if the call failed at once, so that no reply will come.
    fn call(&mut self, id: CallId, call: &Call) -> bool;
    fn publish(&mut self, series: &mut Series);
    fn log(&mut self, level: log::Level, line: &str);
}

/// If its worker cannot join the others, it decides nothing, and the host lets requests through.
pub struct Driver {
    policy: Rc<Policy>,
    namespace: Namespace,
    configured_at: Micros,
    /// The last reading of the clock.
    now: Micros,
    worker: Option<Worker>,
    mailbox: u32,
    /// The wall clock less the monotonic one, as of the last tick. It saves a host call each callback.
    wall_offset: Micros,
    rng: fastrand::Rng,
    stats: Stats,
    effects: Vec<Effect>,
    /// A call made from a request's callback would die with that request, unanswered. So calls wait
    /// here for a callback that belongs to none.
    unsent: Vec<(CallId, Call)>,
    has_warned_of_address: bool,
    /// Logged at the first tick, since Envoy also configures policies that it then throws away.
    unreachable_rules: Vec<PolicyError>,
}

impl Driver {
    pub fn new(host: &impl Host, policy: Rc<Policy>, namespace: Namespace, seed: u64) -> Self {
        let configured_at = host.now();
        Self {
            unreachable_rules: policy.unreachable_rules(RULE_COMPARISONS),
            policy,
            namespace,
            configured_at,
            now: configured_at,
            worker: None,
            mailbox: 0,
            wall_offset: host.wall().wrapping_sub(configured_at),
            rng: fastrand::Rng::with_seed(seed),
            stats: Stats::default(),
            effects: Vec::new(),
            unsent: Vec::new(),
            has_warned_of_address: false,
        }
    }

    /// Removes admin tokens and forged marks, and then decides.
    pub fn on_request(
        &mut self,
        host: &mut impl Host,
        id: RequestId,
        headers: &[Header],
        attributes: &dyn Attributes,
        has_body: bool,
    ) -> Option<Decision> {
        let policy = Rc::clone(&self.policy);
        let mut request = Request::new(headers, attributes, &policy.identity);
        if let Some(admin) = &policy.admin {
            admin::credential_headers(admin, &request)
                .for_each(|it| host.remove_request_header(it));
        }
        // Only those present, since even removing an absent header clears Envoy's route cache.
        if has_marks(&request) && are_marks_forged(&policy, &request) {
            let forged = MARKS
                .into_iter()
                .filter(|mark| request.header(mark).is_some());
            forged.for_each(|mark| host.remove_request_header(mark));
            let is_kept = |(name, _): &Header| MARKS.iter().all(|mark| mark.as_bytes() != *name);
            let kept = Vec::from_iter(headers.iter().copied().filter(is_kept));
            // Read afresh, since a mark could have chosen the route or a rule.
            return self.on_request(host, id, &kept, attributes, has_body);
        }
        request.has_body = has_body;
        self.decide(host, id, &request)
    }

    /// Any later callback of a request. It costs no host call if the worker is done with that request.
    pub fn on_event(
        &mut self,
        host: &mut impl Host,
        id: RequestId,
        event: Event,
    ) -> Option<Decision> {
        if self.worker.as_ref()?.needs_time_for(id)? {
            self.now = host.now();
        }
        self.resume(host, |worker, cx| worker.on_event(cx, id, event))?
    }

    pub fn on_admin_body(
        &mut self,
        host: &mut impl Host,
        id: RequestId,
        pending: &PendingWrite,
        body: Result<Vec<u8>, Problem>,
    ) -> Option<Decision> {
        self.run(host, |worker, cx| {
            worker.on_admin_body(cx, id, pending, body)
        })
    }

    /// Whether this is an admin call that has yet to be answered. Any other response to it must be
    /// held back.
    pub fn owes_reply(&self, id: RequestId) -> bool {
        self.worker.as_ref().is_some_and(|it| it.owes_reply(id))
    }

    pub fn on_tick(&mut self, host: &mut impl Host) {
        self.wall_offset = host.wall().wrapping_sub(host.now());
        self.run(host, Worker::on_tick);
        self.log_unreachable_rules(host);
        self.send_calls(host);
        self.stats.flush(|series| host.publish(series));
    }

    /// Gives paused requests to resume or answer.
    pub fn on_wake(&mut self, host: &mut impl Host, topic: Topic) -> Vec<(RequestId, Decision)> {
        let decided = self.run(host, |it, cx| it.on_wake(cx, topic, DECISIONS_PER_WAKE));
        self.send_calls(host);
        decided.unwrap_or_default()
    }

    pub fn on_call_reply(&mut self, host: &mut impl Host, id: CallId, reply: CallReply) {
        self.run(host, |worker, cx| worker.on_call_reply(cx, id, reply));
        self.send_calls(host);
    }

    /// Call when the policy is withdrawn.
    pub fn leave(&mut self, host: &mut impl Host) {
        if self.worker.is_some() {
            self.run(host, Worker::leave);
            self.stats.clear_alarms();
            self.stats.flush(|series| host.publish(series));
        }
    }

    fn decide(
        &mut self,
        host: &mut impl Host,
        id: RequestId,
        request: &Request,
    ) -> Option<Decision> {
        let decision = self.run(host, |worker, cx| worker.on_request(cx, id, request))?;
        if request.address_was_unverified()
            && !std::mem::replace(&mut self.has_warned_of_address, true)
            && self.namespace.is_first_to(host.store(), "warn-of-address")
        {
            host.log(log::Level::Warn, UNVERIFIED_ADDRESS);
        }
        decision
    }

    /// One worker logs them, once for each policy.
    fn log_unreachable_rules(&mut self, host: &mut impl Host) {
        let rules = std::mem::take(&mut self.unreachable_rules);
        if rules.is_empty() {
            return;
        }
        let key = self.namespace.key("unreachable-rules.1", "");
        let policy = self.policy.fingerprint.to_le_bytes();
        let claim = |logged: &[u8]| (Some(policy.to_vec()), logged != policy);
        if store::update(host.store(), &key, claim) == Ok(true) {
            for rule in rules.iter().take(MOST_RULES_LOGGED) {
                host.log(log::Level::Warn, &format!("policy: {rule}"));
            }
        }
    }

    /// Runs the worker, and carries out its effects.
    fn run<T>(
        &mut self,
        host: &mut impl Host,
        act: impl FnOnce(&mut Worker, &mut Context) -> T,
    ) -> Option<T> {
        self.now = host.now();
        if self.worker.is_none() {
            self.join(host);
        }
        self.resume(host, act)
    }

    /// The same at the last reading of the clock.
    fn resume<T>(
        &mut self,
        host: &mut impl Host,
        act: impl FnOnce(&mut Worker, &mut Context) -> T,
    ) -> Option<T> {
        let (worker, mut cx) = self.parts(host);
        let result = worker.as_mut().map(|worker| act(worker, &mut cx));
        if !self.effects.is_empty() {
            self.carry_out_effects(host);
        }
        result
    }

    #[cold]
    fn join(&mut self, host: &impl Host) {
        let (policy, namespace) = (Rc::clone(&self.policy), self.namespace.clone());
        let configured_at = self.configured_at;
        let (worker, mut cx) = self.parts(host);
        *worker = Worker::join(&mut cx, policy, &namespace, configured_at, || {
            host.profile()
        })
        .ok();
        if worker.is_none() {
            cx.stats.count("spillway_faults_total", &[]);
        }
    }

    fn parts<'a>(&'a mut self, host: &'a impl Host) -> (&'a mut Option<Worker>, Context<'a>) {
        let cx = Context {
            now: self.now,
            wall: self.now.wrapping_add(self.wall_offset),
            store: host.store(),
            rng: &mut self.rng,
            stats: &mut self.stats,
            effects: &mut self.effects,
        };
        (&mut self.worker, cx)
    }

    fn carry_out_effects(&mut self, host: &mut impl Host) {
        for effect in self.effects.drain(..) {
            match effect {
                Effect::Listen { mailbox } => {
                    self.mailbox = mailbox;
                    host.listen(mailbox);
                }
                Effect::Wake { mailbox, topic } => host.wake(mailbox, topic),
                Effect::TickIn(delay) => host.set_tick(delay),
                Effect::Log(level, line) => host.log(level, &line),
                Effect::Call(id, call) => {
                    if self.unsent.is_empty() {
                        host.wake(self.mailbox, Topic::Outbox);
                    }
                    self.unsent.push((id, call));
                }
            }
        }
    }

    fn send_calls(&mut self, host: &mut impl Host) {
        for (id, call) in std::mem::take(&mut self.unsent) {
            if !host.call(id, &call) {
                self.run(host, |it, cx| it.on_call_reply(cx, id, CallReply::Failed));
            }
        }
    }
}

fn has_marks(request: &Request) -> bool {
    request.header(BROWNOUT).is_some() || request.header(FEATURE_DISABLED).is_some()
}

fn are_marks_forged(policy: &Policy, request: &Request) -> bool {
    policy.mode == Mode::Enforce
        && !(policy.trust_marks.as_ref()).is_some_and(|it| it.holds(request))
}
