//! The documents that the admin API answers with.

use serde_json::{Map, Value};

use super::Tally;
use crate::Context;
use crate::degrade::{
    Board, Cause, Condition, Entry, Order, Orders, PoolView, Target, Write, describe_trigger,
    timestamp,
};
use crate::json::{joined, object};
use crate::policy::{
    Feature, Kill, Limit, Mode, OutsideSignal, Policy, Role, ShedRule, SignalSource, Token, Trigger,
};
use crate::signals::{Reading, Values};
use crate::time::{MILLISECOND, Micros};

const CALLERS_SHOWN: usize = 10;

const OBSERVE_NOTE: &str = "What is in observe mode changes no traffic. A pool in that mode forms \
    no queue, so queue depth, queue delay and whatever depends on them cannot be predicted.";

/// All that `/status` is drawn from.
pub struct Status<'a> {
    pub policy: &'a Policy,
    pub board: &'a Board,
    pub signals: &'a Values,
    pub tally: &'a Tally,
    /// Each fleet rule, and why the rate limit service fails it.
    pub quota_faults: &'a [(&'a str, Option<String>)],
    /// Every pool, in the order of their indexes.
    pub pools: &'a [PoolView<'a>],
}

impl Status<'_> {
    pub fn document(&self, cx: &Context, viewer: &Token) -> Value {
        let (policy, now) = (self.policy, cx.now);
        let ranking = self.tally.ranking(cx.store, now);
        let pools = (0..)
            .zip(self.pools)
            .map(|(index, pool)| self.pool(cx, index, pool));
        let features = self.board.features(policy, now);
        let rules = self.board.rules(policy, now);
        let signals = policy.signals.iter().enumerate();
        let signals =
            signals.map(|(index, it)| signal(it, &self.signals.get(cx.store, index), now));
        let throttled = ranking.callers.iter().take(CALLERS_SHOWN);
        let role = match viewer.role {
            Role::Viewer => "viewer",
            Role::Operator => "operator",
        };
        let observes = self.pools.iter().any(|it| it.policy.mode == Mode::Observe);
        let orders = self.board.orders();
        object!({
            "name": policy.name,
            "mode": mode(policy.mode),
            "note": (observes || policy.mode == Mode::Observe).then_some(OBSERVE_NOTE),
            "scope": "proxy",
            "time": timestamp(cx.wall),
            "counting_since": ranking.since.map(timestamp),
            "token": object!({"name": viewer.name, "role": role}),
            "pools": Value::from_iter(pools),
            "features": Value::from_iter(features.map(|(it, state)| self.feature(it, &state))),
            "brownout": object!({
                "state": orders.position(Target::BROWNOUT).name(),
                "order": orders.get(Target::BROWNOUT).map(order),
            }),
            "shed": object!({
                "class": orders.position(Target::SHED).name(),
                "order": orders.get(Target::SHED).map(order),
                "rules": Value::from_iter(rules.map(|(it, state)| self.rule(it, &state))),
            }),
            "signals": Value::from_iter(signals),
            "quotas": Value::from_iter(self.quota_faults.iter().map(|(rule, error)| {
                object!({"rule": rule, "error": error})
            })),
            "throttled": Value::from_iter(throttled.map(|it| {
                object!({"caller": it.caller, "rule": it.rule, "count": it.count()})
            })),
        })
    }

    fn pool(&self, cx: &Context, index: u32, pool: &PoolView) -> Value {
        let load = &pool.readings;
        let algorithm = match pool.policy.limit {
            Limit::Auto { .. } => "auto",
            Limit::Aimd { .. } => "aimd",
            Limit::Fixed(_) => "fixed",
            Limit::None => "none",
        };
        let mut outcomes = Map::new();
        for (outcome, count) in self.tally.outcomes(cx.store, index) {
            outcomes.insert(outcome.to_owned(), count.into());
        }
        let brownout = self.board.brownout(self.policy, pool, cx.now);
        let when = pool
            .policy
            .brownout
            .as_ref()
            .and_then(|it| it.when.as_ref());
        object!({
            "name": pool.name,
            "mode": mode(pool.policy.mode),
            "algorithm": algorithm,
            "limit": (pool.policy.limit != Limit::None).then_some(load.limit),
            "in_flight": load.in_flight,
            "queue_depth": load.queue_depth,
            "queue_size": load.queue_size,
            "queue_delay_ms": millis(load.queue_delay),
            "latency_p95_ms": millis(load.health.latency_p95),
            "latency_p99_ms": millis(load.health.latency_p99),
            "shed_ratio": load.health.shed_ratio,
            "error_ratio": load.health.error_ratio,
            "brownout": self.switch(&brownout, ("off", "on"), when),
            "outcomes": outcomes,
        })
    }

    fn feature(&self, feature: &Feature, condition: &Condition) -> Value {
        let kill = match feature.kill {
            Kill::Hard => "hard",
            Kill::Soft => "soft",
        };
        let path = Target::feature_path(&feature.name);
        let own = object!({
            "name": feature.name,
            "mode": mode(feature.mode),
            "kill": kill,
            "group": feature.group,
            "owner": feature.owner,
            "effect": feature.effect,
            "order": self.board.orders().get(&path).map(order),
        });
        let when = feature.when.as_ref();
        joined(own, self.switch(condition, ("live", "killed"), when))
    }

    fn rule(&self, rule: &ShedRule, condition: &Condition) -> Value {
        let own = object!({"name": rule.name, "mode": mode(rule.mode)});
        joined(own, self.switch(condition, ("off", "on"), Some(&rule.when)))
    }

    fn switch(&self, it: &Condition, (off, on): (&str, &str), when: Option<&Trigger>) -> Value {
        let state = match (it.recovering, it.share > 0.0) {
            (true, _) => "recovering",
            (false, true) => on,
            (false, false) => off,
        };
        let cause = it.cause.map(|cause| match cause {
            Cause::Operator => "operator",
            Cause::Policy => "policy",
            Cause::Trigger => "trigger",
        });
        object!({
            "state": state,
            "percent": it.percent(),
            "cause": cause,
            "pools": it.pools,
            "when": when.map(|trigger| describe_trigger(self.policy, trigger)),
        })
    }
}

pub fn audit_document(entries: &[Entry]) -> Value {
    object!({"entries": entries})
}

/// The answer to a write. `orders` are as it left them.
pub fn receipt(policy: &Policy, write: &Write, orders: &Orders, entry: Option<&Entry>) -> Value {
    let switches = write.target.switches(policy);
    let field = write.target.field();
    let order = switches.first().and_then(|switch| orders.get(switch));
    object!({
        "switch": write.target.path(),
        field: write.position.name(),
        "changed": entry.is_some(),
        "expires": order.and_then(Order::expires_at).map(timestamp),
        "scope": "proxy",
    })
}

fn order(order: &Order) -> Value {
    object!({
        "state": order.state.name(),
        "who": order.who,
        "reason": order.reason,
        "time": timestamp(order.at),
        "expires": order.expires_at().map(timestamp),
    })
}

fn signal(signal: &OutsideSignal, reading: &Reading, now: Micros) -> Value {
    let source = match &signal.source {
        SignalSource::ResponseHeader(name) => format!("header {name}"),
        SignalSource::Orca(field) => format!("ORCA {field}"),
        SignalSource::Prometheus { query, .. } => format!("Prometheus {query}"),
    };
    object!({
        "name": signal.name,
        "source": source,
        "value": reading.last.map(|(value, _)| value),
        "age_ms": reading.last.map(|(_, at)| now.saturating_sub(at) / MILLISECOND),
        "stale": reading.fresh(signal, now).is_none(),
        "problem": reading.problem,
    })
}

fn mode(mode: Mode) -> &'static str {
    match mode {
        Mode::Enforce => "enforce",
        Mode::Observe => "observe",
    }
}

fn millis(span: Micros) -> f64 {
    span as f64 / MILLISECOND as f64
}
