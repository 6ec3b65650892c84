//! Joins regexes into one NFA in which those that begin alike share that beginning.
//!
//! A DFA state costs as much to build as it has NFA states. Side by side, 200 regexes like
//! `.*/export7` would put 200 copies of `.*` in every one.

use hashbrown::HashMap;
use regex_automata::PatternID;
use regex_automata::nfa::thompson::{self, BuildError, NFA, State, Transition, WhichCaptures};
use regex_automata::util::primitives::StateID;
use regex_syntax::hir::{Hir, HirKind};

/// What the most regexes of the greatest size take in regex-lite.
const MAX_NFA_BYTES: usize = 256 << 20;

/// A node is a union state. An edge is the NFA of one step of a regex, such as `a` or `\d+`.
pub struct Trie {
    builder: thompson::Builder,
    compiler: thompson::Compiler,
    root: StateID,
    /// Each distinct step, by its text, with a number.
    steps: HashMap<String, (usize, NFA)>,
    edges: HashMap<(StateID, usize), StateID>,
    /// By the node at which a regex ends. Equal regexes share an id.
    patterns: HashMap<StateID, PatternID>,
}

impl Trie {
    pub fn new() -> Result<Self, String> {
        let (mut builder, mut compiler) = (thompson::Builder::new(), NFA::compiler());
        compiler.configure(
            NFA::config()
                .utf8(false)
                .which_captures(WhichCaptures::None),
        );
        builder.set_size_limit(Some(MAX_NFA_BYTES)).map_err(cause)?;
        Ok(Self {
            root: builder.add_union(Vec::new()).map_err(cause)?,
            builder,
            compiler,
            steps: HashMap::new(),
            edges: HashMap::new(),
            patterns: HashMap::new(),
        })
    }

    pub fn insert(&mut self, regex: &Hir) -> Result<PatternID, String> {
        let mut node = self.root;
        for step in steps_of(regex) {
            node = self.follow(node, &step)?;
        }
        if let Some(&id) = self.patterns.get(&node) {
            return Ok(id);
        }
        self.builder.start_pattern().map_err(cause)?;
        let end = self.builder.add_match().map_err(cause)?;
        self.builder.patch(node, end).map_err(cause)?;
        let id = self.builder.finish_pattern(self.root).map_err(cause)?;
        self.patterns.insert(node, id);
        Ok(id)
    }

    pub fn into_nfa(self) -> Result<NFA, String> {
        self.builder.build(self.root, self.root).map_err(cause)
    }

    /// The node that `step` leads to, which is added if there is none.
    fn follow(&mut self, from: StateID, step: &Hir) -> Result<StateID, String> {
        let (text, number) = (step.to_string(), self.steps.len());
        let (number, nfa) = match self.steps.get(&text) {
            Some(known) => known.clone(),
            None => {
                let nfa = self.compiler.build_from_hir(step).map_err(cause)?;
                self.steps.entry(text).or_insert((number, nfa)).clone()
            }
        };
        if let Some(&to) = self.edges.get(&(from, number)) {
            return Ok(to);
        }
        let to = self.add_edge(from, &nfa)?;
        self.edges.insert((from, number), to);
        Ok(to)
    }

    /// Adds a node, and then a copy of the step's states in which a match leads to that node.
    fn add_edge(&mut self, from: StateID, step: &NFA) -> Result<StateID, String> {
        let builder = &mut self.builder;
        let to = builder.add_union(Vec::new()).map_err(cause)?;
        // The builder numbers states in the order that they are added.
        let copy_of = |id: StateID| StateID::new_unchecked(to.one_more() + id.as_usize());
        let moved = |transition: &Transition| Transition {
            next: copy_of(transition.next),
            ..*transition
        };
        for state in step.states() {
            match state {
                State::ByteRange { trans } => builder.add_range(moved(trans)),
                State::Sparse(all) => {
                    builder.add_sparse(all.transitions.iter().map(moved).collect())
                }
                State::Look { look, next } => builder.add_look(copy_of(*next), *look),
                State::Union { alternates } => {
                    builder.add_union(alternates.iter().copied().map(copy_of).collect())
                }
                State::BinaryUnion { alt1, alt2 } => {
                    builder.add_union(vec![copy_of(*alt1), copy_of(*alt2)])
                }
                State::Match { .. } => builder.add_union(vec![to]),
                // The compiler emits no dense states, and no captures as it is configured.
                State::Fail | State::Dense(_) | State::Capture { .. } => builder.add_fail(),
            }
            .map_err(cause)?;
        }
        builder
            .patch(from, copy_of(step.start_anchored()))
            .map_err(cause)?;
        Ok(to)
    }
}

fn steps_of(regex: &Hir) -> Vec<Hir> {
    match regex.kind() {
        HirKind::Concat(parts) => parts.iter().flat_map(steps_of).collect(),
        HirKind::Literal(literal) => literal.0.iter().map(|&byte| Hir::literal([byte])).collect(),
        _ => vec![regex.clone()],
    }
}

fn cause(error: BuildError) -> String {
    error.to_string()
}
