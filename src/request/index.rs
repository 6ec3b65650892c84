//! Narrows many rules down to the few that a request can match.
//!
//! Each rule is indexed under the values of one of its conditions: the one that it shares with the
//! fewest other rules. A request is then tested only against the rules indexed under its own values,
//! and those that could not be indexed.

use hashbrown::HashMap;

use super::metadata::Visitor;
use super::{Condition, Field, Match, PathTest, Request, Stance, path};

/// Up to this many rules, testing each is cheaper than looking them up.
pub(super) const MAX_SCANNED: usize = 4;

#[derive(Clone, Debug, Default)]
pub(super) struct RuleIndex {
    by_part: Vec<PartIndex>,
    /// Positions, ascending.
    unindexed: Vec<usize>,
}

/// The rules indexed under one part of the request.
#[derive(Clone, Debug)]
struct PartIndex {
    part: RequestPart,
    /// Positions, ascending.
    by_value: HashMap<Vec<u8>, Vec<usize>>,
    longest_value: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum RequestPart {
    Path,
    PathPrefix,
    Query(String),
    Field(Field),
}

/// A part of the request, and the values of which it must have one.
type IndexKey<'m> = (RequestPart, &'m [Vec<u8>]);

fn keys(rule: &Match) -> impl Iterator<Item = IndexKey<'_>> {
    rule.conditions()
        .iter()
        .filter_map(|condition| match condition {
            Condition::Path(PathTest::Listed(paths), Stance::Restricts | Stance::Grants) => {
                let part = if paths.are_prefixes() {
                    RequestPart::PathPrefix
                } else {
                    RequestPart::Path
                };
                Some((part, paths.normal_values()))
            }
            Condition::Text(field, patterns) => {
                Some((RequestPart::Field(field.clone()), patterns.exact_values()?))
            }
            Condition::Query(name, patterns, _) => {
                Some((RequestPart::Query(name.clone()), patterns.exact_values()?))
            }
            _ => None,
        })
}

impl RuleIndex {
    pub(super) fn new(rules: &[Match]) -> Self {
        let mut index = Self::default();
        if rules.len() <= MAX_SCANNED {
            index.unindexed.extend(0..rules.len());
            return index;
        }
        let mut under_every_key = Self::default();
        for (position, rule) in rules.iter().enumerate() {
            keys(rule).for_each(|key| under_every_key.insert(position, key));
        }
        for (position, rule) in rules.iter().enumerate() {
            match keys(rule).min_by_key(|key| under_every_key.most_rules_under(key)) {
                Some(key) => index.insert(position, key),
                None => index.unindexed.push(position),
            }
        }
        index
    }

    fn insert(&mut self, position: usize, (part, values): IndexKey) {
        if !self.by_part.iter().any(|index| index.part == part) {
            self.by_part.push(PartIndex {
                part: part.clone(),
                by_value: HashMap::new(),
                longest_value: 0,
            });
        }
        for index in self.by_part.iter_mut().filter(|index| index.part == part) {
            for value in values {
                index.longest_value = index.longest_value.max(value.len());
                index
                    .by_value
                    .entry(value.clone())
                    .or_default()
                    .push(position);
            }
        }
    }

    fn most_rules_under(&self, (part, values): &IndexKey) -> Option<usize> {
        let index = self.by_part.iter().find(|index| index.part == *part)?;
        values
            .iter()
            .map(|value| index.rules_under(value).len())
            .max()
    }

    /// The positions of the rules that may match, ascending. It allocates nothing.
    pub(super) fn candidates(&self, request: &Request) -> impl Iterator<Item = usize> {
        let mut unindexed = self.unindexed.iter().copied().peekable();
        let mut next_indexed = None;
        let mut from = 0;
        std::iter::from_fn(move || {
            let indexed = *next_indexed.get_or_insert_with(|| self.first_indexed(request, from));
            let earlier =
                unindexed.next_if(|&position| indexed.is_none_or(|indexed| position < indexed));
            earlier.or_else(|| {
                from = indexed? + 1;
                next_indexed = None;
                indexed
            })
        })
    }

    fn first_indexed(&self, request: &Request, from: usize) -> Option<usize> {
        let mut first = None;
        for index in &self.by_part {
            index.any_value(request, &mut |value| {
                let positions = index.rules_under(value);
                let next = positions.get(positions.partition_point(|&position| position < from));
                first = first.into_iter().chain(next.copied()).min();
                false
            });
        }
        first
    }
}

impl PartIndex {
    fn rules_under(&self, value: &[u8]) -> &[usize] {
        self.by_value.get(value).map_or(&[], Vec::as_slice)
    }

    fn any_value(&self, request: &Request, visit: Visitor) -> bool {
        match &self.part {
            RequestPart::Path => visit(request.path()),
            RequestPart::PathPrefix => {
                path::prefixes(request.path(), self.longest_value).any(visit)
            }
            RequestPart::Query(name) => request.query().values(name).any(visit),
            RequestPart::Field(field) => field.any_value(request, visit),
        }
    }
}
