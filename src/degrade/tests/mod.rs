mod default_brownout;
mod overrides;
mod pool_log;
mod recovery;
mod triggers;

use serde_json::{Value, json};

use super::*;
use crate::control::Reason;
use crate::policy::Policy;
use crate::policy::testing::policy;
use crate::signals::Signals;
use crate::testing::{World, with_request};
use crate::time::{MILLISECOND, Micros, SECOND};

const STEP: Micros = 100 * MILLISECOND;

/// A proxy with the pools `a` and `b`, whose readings the test sets. Requests go to `a`.
struct Proxy {
    world: World,
    policy: Policy,
    table: SwitchTable,
    signals: Signals,
    a: Readings,
    b: Readings,
    /// What the service sends in every response header that the policy watches.
    reported: Option<f64>,
}

impl Proxy {
    fn new(json: Value) -> Self {
        let (world, policy) = (World::default(), policy(&json.to_string()));
        Self {
            table: SwitchTable::new(&World::namespace(), &policy),
            signals: Signals::new(&World::namespace(), &policy),
            world,
            policy,
            a: Readings::default(),
            b: Readings::default(),
            reported: None,
        }
    }

    fn reload(&mut self, json: Value) {
        self.policy = policy(&json.to_string());
        self.table = SwitchTable::new(&World::namespace(), &self.policy);
        self.table.refresh(&mut self.world.context(), &self.policy);
    }

    /// An arrival at each pool.
    fn notice(&mut self) {
        for pool in views(&self.policy, self.a, self.b) {
            self.table
                .notice(&mut self.world.context(), &self.policy, &pool);
        }
    }

    fn set_depth(&mut self, depth: u32) {
        self.a.queue_depth = depth;
        self.notice();
    }

    fn run(&mut self, span: Micros) {
        for _ in 0..span / STEP {
            self.world.now += STEP;
            self.notice();
            let header = |_: &str| self.reported.map(|value| value.to_string().into_bytes());
            self.signals
                .read_response(&self.policy, self.world.now, &header);
            self.signals.share(&self.world.context());
            let watched = self.table.watched_pools(&self.policy);
            let mut pools = Vec::from(views(&self.policy, self.a, self.b));
            pools.retain(|pool| watched.iter().any(|name| name == pool.name));
            self.table
                .step(&mut self.world.context(), &self.policy, &pools);
        }
    }

    fn ask(&mut self, headers: &[(&str, &str)]) -> (SwitchDecision, Marks) {
        let [pool, _] = views(&self.policy, self.a, self.b);
        let cx = &mut self.world.context();
        let decision = with_request(&self.policy, headers, |request| {
            self.table
                .current()
                .decide(cx, &self.policy, request, Some(&pool))
        });
        let marks =
            (self.table)
                .current()
                .marks(cx, &self.policy, &decision.candidates, Some(&pool));
        (decision, marks)
    }

    fn get(&mut self, path: &str) -> (SwitchDecision, Marks) {
        self.ask(&[(":method", "GET"), (":path", path)])
    }

    fn blocks(&mut self, path: &str) -> bool {
        self.get(path).0.block.is_some()
    }

    fn is_browned_out(&mut self) -> bool {
        self.get("/").1.brownout.is_some()
    }

    fn write(
        &mut self,
        target: Target,
        position: Position,
        ttl: Option<Micros>,
    ) -> Vec<AuditEntry> {
        let write = Write {
            target,
            position,
            who: "oncall".to_owned(),
            reason: "a drill".to_owned(),
            ttl,
        };
        let (policy, wall) = (&self.policy, self.world.context().wall);
        let edit =
            |overrides: &mut Overrides| Vec::from_iter(overrides.apply(policy, &write, wall));
        let entries = self
            .table
            .edit_overrides(&mut self.world.context(), policy, edit);
        entries.unwrap()
    }

    fn audit_trail(&self) -> Vec<AuditEntry> {
        self.table.audit_trail().read(&self.world.store)
    }

    /// As in `features/recs killed`.
    fn changes(&self) -> Vec<String> {
        let entries = self.audit_trail().into_iter();
        entries
            .map(|it| format!("{} {}", it.switch, it.after))
            .collect()
    }
}

fn views(policy: &Policy, a: Readings, b: Readings) -> [PoolView<'_>; 2] {
    [("a", a), ("b", b)].map(|(name, readings)| PoolView {
        name,
        policy: &policy.default_pool,
        readings,
        position: Position::Auto,
        reason: Reason::Calm,
        is_unaffected: false,
    })
}

/// On the path `/NAME`. It is killed at a depth of `enter`, and back a second after a depth of 5.
fn feature(name: &str, enter: u32, ramp: &str) -> Value {
    json!({
        "name": name,
        "match": {"path_prefix": format!("/{name}")},
        "when": {"enter": enter, "exit": 5, "hold": "1s"},
        "ramp": ramp,
    })
}

fn recs() -> Target {
    Target::Feature("recs".to_owned())
}
