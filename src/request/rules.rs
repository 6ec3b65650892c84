//! An ordered list of things that each apply to the requests that they match.

use super::index::{MAX_SCANNED, RuleIndex};
use super::{Match, Request};

#[derive(Clone, Debug)]
pub struct Rules<T> {
    matches: Vec<Match>,
    items: Vec<T>,
    index: RuleIndex,
}

impl<T> Default for Rules<T> {
    fn default() -> Self {
        Self::new(Vec::new())
    }
}

impl<T> Rules<T> {
    pub fn new(rules: Vec<(Match, T)>) -> Self {
        let (matches, items): (Vec<_>, _) = rules.into_iter().unzip();
        Self {
            index: RuleIndex::new(&matches),
            matches,
            items,
        }
    }

    pub fn first(&self, request: &Request) -> Option<(usize, &T)> {
        // Most lists are empty or short, and every request is held against several.
        if self.len() > MAX_SCANNED {
            return self.matching(request).next();
        }
        let position = self.matches.iter().position(|test| test.holds(request))?;
        Some((position, self.get(position)?))
    }

    /// In the policy's order, with their positions.
    pub fn matching<'r>(&'r self, request: &Request) -> impl Iterator<Item = (usize, &'r T)> {
        self.index
            .candidates(request)
            .filter(|&position| {
                self.matches
                    .get(position)
                    .is_some_and(|test| test.holds(request))
            })
            .filter_map(|position| Some((position, self.get(position)?)))
    }

    pub fn matches(&self) -> &[Match] {
        &self.matches
    }

    pub fn get(&self, position: usize) -> Option<&T> {
        self.items.get(position)
    }

    pub fn iter(&self) -> std::slice::Iter<'_, T> {
        self.items.iter()
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }
}
