//! The lazy DFA of a policy's regexes, and a search of it that gives up before it stalls the worker.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};

use hashbrown::HashSet;
use regex_automata::hybrid::LazyStateID;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::NFA;
use regex_automata::{Anchored, Input, MatchKind, PatternSet};

/// Of DFA states, for each worker. When it is full it is emptied, and the search goes on.
const CACHE_BYTES: usize = 4 << 20;
/// What one request may spend on new transitions, which takes two or three milliseconds. Each costs
/// the bytes of the set's largest state.
const BUDGET: usize = 250_000;
/// A request may build so many whatever they cost, and a path of this length is always decided.
const LEAST_TRANSITIONS: usize = 256;

#[derive(Debug)]
pub struct RegexSet {
    dfa: DFA,
    cache: RefCell<Cache>,
    /// In bytes, which grow with the NFA states that a transition has to follow.
    largest_state: Cell<usize>,
}

impl RegexSet {
    pub fn new(nfa: NFA) -> Result<Self, String> {
        let config = DFA::config()
            .match_kind(MatchKind::All)
            .cache_capacity(CACHE_BYTES)
            // A huge set gets the least cache that it can work with, rather than an error.
            .skip_cache_capacity_check(true);
        let dfa = DFA::builder().configure(config).build_from_nfa(nfa);
        let dfa = dfa.map_err(|cause| cause.to_string())?;
        Ok(Self {
            cache: RefCell::new(dfa.create_cache()),
            largest_state: Cell::new(1),
            dfa,
        })
    }

    /// `built` counts the request's new transitions. `None` if they are too many: the DFA's own
    /// errors come only under settings that it does not have.
    pub fn search(&self, path: &[u8], built: &Cell<usize>) -> Option<PatternSet> {
        let (dfa, cache) = (&self.dfa, &mut *self.cache.try_borrow_mut().ok()?);
        let is_short = path.len() <= LEAST_TRANSITIONS;
        // Checking is far quicker than a lossy conversion that changes nothing.
        let path = str::from_utf8(path).map_or_else(|_| String::from_utf8_lossy(path), Cow::from);
        let input = Input::new(path.as_bytes()).anchored(Anchored::Yes);
        let mut state = dfa.start_state_forward(cache, &input).ok()?;
        let mut found = PatternSet::new(dfa.pattern_len());
        // The DFA does not tell whether a transition out of a match is new, so each counts once.
        let mut out_of_matches = HashSet::new();
        for byte in path.bytes() {
            if !state.is_tagged() {
                let next = dfa.next_state_untagged(cache, state, byte);
                if !next.is_unknown() {
                    state = next;
                    continue;
                }
            } else if state.is_dead() {
                return Some(found);
            } else if !out_of_matches.insert((cache.clear_count(), state, byte)) {
                state = dfa.next_state(cache, state, byte).ok()?;
                continue;
            }
            built.update(|built| built + 1);
            if !is_short && built.get() > LEAST_TRANSITIONS.max(BUDGET / self.largest_state.get()) {
                return None;
            }
            self.add_matches(cache, state, &mut found);
            state = self.build(cache, state, byte)?;
        }
        self.add_matches(cache, state, &mut found);
        let end = dfa.next_eoi_state(cache, state).ok()?;
        self.add_matches(cache, end, &mut found);
        Some(found)
    }

    fn add_matches(&self, cache: &Cache, state: LazyStateID, found: &mut PatternSet) {
        if state.is_match() {
            for index in 0..self.dfa.match_len(cache, state) {
                let _ = found.try_insert(self.dfa.match_pattern(cache, state, index));
            }
        }
    }

    fn build(&self, cache: &mut Cache, from: LazyStateID, byte: u8) -> Option<LazyStateID> {
        let row = size_of::<LazyStateID>() << self.dfa.byte_classes().stride2();
        let before = cache.memory_usage();
        let next = self.dfa.next_state(cache, from, byte).ok()?;
        let bytes = cache.memory_usage().saturating_sub(before + row);
        self.largest_state.update(|largest| largest.max(bytes));
        Some(next)
    }
}
