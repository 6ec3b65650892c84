//! One proxy: its shared data, its switches and its etcd client.

use std::collections::HashMap;

use serde_json::{Value, json};
use spillway::admin::{self, Operation};
use spillway::degrade::{Position, SwitchTable, Target, Write};
use spillway::fleet::etcd::{Client, LocalSwitches, Profile};
use spillway::policy::Policy;
use spillway::reply::Reply;
use spillway::store::{MemoryStore, Namespace, Secret};
use spillway::telemetry::Stats;
use spillway::time::Micros;
use spillway::{Call, CallId, CallReply, Context, Effect, RequestId};

pub const PREFIX: &str = "/spillway/shop";

/// What a proxy starts with.
#[derive(Clone, Default)]
pub struct Setup {
    /// A user and a password.
    pub login: Option<(&'static str, &'static str)>,
    /// How far its wall clock is behind.
    pub clock_lag: Micros,
}

/// An operator's order for one of the features `f0` to `f19`.
pub fn order(feature: usize, position: Position) -> Write {
    Write {
        target: Target::Feature(format!("f{feature}")),
        position,
        who: "oncall".into(),
        reason: "a drill".into(),
        ttl: None,
    }
}

fn policy() -> Policy {
    let feature =
        |n| json!({"name": format!("f{n}"), "match": {"path": format!("/f{n}")}, "group": "all"});
    let policy = json!({
        "features": Value::from_iter((0..20).map(feature)),
        "fleet": {"etcd": {"cluster": "etcd", "prefix": PREFIX}},
    });
    Policy::from_plugin_config(policy.to_string().as_bytes()).expect("a valid policy")
}

pub struct Proxy {
    pub log: Vec<String>,
    pub(crate) replies: HashMap<RequestId, Reply>,
    policy: Policy,
    table: SwitchTable,
    fleet: admin::Fleet,
    host: Host,
}

struct Host {
    /// The wall clock when the monotonic one was at 0.
    epoch: Micros,
    store: MemoryStore,
    rng: fastrand::Rng,
    stats: Stats,
    effects: Vec<Effect>,
}

impl Host {
    fn context(&mut self, now: Micros) -> Context<'_> {
        Context {
            now,
            wall: self.epoch + now,
            store: &self.store,
            rng: &mut self.rng,
            stats: &mut self.stats,
            effects: &mut self.effects,
        }
    }
}

impl Proxy {
    pub(crate) fn new(number: usize, setup: &Setup, epoch: Micros) -> Self {
        let (policy, namespace) = (policy(), Namespace::new("shop"));
        let mut rng = fastrand::Rng::with_seed(number as u64);
        let profile = Profile::new(&format!("shop-{number}"), |variable| {
            let (user, password) = setup.login?;
            Some(
                if variable.ends_with("USER") {
                    user
                } else {
                    password
                }
                .into(),
            )
        });
        let etcd = policy.fleet.etcd.as_ref().expect("a policy with etcd");
        let secret = Secret([rng.u64(..), 1]);
        let mut host = Host {
            epoch: epoch - setup.clock_lag,
            store: MemoryStore::default(),
            rng,
            stats: Stats::default(),
            effects: Vec::new(),
        };
        let client = Client::new(&mut host.context(0), &namespace, secret, etcd, profile);
        let mut table = SwitchTable::new(&namespace, &policy);
        table.stagger = client.stagger();
        Self {
            log: Vec::new(),
            replies: HashMap::new(),
            host,
            policy,
            table,
            fleet: admin::Fleet::new(client),
        }
    }

    pub fn position(&self, feature: usize) -> Position {
        self.table
            .overrides()
            .position(&format!("features/f{feature}"))
    }

    pub(crate) fn tick(&mut self, now: Micros) {
        let mut cx = self.host.context(now);
        self.fleet.client.lead(&mut cx);
        // With no traffic, a step can only end overrides, and most of a large fleet's time would go
        // into the others.
        let mut overrides = self.table.overrides().0.iter();
        if overrides.any(|order| order.deadline.is_some()) {
            self.table.step(&mut cx, &self.policy, &[]);
        }
    }

    pub(crate) fn submit(&mut self, now: Micros, id: RequestId, operation: Operation) {
        let reply = self
            .fleet
            .submit(&mut self.host.context(now), id, operation);
        self.replies.extend(reply.map(|reply| (id, reply)));
    }

    pub(crate) fn receive(&mut self, now: Micros, session: u64, reply: CallReply) {
        let mut switches = LocalSwitches::new(&self.policy, &mut self.table);
        let mut cx = self.host.context(now);
        let replies = self
            .fleet
            .on_call_reply(&mut cx, &mut switches, session, reply);
        self.replies.extend(replies);
    }

    pub(crate) fn take_calls(&mut self) -> Vec<(u64, Call)> {
        let mut calls = Vec::new();
        for effect in self.host.effects.drain(..) {
            match effect {
                Effect::Call(CallId::Etcd(session), call) => calls.push((session, call)),
                Effect::Log(_, line) => self.log.push(line),
                other => panic!("an etcd client asked for {other:?}"),
            }
        }
        calls
    }
}
