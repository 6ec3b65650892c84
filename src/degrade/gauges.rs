//! The switches as Envoy stats. One in `observe` mode reads 0, since it changes no traffic.

use super::audit::AuditEntry;
use super::index::{Condition, SwitchIndex};
use super::pressure::PoolView;
use crate::Context;
use crate::policy::{Mode, Policy};

const BROWNOUT: &str = "spillway_brownout_percent";
const FEATURE: &str = "spillway_feature_killed_percent";
const RULE: &str = "spillway_shed_rule_active";

impl SwitchIndex {
    pub(super) fn set_gauges(
        &self,
        cx: &mut Context,
        policy: &Policy,
        pools: &[PoolView],
        changes: &[AuditEntry],
    ) {
        // Envoy keeps a gauge for ever, also when a new policy has dropped its switch.
        for change in changes {
            match change.switch.split_once('/') {
                Some(("features", name)) => cx.stats.gauge(FEATURE, &[("feature", name)], 0),
                Some(("shed", name)) => cx.stats.gauge(RULE, &[("rule", name)], 0),
                _ => {}
            }
        }
        for (feature, condition) in self.features(policy, cx.now) {
            let killed = percent(&condition, feature.mode);
            cx.stats
                .gauge(FEATURE, &[("feature", &feature.name)], killed);
        }
        for (rule, condition) in self.rules(policy, cx.now) {
            let active = percent(&condition, rule.mode).min(1);
            cx.stats.gauge(RULE, &[("rule", &rule.name)], active);
        }
        let is_shedding = self.shed_from.is_some() && policy.mode == Mode::Enforce;
        cx.stats
            .gauge(RULE, &[("rule", "operator")], is_shedding.into());
        for pool in pools {
            self.set_brownout_gauge(cx, policy, pool);
        }
    }

    pub fn set_brownout_gauge(&self, cx: &mut Context, policy: &Policy, pool: &PoolView) {
        let marked = percent(&self.brownout(policy, pool, cx.now), pool.policy.mode);
        cx.stats.gauge(BROWNOUT, &[("pool", pool.name)], marked);
    }
}

fn percent(condition: &Condition, mode: Mode) -> u64 {
    match mode {
        Mode::Enforce => condition.percent(),
        Mode::Observe => 0,
    }
}
