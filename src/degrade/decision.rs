//! What the switches do to each request.

use super::index::SwitchIndex;
use super::pressure::PoolView;
use super::switch::Switch;
use crate::Context;
use crate::policy::{Class, Kill, Mode, Policy};
use crate::request::Request;
use crate::store::Secret;
use crate::time::{Micros, SECOND};

/// For a brownout that an operator forces on a pool whose policy has none.
const FORCED_RETRY_AFTER: Micros = 5 * SECOND;

/// Why the switches refuse a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Block {
    /// The index of a hard feature in the policy.
    Killed { feature: usize },
    /// The index of a `shed` rule in the policy, or `None` for an operator's override.
    Shed { rule: Option<usize> },
}

/// Decided when a request arrives.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SwitchDecision {
    pub block: Option<Block>,
    /// What a rule in `observe` mode would have done.
    pub observed: Option<Block>,
    pub candidates: Candidates,
}

/// What a request's [`Marks`] are drawn from later.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Candidates {
    /// The soft features that match it.
    features: Vec<usize>,
    /// Decides its place in a ramp. Naming a caller can cost a host call, so it is known only while
    /// a trigger is on.
    caller: Option<u64>,
}

impl Candidates {
    /// Whether the request is among this share of a switch's requests. A caller keeps its place as
    /// the share falls, on every worker and proxy, and has another place for each switch.
    fn is_among(&self, cx: &mut Context, share: f64, switch: u64) -> bool {
        let place = |caller| fastrand::Rng::with_seed(caller ^ switch).f64();
        share >= 1.0 || (share > 0.0 && self.caller.map_or_else(|| cx.rng.f64(), place) < share)
    }
}

/// Decided when a request leaves for the service.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Marks {
    /// The brownout's `retry_after`, if the request is browned out.
    pub brownout: Option<Micros>,
    /// The indexes of the features that the service is to skip.
    pub disabled: Vec<usize>,
    pub observed_brownout: bool,
    pub observed_disabled: Vec<usize>,
}

impl SwitchIndex {
    /// False if [`Self::decide`] has nothing to say of any request.
    pub fn may_decide(&self, policy: &Policy) -> bool {
        self.any_trigger_on
            || self.any_rule_on
            || self.shed_from.is_some()
            || !policy.features.is_empty()
    }

    /// The same for [`Self::marks`].
    pub fn may_mark(&self) -> bool {
        self.any_feature_on || self.any_brownout_on
    }

    pub fn decide(
        &self,
        cx: &mut Context,
        policy: &Policy,
        request: &Request,
        pool: Option<&PoolView>,
    ) -> SwitchDecision {
        let mut decision = SwitchDecision::default();
        if self.any_trigger_on && request.caller().is_verified() {
            decision.candidates.caller = Some(request.caller().id(Secret::default()));
        }
        if !policy.features.is_empty() && !request.is_preflight() {
            for (index, feature) in policy.features.matching(request) {
                if feature.kill == Kill::Soft || request.class() == Class::Critical {
                    decision.candidates.features.push(index);
                } else if self.kills(cx, policy, index, &decision.candidates, pool) {
                    decision.refuse(feature.mode, Block::Killed { feature: index });
                }
            }
        }
        if self.any_rule_on {
            for (index, rule) in policy.shed.matching(request) {
                let switch = Some(Switch::of_rule(rule));
                let state = self.rules.get(index);
                if state.is_some_and(|it| it.share(policy, switch, pool, cx.now) > 0.0) {
                    decision.refuse(rule.mode, Block::Shed { rule: Some(index) });
                }
            }
        }
        if (self.shed_from).is_some_and(|highest| request.class() >= highest) {
            decision.refuse(policy.mode, Block::Shed { rule: None });
        }
        decision
    }

    pub fn marks(
        &self,
        cx: &mut Context,
        policy: &Policy,
        candidates: &Candidates,
        pool: Option<&PoolView>,
    ) -> Marks {
        let mut marks = Marks::default();
        for &index in &candidates.features {
            if self.kills(cx, policy, index, candidates, pool) {
                match policy.features.get(index).map(|feature| feature.mode) {
                    Some(Mode::Enforce) => marks.disabled.push(index),
                    _ => marks.observed_disabled.push(index),
                }
            }
        }
        if self.any_brownout_on {
            let rules = pool.map_or(&policy.default_pool, |pool| pool.policy);
            let switch = Switch::of_brownout(rules);
            // The default brownout follows the proof, which may not cover this request.
            let is_spared = pool.is_some_and(|pool| pool.is_unaffected);
            let switch = switch.filter(|switch| switch.when.is_some() || !is_spared);
            let share = self.brownout.share(policy, switch, pool, cx.now);
            let retry_after = rules.brownout.as_ref().map(|it| it.retry_after);
            match (candidates.is_among(cx, share, u64::MAX), rules.mode) {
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
        candidates: &Candidates,
        pool: Option<&PoolView>,
    ) -> bool {
        self.any_feature_on
            && self.features.get(index).is_some_and(|state| {
                let switch = policy.features.get(index).and_then(Switch::of_feature);
                let share = state.share(policy, switch, pool, cx.now);
                candidates.is_among(cx, share, index as u64)
            })
    }
}

impl SwitchDecision {
    /// The first refusal stands.
    fn refuse(&mut self, mode: Mode, block: Block) {
        match mode {
            Mode::Enforce => self.block.get_or_insert(block),
            Mode::Observe => self.observed.get_or_insert(block),
        };
    }
}
