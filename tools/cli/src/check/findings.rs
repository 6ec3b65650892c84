//! What a run has found, in order.

use std::collections::HashSet;
use std::fmt::{self, Display};

#[derive(Default)]
pub struct Findings {
    messages: Vec<String>,
    /// Several filters can share one cluster or bootstrap, whose fault is told once.
    seen: HashSet<String>,
    errors: usize,
}

impl Findings {
    pub fn errors(&self) -> usize {
        self.errors
    }

    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    /// The fault names its own place.
    pub fn unreadable(&mut self, fault: &anyhow::Error) {
        self.errors += 1;
        self.add(format!("{fault:#}"));
    }

    pub fn error(&mut self, place: String, problem: impl Display) {
        self.errors += 1;
        self.add(format!("{place}: {problem}"));
    }

    /// `lines` is the YAML to add.
    pub fn warn(&mut self, place: String, problem: impl Display, lines: &str) {
        let lines: String = lines.lines().map(|line| format!("\n    {line}")).collect();
        self.add(format!("{place}: warning: {problem}{lines}"));
    }

    fn add(&mut self, message: String) {
        if self.seen.insert(message.clone()) {
            self.messages.push(message);
        }
    }
}

impl Display for Findings {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.messages.join("\n"))
    }
}

/// A field of the shipped config as it is written there, without comments or outer indentation.
pub fn shipped(field: &str) -> String {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let is_start = |line: &&str| line.trim_start().split(':').next() == Some(field);
    let lines = crate::SHIPPED_CONFIG.lines();
    let mut lines = lines
        .filter(|it| !it.trim_start().starts_with('#'))
        .skip_while(|it| !is_start(it));
    let first = lines.next().expect("a field of the shipped config");
    let block = std::iter::once(first).chain(lines.take_while(|it| indent(it) > indent(first)));
    block
        .map(|line| format!("{}\n", &line[indent(first)..]))
        .collect()
}
