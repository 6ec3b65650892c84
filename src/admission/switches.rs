//! Feeds the switches with the pools' readings and the outside signals, and names what they decide.

use std::rc::Rc;

use super::recorder::NONE;
use crate::Context;
use crate::degrade::{Block, SwitchTable};
use crate::gate::ShedReason;
use crate::membership::Membership;
use crate::policy::Policy;
use crate::pool::{Pool, Pools};
use crate::reply::Refusal;
use crate::signals::Signals;
use crate::store::Namespace;

pub struct Switches {
    policy: Rc<Policy>,
    pub table: SwitchTable,
    pub signals: Signals,
}

impl Switches {
    pub fn new(cx: &mut Context, namespace: &Namespace, policy: Rc<Policy>) -> Self {
        let mut table = SwitchTable::new(namespace, &policy);
        table.refresh(cx, &policy);
        Self {
            table,
            signals: Signals::new(namespace, &policy),
            policy,
        }
    }

    /// Lets a pool's readings turn triggers on, with `arriving` more requests in flight.
    pub fn notice(
        &mut self,
        cx: &mut Context,
        membership: &Membership,
        pool: &Pool,
        arriving: u32,
    ) {
        if membership.is_in_charge() {
            let mut view = pool.view();
            view.readings.in_flight = view.readings.in_flight.saturating_add(arriving);
            if self.table.notice(cx, &self.policy, &view) {
                membership.wake_others(cx);
            }
        }
    }

    pub fn log_pool(&mut self, cx: &mut Context, membership: &Membership, pool: &Pool) {
        if membership.is_in_charge() {
            self.table.log_pool(cx, &pool.view());
        }
    }

    /// The leader's work: polls signals, and ends what has calmed down.
    pub fn lead(&mut self, cx: &mut Context, membership: &Membership, pools: &mut Pools) {
        self.signals.lead(cx, &self.policy);
        let names = self.table.watched_pools(&self.policy);
        if names.iter().any(|name| pools.named(name).is_none()) {
            pools.refresh(cx, membership.me());
        }
        let watched = names.iter().filter_map(|name| pools.named(name));
        watched.clone().for_each(|pool| pool.refresh(cx));
        let views: Vec<_> = watched.map(|pool| pool.view()).collect();
        if self.table.step(cx, &self.policy, &views) {
            membership.wake_others(cx);
        }
    }
}

/// The refusal for a block, and the name of the rule behind it.
pub fn explain(policy: &Policy, block: Block) -> (Refusal<'_>, &str) {
    let shed = |reason, retry_after| Refusal::Shed {
        reason,
        retry_after,
    };
    match block {
        Block::Killed { feature } => {
            let feature = first_feature(policy, &[feature]);
            (Refusal::Killed { feature }, feature)
        }
        Block::Shed { rule } => match rule.and_then(|index| policy.shed.get(index)) {
            Some(rule) => (shed(ShedReason::Rule, rule.retry_after), &rule.name),
            None => (
                shed(ShedReason::Operator, None),
                ShedReason::Operator.name(),
            ),
        },
    }
}

pub fn first_feature<'a>(policy: &'a Policy, features: &[usize]) -> &'a str {
    let feature = features.first().and_then(|&it| policy.features.get(it));
    feature.map_or(NONE, |feature| &feature.name)
}
