//! Why a policy was refused, and where.

use std::fmt::{self, Display};

use serde_json::Value;

/// Longer text from the policy is cut short in messages.
const MAX_QUOTED_CHARS: usize = 60;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PolicyError {
    /// From the top of the policy down to the fault.
    pub path: Vec<Step>,
    pub problem: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Field(String),
    Item(usize),
}

pub(super) type Result<T> = std::result::Result<T, PolicyError>;

impl PolicyError {
    pub(super) fn new(problem: impl Display) -> Self {
        Self {
            path: Vec::new(),
            problem: problem.to_string(),
        }
    }

    pub(super) fn found(found: impl Display, expected: impl Display) -> Self {
        Self::new(format_args!("found {found}, expected {expected}"))
    }

    /// `kind` says what sort of name it is.
    pub(super) fn unknown(kind: &str, name: &str, known: &[&str]) -> Self {
        let hint = nearest(name, known).map(|near| format!(" did you mean `{near}`?"));
        let hint = hint.unwrap_or_default();
        Self::new(format_args!(
            "unknown {kind} {};{hint} allowed: {}",
            quote(name),
            known.join(", ")
        ))
    }

    /// Places the fault under this field.
    pub(super) fn at(mut self, field: &str) -> Self {
        self.path.insert(0, Step::Field(field.to_owned()));
        self
    }

    pub(super) fn at_item(mut self, position: usize) -> Self {
        self.path.insert(0, Step::Item(position));
        self
    }
}

/// [`PolicyError::at`] for results.
pub(super) trait At {
    fn at(self, field: &str) -> Self;
}

impl<T> At for Result<T> {
    fn at(self, field: &str) -> Self {
        self.map_err(|error| error.at(field))
    }
}

impl Step {
    /// As in `class.rules[0]`.
    pub fn spell(path: &[Self]) -> String {
        let parts = path.iter().enumerate().map(|(depth, step)| match step {
            Self::Field(name) if depth == 0 => excerpt(name),
            Self::Field(name) => format!(".{}", excerpt(name)),
            Self::Item(position) => format!("[{position}]"),
        });
        parts.collect()
    }
}

impl Display for PolicyError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let place = Step::spell(&self.path);
        let separator = if self.path.is_empty() { "" } else { ": " };
        write!(out, "{place}{separator}{}", self.problem)
    }
}

impl std::error::Error for PolicyError {}

impl serde::de::Error for PolicyError {
    fn custom<T: Display>(problem: T) -> Self {
        Self::new(problem)
    }

    fn unknown_field(field: &str, known: &'static [&'static str]) -> Self {
        if field == "<<" {
            return Self::new("Envoy does not resolve YAML's merge key; write the fields out")
                .at(field);
        }
        Self::unknown("field", field, known).at(field)
    }

    fn unknown_variant(variant: &str, known: &'static [&'static str]) -> Self {
        Self::unknown("value", variant, known)
    }

    fn missing_field(field: &'static str) -> Self {
        Self::new(format_args!("`{field}` is required"))
    }
}

/// Short, and on one line, since it goes into Envoy's log.
fn excerpt(text: &str) -> String {
    let visible = |letter: char| {
        if letter.is_control() {
            '\u{fffd}'
        } else {
            letter
        }
    };
    let mut short: String = text.chars().take(MAX_QUOTED_CHARS).map(visible).collect();
    if text.chars().nth(MAX_QUOTED_CHARS).is_some() {
        short.push('…');
    }
    short
}

pub fn quote(text: &str) -> String {
    format!("\"{}\"", excerpt(text))
}

pub(super) fn describe(value: &Value) -> String {
    match value {
        Value::Null => "nothing".to_owned(),
        Value::String(text) => quote(text),
        Value::Array(_) => "a list".to_owned(),
        Value::Object(_) => "a map".to_owned(),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
    }
}

/// The known name that `name` is most likely a slip for.
pub fn nearest<'k>(name: &str, known: &[&'k str]) -> Option<&'k str> {
    let letters = |name: &str| -> Vec<u8> {
        let letters = name.bytes().filter(|letter| !b"_- ".contains(letter));
        letters
            .take(MAX_QUOTED_CHARS)
            .map(|letter| letter.to_ascii_lowercase())
            .collect()
    };
    let name = letters(name);
    let scored = known.iter().filter_map(|&candidate| {
        let spelled = letters(candidate);
        let edits = strsim::generic_damerau_levenshtein(&name, &spelled);
        let is_part = name.len() >= 4 && (spelled.starts_with(&name) || spelled.ends_with(&name));
        (is_part || edits <= spelled.len().div_ceil(4)).then_some((edits, candidate))
    });
    scored.min().map(|(_, candidate)| candidate)
}
