//! Draws `/status` from the proxy's state.

use super::api::{self, Status};
use super::breakdown;
use super::counters::Counters;
use crate::Context;
use crate::degrade::{
    Cause, Condition, Override, PoolView, SwitchTable, Target, describe_trigger, timestamp,
};
use crate::policy::{
    Feature, Kill, Limit, Mode, OutsideSignal, Policy, Role, ShedRule, SignalSource, Token, Trigger,
};
use crate::signals::{LastValue, Values};
use crate::store::Namespace;
use crate::time::{MILLISECOND, Micros};

const CALLERS_SHOWN: usize = 10;

const OBSERVE_NOTE: &str = "What is in observe mode changes no traffic. A pool in that mode forms \
    no queue, so queue depth, queue delay and whatever depends on them cannot be predicted.";

/// All that `/status` is drawn from.
pub struct StatusSources<'a> {
    pub namespace: &'a Namespace,
    pub policy: &'a Policy,
    pub table: &'a SwitchTable,
    pub signals: &'a Values,
    pub counters: &'a Counters,
    /// Each fleet rule, and why the rate limit service fails it.
    pub quota_faults: &'a [(&'a str, Option<String>)],
    /// Every pool, with its index.
    pub pools: &'a [(u32, PoolView<'a>)],
}

impl StatusSources<'_> {
    pub fn status(&self, cx: &Context, viewer: &Token) -> Status {
        let (policy, now) = (self.policy, cx.now);
        let (switches, overrides) = (self.table.current(), self.table.overrides());
        let ranking = self.counters.ranking(cx.store, now);
        let pools = self.pools.iter();
        let features = switches.features(policy, now);
        let rules = switches.rules(policy, now);
        let signals = policy.signals.iter().enumerate();
        let signals =
            signals.map(|(index, it)| signal(it, &self.signals.get(cx.store, index), now));
        let quotas = self.quota_faults.iter().map(|(rule, error)| api::Quota {
            rule: (*rule).to_owned(),
            error: error.clone(),
        });
        let throttled = ranking.callers.into_iter().take(CALLERS_SHOWN);
        let throttled = throttled.map(|it| api::Throttled {
            count: it.count(),
            caller: it.caller,
            rule: it.rule,
        });
        let role = match viewer.role {
            Role::Viewer => "viewer",
            Role::Operator => "operator",
        };
        let observes = self
            .pools
            .iter()
            .any(|(_, it)| it.policy.mode == Mode::Observe);
        Status {
            name: policy.name.clone(),
            mode: mode(policy.mode),
            note: (observes || policy.mode == Mode::Observe).then(|| OBSERVE_NOTE.to_owned()),
            scope: api::Scope::Proxy,
            time: timestamp(cx.wall),
            counting_since: ranking.since.map(timestamp),
            token: api::Viewer {
                name: viewer.name.clone(),
                role: role.to_owned(),
            },
            pools: pools.map(|(index, it)| self.pool(cx, *index, it)).collect(),
            features: features
                .map(|(it, state)| self.feature(it, &state))
                .collect(),
            brownout: api::Brownout {
                state: overrides.position(Target::BROWNOUT).name().to_owned(),
                order: overrides.get(Target::BROWNOUT).map(order),
            },
            shed: api::Shed {
                class: overrides.position(Target::SHED).name().to_owned(),
                order: overrides.get(Target::SHED).map(order),
                rules: rules.map(|(it, state)| self.rule(it, &state)).collect(),
            },
            unused_orders: self.unused_orders(),
            signals: signals.collect(),
            quotas: quotas.collect(),
            throttled: throttled.collect(),
            fleet: None,
        }
    }

    fn pool(&self, cx: &Context, index: u32, pool: &PoolView) -> api::Pool {
        let load = &pool.readings;
        let algorithm = match pool.policy.limit {
            Limit::Auto { .. } => "auto",
            Limit::Aimd { .. } => "aimd",
            Limit::Fixed(_) => "fixed",
            Limit::None => "none",
        };
        let brownout = self.table.current().brownout(self.policy, pool, cx.now);
        let when = (pool.policy.brownout.as_ref()).and_then(|it| it.when.as_ref());
        api::Pool {
            name: pool.name.to_owned(),
            mode: mode(pool.policy.mode),
            state: pool.state_name().to_owned(),
            reason: pool.evidence(),
            order: self
                .table
                .overrides()
                .get(&Target::pool_path(pool.name))
                .map(order),
            algorithm: algorithm.to_owned(),
            limit: (pool.limit() != Limit::None).then_some(load.limit),
            in_flight: load.in_flight,
            queue_depth: load.queue_depth,
            queue_size: load.queue_size,
            queue_delay_ms: millis(load.queue_delay),
            latency_p95_ms: millis(load.health.latency_p95),
            latency_p99_ms: millis(load.health.latency_p99),
            shed_ratio: load.health.shed_ratio,
            error_ratio: load.health.error_ratio,
            brownout: self.switch(&brownout, ("off", "on"), when),
            outcomes: self.counters.outcomes(cx.store, index),
            breakdown: breakdown::report(cx, self.namespace, pool),
        }
    }

    fn unused_orders(&self) -> Vec<api::UnusedOrder> {
        let is_unused = |held: &&Override| match Target::parse(&held.switch) {
            Some(Target::Feature(name)) => self.policy.features.iter().all(|it| it.name != name),
            Some(Target::Pool(name)) => self.pools.iter().all(|(_, it)| it.name != name),
            _ => false,
        };
        let unused = self.table.overrides().0.iter().filter(is_unused);
        let listed = unused.map(|held| api::UnusedOrder {
            switch: held.switch.clone(),
            order: order(held),
        });
        listed.collect()
    }

    fn feature(&self, feature: &Feature, condition: &Condition) -> api::Feature {
        let kill = match feature.kill {
            Kill::Hard => "hard",
            Kill::Soft => "soft",
        };
        let path = Target::feature_path(&feature.name);
        api::Feature {
            name: feature.name.clone(),
            mode: mode(feature.mode),
            kill: kill.to_owned(),
            group: feature.group.clone(),
            owner: feature.owner.clone(),
            effect: feature.effect.clone(),
            order: self.table.overrides().get(&path).map(order),
            switch: self.switch(condition, ("live", "killed"), feature.when.as_ref()),
        }
    }

    fn rule(&self, rule: &ShedRule, condition: &Condition) -> api::ShedRule {
        api::ShedRule {
            name: rule.name.clone(),
            mode: mode(rule.mode),
            switch: self.switch(condition, ("off", "on"), Some(&rule.when)),
        }
    }

    fn switch(
        &self,
        it: &Condition,
        (off, on): (&str, &str),
        when: Option<&Trigger>,
    ) -> api::Switch {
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
        api::Switch {
            state: state.to_owned(),
            percent: it.percent(),
            cause: cause.map(str::to_owned),
            pools: it.pools.iter().map(|&name| name.to_owned()).collect(),
            when: when.map(|trigger| describe_trigger(self.policy, trigger)),
        }
    }
}

fn order(held: &Override) -> api::Order {
    api::Order {
        state: held.state.name().to_owned(),
        limit: held.state.limit(),
        who: held.who.clone(),
        reason: held.reason.clone(),
        time: timestamp(held.at),
        expires: held.expires_at().map(timestamp),
    }
}

fn signal(signal: &OutsideSignal, value: &LastValue, now: Micros) -> api::Signal {
    let source = match &signal.source {
        SignalSource::ResponseHeader(name) => format!("header {name}"),
        SignalSource::Orca(field) => format!("ORCA {field}"),
        SignalSource::Prometheus { query, .. } => format!("Prometheus {query}"),
    };
    api::Signal {
        name: signal.name.clone(),
        source,
        value: value.last.map(|(value, _)| value),
        age_ms: value
            .last
            .map(|(_, at)| now.saturating_sub(at) / MILLISECOND),
        stale: value.fresh(signal, now).is_none(),
        problem: value.problem.clone(),
    }
}

fn mode(mode: Mode) -> String {
    let name = match mode {
        Mode::Enforce => "enforce",
        Mode::Observe => "observe",
    };
    name.to_owned()
}

fn millis(span: Micros) -> f64 {
    span as f64 / MILLISECOND as f64
}
