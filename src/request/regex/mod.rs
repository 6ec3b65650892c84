//! All of a policy's path regexes, matched in one pass over the path.
//!
//! regex-lite decides what loads and what it means, but runs each regex alone, in time that grows
//! with both its size and the path's. So requests meet one lazy DFA instead, which builds its
//! states as paths need them and then takes one table look-up for each byte. Some sets have
//! so many states that a path can be made to need a new one at each byte, so a request has a budget.

mod set;
mod syntax;
mod trie;

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use regex_automata::{PatternID, PatternSet};
use regex_lite::{Regex, RegexBuilder};

use set::RegexSet;
use trie::Trie;

/// One regex of a set. It is anchored at both ends and ignores the case of ASCII letters.
#[derive(Clone, Debug)]
pub struct PathRegex {
    written: String,
    alone: Regex,
    /// `None` for the oddities that only regex-lite can parse, such as `a(?i)*`. They run alone.
    id: Option<PatternID>,
    set: Rc<OnceCell<RegexSet>>,
}

impl PathRegex {
    pub fn as_written(&self) -> &str {
        &self.written
    }

    /// For a look at one regex outside a request.
    pub fn is_match(&self, path: &str) -> bool {
        self.alone.is_match(path)
    }

    /// The first regex to ask searches for all, and leaves the result in `found`. `None` if the
    /// request has run out of budget, of which `spent` keeps count.
    pub(super) fn accepts(
        &self,
        path: &[u8],
        found: &RegexMatches,
        spent: &Cell<usize>,
    ) -> Option<bool> {
        match self.id.zip(self.set.get()) {
            Some((id, set)) => Some(
                found
                    .0
                    .get_or_init(|| set.search(path, spent))
                    .as_ref()?
                    .contains(id),
            ),
            None => Some(self.is_match(&String::from_utf8_lossy(path))),
        }
    }
}

/// Which regexes match one path, once that is known.
#[derive(Default)]
pub(super) struct RegexMatches(OnceCell<Option<PatternSet>>);

/// Collects a policy's regexes. They share one pass once it is finished.
#[derive(Default)]
pub struct RegexSetBuilder {
    /// Made for the first regex, so that a policy without any pays nothing.
    trie: Option<Trie>,
    set: Rc<OnceCell<RegexSet>>,
}

impl RegexSetBuilder {
    /// `max_bytes` bounds this regex's compiled size. The error is the cause.
    pub fn add(&mut self, written: &str, max_bytes: usize) -> Result<PathRegex, String> {
        let build = |source: &str| {
            RegexBuilder::new(source)
                .case_insensitive(true)
                .dot_matches_new_line(true)
                .size_limit(max_bytes)
                .build()
                .map_err(|cause| cause.to_string())
        };
        // Alone first: inside the anchors, `a)|(b` would be valid, and would escape them.
        build(written)?;
        let alone = build(&format!("^(?:{written})$"))?;
        let trie = match &mut self.trie {
            Some(trie) => trie,
            none => none.insert(Trie::new()?),
        };
        Ok(PathRegex {
            written: written.to_owned(),
            alone,
            id: syntax::parse(written)
                .map(|it| trie.insert(&it))
                .transpose()?,
            set: Rc::clone(&self.set),
        })
    }

    pub fn finish(self) -> Result<(), String> {
        let Some(trie) = self.trie else {
            return Ok(());
        };
        let set = RegexSet::new(trie.into_nfa()?)?;
        self.set.get_or_init(|| set);
        Ok(())
    }
}
