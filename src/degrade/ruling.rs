//! What the switches do to each request.

use super::board::Board;
use super::pressure::PoolView;
use super::switch::Switch;
use super::verdict::{Block, Marks, Ruling};
use crate::Context;
use crate::policy::{Class, Kill, Mode, Policy};
use crate::request::Request;
use crate::time::{Micros, SECOND};

/// For a brownout that an operator forces on a pool whose policy has none.
const FORCED_RETRY_AFTER: Micros = 5 * SECOND;

impl Board {
    pub fn rule_on(
        &self,
        cx: &mut Context,
        policy: &Policy,
        request: &Request,
        pool: Option<&PoolView>,
    ) -> Ruling {
        let mut ruling = Ruling::default();
        if !policy.features.is_empty() && !request.is_preflight() {
            for (index, feature) in policy.features.matching(request) {
                if feature.kill == Kill::Soft || request.class() == Class::Critical {
                    ruling.features.push(index);
                } else if self.kills(cx, policy, index, pool) {
                    ruling.refuse(feature.mode, Block::Killed { feature: index });
                }
            }
        }
        if self.snapshot.any_rule_on {
            for (index, rule) in policy.shed.matching(request) {
                let switch = Some(Switch::of_rule(rule));
                let standing = self.snapshot.rules.get(index);
                if standing.is_some_and(|it| it.share(policy, switch, pool, cx.now) > 0.0) {
                    ruling.refuse(rule.mode, Block::Shed { rule: Some(index) });
                }
            }
        }
        if (self.snapshot.shed_from).is_some_and(|highest| request.class() >= highest) {
            ruling.refuse(policy.mode, Block::Shed { rule: None });
        }
        ruling
    }

    /// `features` are those of the request's [`Ruling`].
    pub fn marks(
        &self,
        cx: &mut Context,
        policy: &Policy,
        features: &[usize],
        pool: Option<&PoolView>,
    ) -> Marks {
        let mut marks = Marks::default();
        for &index in features {
            if self.kills(cx, policy, index, pool) {
                match policy.features.get(index).map(|feature| feature.mode) {
                    Some(Mode::Enforce) => marks.disabled.push(index),
                    _ => marks.observed_disabled.push(index),
                }
            }
        }
        if self.snapshot.any_brownout_on {
            let rules = pool.map_or(&policy.default_pool, |pool| pool.policy);
            let switch = Switch::of_brownout(rules);
            // The default brownout follows the proof, which may not cover this request.
            let is_spared = pool.is_some_and(|pool| pool.is_unaffected);
            let switch = switch.filter(|switch| switch.when.is_some() || !is_spared);
            let share = self.snapshot.brownout.share(policy, switch, pool, cx.now);
            let retry_after = rules.brownout.as_ref().map(|it| it.retry_after);
            match (draw(cx, share), rules.mode) {
                (false, _) => {}
                (true, Mode::Enforce) => marks.brownout = retry_after.or(Some(FORCED_RETRY_AFTER)),
                (true, Mode::Observe) => marks.observed_brownout = true,
            }
        }
        marks
    }

    fn kills(
        &self,
        cx: &mut Context,
        policy: &Policy,
        index: usize,
        pool: Option<&PoolView>,
    ) -> bool {
        self.snapshot.any_feature_on
            && self.snapshot.features.get(index).is_some_and(|standing| {
                let switch = policy.features.get(index).and_then(Switch::of_feature);
                draw(cx, standing.share(policy, switch, pool, cx.now))
            })
    }
}

impl Ruling {
    /// The first refusal stands.
    fn refuse(&mut self, mode: Mode, block: Block) {
        match mode {
            Mode::Enforce => self.block.get_or_insert(block),
            Mode::Observe => self.observed.get_or_insert(block),
        };
    }
}

fn draw(cx: &mut Context, share: f64) -> bool {
    share >= 1.0 || (share > 0.0 && cx.rng.f64() < share)
}
