//! Narrows many rules down to the few that a request can match.
//!
//! Each rule is filed under the values of one of its conditions: the one that it shares with the
//! fewest other rules. A request is then tested only against the rules filed under its own values,
//! and those that could not be filed.

use hashbrown::HashMap;

use super::metadata::Visitor;
use super::{Condition, Field, Match, PathTest, Request, Stance, path};

/// Up to this many rules, testing each is cheaper than looking them up.
const MAX_SCANNED: usize = 4;

#[derive(Clone, Debug, Default)]
pub(super) struct Index {
    drawers: Vec<Drawer>,
    /// Positions, ascending.
    unfiled: Vec<usize>,
}

/// The rules filed under one part of the request.
#[derive(Clone, Debug)]
struct Drawer {
    part: Part,
    /// Positions, ascending.
    by_value: HashMap<Vec<u8>, Vec<usize>>,
    longest_value: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Part {
    Path,
    PathPrefix,
    Field(Field),
}

/// A part of the request, and the values of which it must have one.
type Key<'m> = (Part, &'m [Vec<u8>]);

fn keys(rule: &Match) -> impl Iterator<Item = Key<'_>> {
    rule.conditions()
        .iter()
        .filter_map(|condition| match condition {
            Condition::Path(PathTest::Listed(paths), Stance::Restricts | Stance::Grants) => {
                let part = if paths.are_prefixes() {
                    Part::PathPrefix
                } else {
                    Part::Path
                };
                Some((part, paths.normal_values()))
            }
            Condition::Text(field, patterns) => {
                Some((Part::Field(field.clone()), patterns.exact_values()?))
            }
            _ => None,
        })
}

impl Index {
    pub(super) fn new(rules: &[Match]) -> Self {
        let mut index = Self::default();
        if rules.len() <= MAX_SCANNED {
            index.unfiled.extend(0..rules.len());
            return index;
        }
        let mut under_every_key = Self::default();
        for (position, rule) in rules.iter().enumerate() {
            keys(rule).for_each(|key| under_every_key.file(position, key));
        }
        for (position, rule) in rules.iter().enumerate() {
            match keys(rule).min_by_key(|key| under_every_key.most_filed_under(key)) {
                Some(key) => index.file(position, key),
                None => index.unfiled.push(position),
            }
        }
        index
    }

    fn file(&mut self, position: usize, (part, values): Key) {
        if !self.drawers.iter().any(|drawer| drawer.part == part) {
            self.drawers.push(Drawer {
                part: part.clone(),
                by_value: HashMap::new(),
                longest_value: 0,
            });
        }
        for drawer in self.drawers.iter_mut().filter(|drawer| drawer.part == part) {
            for value in values {
                drawer.longest_value = drawer.longest_value.max(value.len());
                drawer
                    .by_value
                    .entry(value.clone())
                    .or_default()
                    .push(position);
            }
        }
    }

    fn most_filed_under(&self, (part, values): &Key) -> Option<usize> {
        let drawer = self.drawers.iter().find(|drawer| drawer.part == *part)?;
        values
            .iter()
            .map(|value| drawer.filed_under(value).len())
            .max()
    }

    /// The positions of the rules that may match, ascending. It allocates nothing.
    pub(super) fn candidates(&self, request: &Request) -> impl Iterator<Item = usize> {
        let mut unfiled = self.unfiled.iter().copied().peekable();
        let mut next_filed = None;
        let mut from = 0;
        std::iter::from_fn(move || {
            let filed = *next_filed.get_or_insert_with(|| self.first_filed(request, from));
            let earlier = unfiled.next_if(|&position| filed.is_none_or(|filed| position < filed));
            earlier.or_else(|| {
                from = filed? + 1;
                next_filed = None;
                filed
            })
        })
    }

    fn first_filed(&self, request: &Request, from: usize) -> Option<usize> {
        let mut first = None;
        for drawer in &self.drawers {
            drawer.any_value(request, &mut |value| {
                let positions = drawer.filed_under(value);
                let next = positions.get(positions.partition_point(|&position| position < from));
                first = first.into_iter().chain(next.copied()).min();
                false
            });
        }
        first
    }
}

impl Drawer {
    fn filed_under(&self, value: &[u8]) -> &[usize] {
        self.by_value.get(value).map_or(&[], Vec::as_slice)
    }

    fn any_value(&self, request: &Request, visit: Visitor) -> bool {
        match &self.part {
            Part::Path => visit(request.path()),
            Part::PathPrefix => path::prefixes(request.path(), self.longest_value).any(visit),
            Part::Field(field) => field.any_value(request, visit),
        }
    }
}
