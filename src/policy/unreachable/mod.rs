//! Rules that can never match. The filter loads such a policy and logs them, and `spillway check`
//! refuses it.
//!
//! Only what is certain is reported, so a rule that is not named here may still never match.

mod paths;
mod sets;
#[cfg(test)]
mod tests;

use std::rc::Rc;

use super::{Policy, PolicyError, Step};
use crate::request::{Match, Rules};
use sets::{Comparer, Requests};

/// A `match`, and the path to the rule or section that has it.
pub type PlacedMatch<'p> = (Vec<Step>, &'p Match);

impl Policy {
    /// Every `match` of the policy.
    pub fn matches(&self) -> Vec<PlacedMatch<'_>> {
        let mut all = placed(&fields(&["class", "rules"]), &self.identity.class_rules);
        all.extend(placed(&fields(&["exempt"]), &self.exempt));
        all.extend(self.restrictions());
        for (position, limit) in self.rate_limits.iter().enumerate() {
            all.extend(placed(&overrides_of(position), &limit.overrides));
        }
        for (place, weights) in self.weight_lists() {
            all.extend(placed(&place, weights));
        }
        let admins = self.admin.as_ref().and_then(|it| it.allowed.as_ref());
        let alone = [
            (fields(&["trust_marks"]), self.trust_marks.as_ref()),
            (fields(&["admin", "match"]), admins),
            (
                fields(&["chain", "trust"]),
                self.identity.trusted_baggage.as_ref(),
            ),
        ];
        all.extend(alone.into_iter().filter_map(|(at, it)| Some((at, it?))));
        all
    }

    /// Each rule is compared with all before it, so the search stops after about `comparisons`.
    pub fn unreachable_rules(&self, comparisons: usize) -> Vec<PolicyError> {
        let mut search = Search {
            comparer: Comparer::new(comparisons),
            found: Vec::new(),
        };
        for (place, test) in self.matches() {
            search.alone(place, test);
        }
        let exempt = sets_of(&self.exempt);
        for (place, test) in self.restrictions() {
            search.behind_exempt(place, test, &exempt);
        }
        // A rule that gives the class which its requests have already is only redundant.
        let classes = &self.identity.class_rules;
        let differ = |one, other| classes.get(one) != classes.get(other);
        search.in_order(&fields(&["class", "rules"]), classes, differ);
        search.in_order(&fields(&["pools"]), &self.pools, |_, _| true);
        for (place, weights) in self.weight_lists() {
            search.in_order(&place, weights, |one, other| {
                weights.get(one) != weights.get(other)
            });
        }
        let limits = self
            .rate_limits
            .matches()
            .iter()
            .zip(self.rate_limits.iter());
        for (position, (test, limit)) in limits.enumerate() {
            let (place, tiers) = (overrides_of(position), &limit.overrides);
            let terms = |at| tiers.get(at).map(|it| (it.quota, &it.reported_cost));
            search.in_order(&place, tiers, |one, other| terms(one) != terms(other));
            search.within(test, placed(&place, tiers));
        }
        search.found
    }

    /// A pool without weights of its own shares the list at the top.
    fn weight_lists(&self) -> Vec<(Vec<Step>, &Rules<f64>)> {
        let (field, top) = (
            fields(&["concurrency", "weights"]),
            &self.default_pool.weights,
        );
        let mut lists = vec![(field.clone(), &**top)];
        for (position, pool) in self.pools.iter().enumerate() {
            if !Rc::ptr_eq(&pool.weights, top) {
                let place = [item(&fields(&["pools"]), position), field.clone()].concat();
                lists.push((place, &pool.weights));
            }
        }
        lists
    }

    /// The rules that an exempt request never meets.
    fn restrictions(&self) -> Vec<PlacedMatch<'_>> {
        let mut all = placed(&fields(&["rate_limits"]), &self.rate_limits);
        all.extend(placed(&fields(&["pools"]), &self.pools));
        all.extend(placed(&fields(&["features"]), &self.features));
        all.extend(placed(&fields(&["shed"]), &self.shed));
        all
    }
}

struct Search {
    comparer: Comparer,
    found: Vec<PolicyError>,
}

impl Search {
    fn report(&mut self, path: Vec<Step>, cause: &str) {
        let problem = format!("can never match: {cause}");
        self.found.push(PolicyError { path, problem });
    }

    fn alone(&mut self, place: Vec<Step>, test: &Match) {
        if let Some(problem) = paths::mistake_in(test) {
            self.found.push(PolicyError {
                path: place,
                problem,
            });
        } else if self.comparer.is_empty(&Requests::of(test)) {
            self.report(
                place,
                "its conditions exclude each other, and all must hold",
            );
        }
    }

    fn behind_exempt(&mut self, place: Vec<Step>, test: &Match, exempt: &[Requests]) {
        if self
            .comparer
            .cover_of(&Requests::of(test), exempt)
            .is_some()
        {
            let cause = "all of its requests are exempt; narrow `exempt`, whose default is the health checks";
            self.report(place, cause);
        }
    }

    /// For a list in which the first match decides. `differ` compares two rules' effects.
    fn in_order<T>(
        &mut self,
        list: &[Step],
        rules: &Rules<T>,
        differ: impl Fn(usize, usize) -> bool,
    ) {
        let sets = sets_of(rules);
        for (position, requests) in sets.iter().enumerate() {
            let before = sets.get(..position).unwrap_or_default();
            let cover = self.comparer.cover_of(requests, before).unwrap_or_default();
            if cover.iter().any(|&earlier| differ(earlier, position)) {
                let names = Vec::from_iter(cover.iter().map(|&it| Step::spell(&item(list, it))));
                let cause = format!(
                    "its requests all go to {} first; put the narrower rule above",
                    names.join(" or ")
                );
                self.report(item(list, position), &cause);
            }
        }
    }

    fn within(&mut self, rule: &Match, overrides: Vec<PlacedMatch>) {
        let rule = Requests::of(rule);
        for (place, test) in overrides {
            if self.comparer.are_disjoint(&rule, &Requests::of(test)) {
                self.report(
                    place,
                    "none of its requests fits the rate limit's own `match`",
                );
            }
        }
    }
}

fn sets_of<T>(rules: &Rules<T>) -> Vec<Requests<'_>> {
    rules.matches().iter().map(Requests::of).collect()
}

fn placed<'p, T>(list: &[Step], rules: &'p Rules<T>) -> Vec<PlacedMatch<'p>> {
    let matches = rules.matches().iter().enumerate();
    matches
        .map(|(position, test)| (item(list, position), test))
        .collect()
}

fn fields(names: &[&str]) -> Vec<Step> {
    names.iter().map(|&name| Step::Field(name.into())).collect()
}

fn item(list: &[Step], position: usize) -> Vec<Step> {
    [list, &[Step::Item(position)]].concat()
}

fn overrides_of(limit: usize) -> Vec<Step> {
    [
        item(&fields(&["rate_limits"]), limit),
        fields(&["overrides"]),
    ]
    .concat()
}
