//! Runs a worker's turns, and carries out their effects.

use std::rc::Rc;
use std::time::Duration;

use proxy_wasm::hostcalls;
use proxy_wasm::types::MapType;

use super::abi;
use super::calls::Calls;
use super::host::{self, Host};
use super::metrics::Metrics;
use super::profile;
use super::upload::Uploads;
use super::wakes::Wakes;
use crate::admin::Problem;
use crate::admission::{Action, Decision, Worker};
use crate::policy::Policy;
use crate::store::Namespace;
use crate::telemetry::Stats;
use crate::time::Micros;
use crate::{CallReply, Context, Effect, RequestId};

/// What a root shares with its streams.
pub struct Driver {
    pub calls: Calls,
    pub uploads: Uploads,
    pub policy: Rc<Policy>,
    name: String,
    namespace: Namespace,
    configured_at: Micros,
    worker: Option<Worker>,
    /// The wall clock less the monotonic one, as of the last tick: it saves a host call a turn.
    wall_offset: Micros,
    rng: fastrand::Rng,
    stats: Stats,
    effects: Vec<Effect>,
    metrics: Metrics,
    wakes: Wakes,
}

impl Driver {
    pub fn new(policy: Policy) -> Self {
        let name = policy.name.clone().unwrap_or_else(host::plugin_name);
        let namespace = Namespace::new(&name);
        let configured_at = host::monotonic_time();
        Self {
            metrics: Metrics::new(name.clone(), policy.telemetry.labels),
            policy: Rc::new(policy),
            calls: Calls::default(),
            uploads: Uploads::default(),
            wakes: Wakes::new(namespace.clone()),
            worker: None,
            wall_offset: host::wall_time().wrapping_sub(configured_at),
            rng: fastrand::Rng::with_seed(host::random_seed()),
            stats: Stats::default(),
            effects: Vec::new(),
            name,
            namespace,
            configured_at,
        }
    }

    /// Runs one turn. `None` means that the worker could not join the others, and the caller then
    /// lets its request through.
    pub fn run<T>(&mut self, act: impl FnOnce(&mut Worker, &mut Context) -> T) -> Option<T> {
        let now = host::monotonic_time();
        let mut cx = Context {
            now,
            wall: now.wrapping_add(self.wall_offset),
            store: &Host,
            rng: &mut self.rng,
            stats: &mut self.stats,
            effects: &mut self.effects,
        };
        if self.worker.is_none() {
            self.worker = Worker::join(
                &mut cx,
                Rc::clone(&self.policy),
                self.namespace.clone(),
                self.configured_at,
            )
            .ok();
            if let Some(worker) = &mut self.worker {
                worker.connect_to_etcd(&mut cx, profile::read);
            }
        }
        let result = self.worker.as_mut().map(|worker| act(worker, &mut cx));
        if result.is_none() {
            self.stats.count("spillway_faults_total", &[]);
        }
        if !self.effects.is_empty() {
            self.carry_out_effects();
        }
        result
    }

    /// A turn in one of the root's own callbacks, from which calls can be sent.
    pub fn run_in_root<T>(
        &mut self,
        act: impl FnOnce(&mut Worker, &mut Context) -> T,
    ) -> Option<T> {
        let result = self.run(act);
        for id in self.calls.send() {
            self.run(|worker, cx| worker.on_call_reply(cx, id, CallReply::Failed));
        }
        result
    }

    pub fn follows(&self, id: RequestId) -> bool {
        self.worker
            .as_ref()
            .is_some_and(|worker| worker.follows(id))
    }

    pub fn owes_reply(&self, id: RequestId) -> bool {
        self.worker
            .as_ref()
            .is_some_and(|worker| worker.owes_reply(id))
    }

    pub fn tick(&mut self) {
        self.wall_offset = host::wall_time().wrapping_sub(host::monotonic_time());
        self.run_in_root(Worker::on_tick);
        self.flush_stats();
        self.uploads.resume_arrived();
    }

    /// Answers the current stream if it is an admin write that awaits its body, and says so.
    pub fn finish_upload(
        &mut self,
        id: RequestId,
        body: impl FnOnce() -> Result<Vec<u8>, Problem>,
    ) -> bool {
        let Some(intent) = self.uploads.end(id) else {
            return false;
        };
        let decision = self.run(|worker, cx| worker.on_admin_body(cx, id, &intent, body()));
        decision.as_ref().map(apply);
        true
    }

    pub fn leave(&mut self) {
        if self.worker.is_some() {
            self.run(Worker::leave);
            self.stats.clear_alarms();
            self.flush_stats();
        }
    }

    fn flush_stats(&mut self) {
        self.stats.flush(|series| self.metrics.publish(series));
    }

    fn carry_out_effects(&mut self) {
        for effect in self.effects.drain(..) {
            match effect {
                Effect::Listen { mailbox } => self.wakes.listen(mailbox),
                Effect::Wake { mailbox, topic } => self.wakes.send(mailbox, topic),
                Effect::TickIn(delay) => set_tick(delay),
                Effect::Log(level, line) => log::log!(level, "spillway {}: {line}", self.name),
                Effect::Call(id, call) => {
                    if self.calls.unsent.is_empty() {
                        self.wakes.send_to_self();
                    }
                    self.calls.unsent.push((id, call));
                }
            }
        }
    }
}

pub fn set_tick(period: Micros) {
    let _ = hostcalls::set_tick_period(Duration::from_micros(period));
}

/// Applies a decision to the current stream, and says whether its request may go on.
pub fn apply(decision: &Decision) -> bool {
    for (name, value) in &decision.log_fields {
        abi::set_property(name, value);
    }
    match &decision.action {
        Action::Pass(marks) => host::edit_headers(MapType::HttpRequestHeaders, marks),
        Action::Pause | Action::ReadBody(_) => {}
        Action::Reply(reply) => abi::send_reply(reply),
    }
    matches!(decision.action, Action::Pass(_))
}
