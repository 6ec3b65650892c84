mod default_brownout;
mod orders;
mod recovery;
mod triggers;

use serde_json::{Value, json};

use super::*;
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
    board: Board,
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
            board: Board::new(&World::namespace(), &policy),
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
        self.board = Board::new(&World::namespace(), &self.policy);
        self.board.refresh(&mut self.world.context(), &self.policy);
    }

    /// An arrival at each pool.
    fn notice(&mut self) {
        for pool in views(&self.policy, self.a, self.b) {
            self.board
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
            self.signals.hear(&self.policy, self.world.now, &header);
            self.signals.share(&self.world.context());
            let watched = self.board.watched_pools(&self.policy);
            let mut pools = Vec::from(views(&self.policy, self.a, self.b));
            pools.retain(|pool| watched.iter().any(|name| name == pool.name));
            self.board
                .step(&mut self.world.context(), &self.policy, &pools);
        }
    }

    fn ask(&mut self, headers: &[(&str, &str)]) -> (Ruling, Marks) {
        let [pool, _] = views(&self.policy, self.a, self.b);
        let cx = &mut self.world.context();
        let ruling = with_request(&self.policy, headers, |request| {
            self.board.rule_on(cx, &self.policy, request, Some(&pool))
        });
        let marks = (self.board).marks(cx, &self.policy, &ruling.features, Some(&pool));
        (ruling, marks)
    }

    fn get(&mut self, path: &str) -> (Ruling, Marks) {
        self.ask(&[(":method", "GET"), (":path", path)])
    }

    fn blocks(&mut self, path: &str) -> bool {
        self.get(path).0.block.is_some()
    }

    fn is_browned_out(&mut self) -> bool {
        self.get("/").1.brownout.is_some()
    }

    fn order(&mut self, target: Target, position: Position, ttl: Option<Micros>) -> Vec<Entry> {
        let write = Write {
            target,
            position,
            who: "oncall".to_owned(),
            reason: "a drill".to_owned(),
            ttl,
        };
        let (policy, wall) = (&self.policy, self.world.context().wall);
        let edit = |orders: &mut Orders| Vec::from_iter(orders.apply(policy, &write, wall));
        let entries = self
            .board
            .edit_orders(&mut self.world.context(), policy, edit);
        entries.unwrap()
    }

    fn trail(&self) -> Vec<Entry> {
        self.board.trail().read(&self.world.store)
    }

    /// As in `features/recs killed`.
    fn story(&self) -> Vec<String> {
        let entries = self.trail().into_iter();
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
