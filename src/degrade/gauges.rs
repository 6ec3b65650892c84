//! The switches as Envoy stats. One in `observe` mode reads 0, since it changes no traffic.

use super::audit::Entry;
use super::board::Board;
use super::pressure::PoolView;
use super::snapshot::Condition;
use crate::Turn;
use crate::policy::{Mode, Policy};
use crate::time::SECOND;

const BROWNOUT: &str = "spillway_brownout_percent";
const FEATURE: &str = "spillway_feature_killed_percent";
const RULE: &str = "spillway_shed_rule_active";

impl Board {
    pub(super) fn set_gauges(
        &mut self,
        turn: &mut Turn,
        policy: &Policy,
        pools: &[PoolView],
        changes: &[Entry],
    ) {
        if changes.is_empty() && turn.now < self.gauges_due {
            return;
        }
        self.gauges_due = turn.now.saturating_add(SECOND / 2);
        // Envoy keeps a gauge for ever, also when a new policy has dropped its switch.
        for change in changes {
            match change.switch.split_once('/') {
                Some(("features", name)) => turn.stats.gauge(FEATURE, &[("feature", name)], 0),
                Some((_, name)) => turn.stats.gauge(RULE, &[("rule", name)], 0),
                None => {}
            }
        }
        for (feature, condition) in self.features(policy, turn.now) {
            let killed = percent(&condition, feature.mode);
            turn.stats
                .gauge(FEATURE, &[("feature", &feature.name)], killed);
        }
        for (rule, condition) in self.rules(policy, turn.now) {
            let active = percent(&condition, rule.mode).min(1);
            turn.stats.gauge(RULE, &[("rule", &rule.name)], active);
        }
        let ordered = self.snapshot.shed_from.is_some() && policy.mode == Mode::Enforce;
        turn.stats
            .gauge(RULE, &[("rule", "operator")], ordered.into());
        for pool in pools {
            self.set_brownout_gauge(turn, policy, pool);
        }
    }

    pub fn set_brownout_gauge(&self, turn: &mut Turn, policy: &Policy, pool: &PoolView) {
        let marked = percent(&self.brownout(policy, pool, turn.now), pool.policy.mode);
        turn.stats.gauge(BROWNOUT, &[("pool", pool.name)], marked);
    }
}

fn percent(condition: &Condition, mode: Mode) -> u64 {
    match mode {
        Mode::Enforce => condition.percent(),
        Mode::Observe => 0,
    }
}
