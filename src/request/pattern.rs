//! The values that one field of a `match` accepts.

use percent_encoding::{CONTROLS, utf8_percent_encode};

use super::path;
use super::sieve::Sieve;

/// Sorted, so that a long list is searched rather than scanned.
#[derive(Clone, Debug, Default)]
struct Sorted(Vec<Vec<u8>>, Sieve);

impl Sorted {
    fn new(values: impl Iterator<Item = Vec<u8>>) -> Self {
        let mut values: Vec<_> = values.collect();
        values.sort_unstable();
        values.dedup();
        let sieve = Sieve::of(values.iter().map(Vec::as_slice));
        Self(values, sieve)
    }

    fn contains(&self, value: &[u8]) -> bool {
        let search = || self.0.binary_search_by(|known| known.as_slice().cmp(value));
        self.1.may_hold(value) && search().is_ok()
    }
}

/// Exact values, and wildcards as in Istio's policies: `abc*`, `*abc`, and `*` for any value.
#[derive(Clone, Debug, Default)]
pub struct Patterns {
    exact: Sorted,
    starts: Vec<Vec<u8>>,
    ends: Vec<Vec<u8>>,
}

impl Patterns {
    pub fn new(written: &[String]) -> Self {
        let mut patterns = Self::default();
        let mut exact = Vec::new();
        for pattern in written {
            match pattern.as_bytes() {
                // `*/*` is a media type.
                whole @ [b'*', .., b'*'] => exact.push(whole.to_vec()),
                [start @ .., b'*'] => patterns.starts.push(start.to_vec()),
                [b'*', end @ ..] => patterns.ends.push(end.to_vec()),
                whole => exact.push(whole.to_vec()),
            }
        }
        Self {
            exact: Sorted::new(exact.into_iter()),
            ..patterns
        }
    }

    pub(super) fn accept(&self, value: &[u8]) -> bool {
        self.exact.contains(value)
            || self.starts.iter().any(|start| value.starts_with(start))
            || self.ends.iter().any(|end| value.ends_with(end))
    }

    /// The exact values, and the fixed parts of `abc*` and of `*abc`.
    pub fn whole_starts_and_ends(&self) -> [&[Vec<u8>]; 3] {
        [&self.exact.0, &self.starts, &self.ends]
    }

    /// Every value that is accepted, unless there is a wildcard.
    pub fn exact_values(&self) -> Option<&[Vec<u8>]> {
        (self.starts.is_empty() && self.ends.is_empty()).then_some(&self.exact.0)
    }
}

/// Whole paths or path prefixes, each in its normal spelling and as a client would send it.
#[derive(Clone, Debug)]
pub struct PathPatterns {
    normal: Sorted,
    raw: Sorted,
    /// `None` for whole paths.
    longest_prefix: Option<usize>,
}

impl PathPatterns {
    pub fn whole(written: &[String]) -> Self {
        Self {
            normal: Sorted::new(written.iter().map(|path| normal_spelling(path))),
            raw: Sorted::new(written.iter().map(|path| raw_spelling(path))),
            longest_prefix: None,
        }
    }

    pub fn prefixes(written: &[String]) -> Self {
        let spelled = |spell: fn(&str) -> Vec<u8>| {
            Sorted::new(written.iter().map(|prefix| {
                let mut prefix = spell(prefix);
                prefix.pop_if(|last| *last == b'/');
                prefix
            }))
        };
        let (normal, raw) = (spelled(normal_spelling), spelled(raw_spelling));
        let longest_prefix = normal.0.iter().chain(&raw.0).map(Vec::len).max();
        Self {
            normal,
            raw,
            longest_prefix,
        }
    }

    pub(super) fn accept_normal(&self, path: &[u8]) -> bool {
        self.accept(&self.normal, path)
    }

    pub(super) fn accept_raw(&self, path: &[u8]) -> bool {
        self.accept(&self.raw, path)
    }

    fn accept(&self, known: &Sorted, path: &[u8]) -> bool {
        match self.longest_prefix {
            None => known.contains(path),
            Some(longest) => path::prefixes(path, longest).any(|prefix| known.contains(prefix)),
        }
    }

    pub fn raw_values(&self) -> &[Vec<u8>] {
        &self.raw.0
    }

    pub fn are_prefixes(&self) -> bool {
        self.longest_prefix.is_some()
    }

    pub(super) fn normal_values(&self) -> &[Vec<u8>] {
        &self.normal.0
    }
}

fn normal_spelling(written: &str) -> Vec<u8> {
    path::normalise(written.as_bytes()).to_vec()
}

fn raw_spelling(written: &str) -> Vec<u8> {
    const ESCAPED: &percent_encoding::AsciiSet = &CONTROLS.add(b' ');
    utf8_percent_encode(written, ESCAPED)
        .to_string()
        .into_bytes()
}
