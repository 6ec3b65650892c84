//! Paths and regexes that are written as a router's would be, and so fit no real request.

use crate::policy::load::quote;
use crate::request::{Condition, Match, PathRegex, PathTest};

/// Says what is wrong and what to write, for the first such path.
pub fn mistake_in(test: &Match) -> Option<String> {
    test.conditions()
        .iter()
        .find_map(|condition| match condition {
            Condition::Not(inner) => mistake_in(inner),
            Condition::Path(PathTest::Regex(all), _) => all
                .iter()
                .find_map(|it| query_in(it.as_written()).or_else(|| Shape::of(it).mistake())),
            Condition::Path(PathTest::Listed(paths), _) => {
                let mut written = paths.raw_values().iter().flat_map(|it| str::from_utf8(it));
                written.find_map(|path| mistake_in_listed(path, paths.are_prefixes()))
            }
            _ => None,
        })
}

fn mistake_in_listed(path: &str, is_prefix: bool) -> Option<String> {
    let has_regex_syntax = ["\\d", "\\w", "\\.", ".+", "]+", "]{"]
        .iter()
        .any(|it| path.contains(it))
        || path.ends_with('$') && !path.ends_with("/$")
        || path.contains('(') && path.contains('|');
    let regex = if has_regex_syntax {
        path.to_owned()
    } else if path.split('/').any(is_parameter) {
        let segments = path.split('/').map(|it| match is_parameter(it) {
            true => "[^/]+".into(),
            false => regex_lite::escape(it),
        });
        Vec::from_iter(segments).join("/")
    } else {
        return None;
    };
    Some(format!(
        "{} can never match, since a path is compared as it is written; use `path_regex: '{}{}'`, \
         or percent-encode a character that is meant literally",
        quote(path),
        regex.trim_end_matches(['$', '/']).replace('\'', "''"),
        if is_prefix { "(/.*)?" } else { "" },
    ))
}

/// As in `{id}`, `:id`, `<int:id>` and `[id]`.
fn is_parameter(segment: &str) -> bool {
    let is_within = |open, close| {
        segment
            .split_once(open)
            .is_some_and(|it| it.1.contains(close))
    };
    let after_colon = segment.strip_prefix(':').unwrap_or_default();
    is_within('{', '}')
        || is_within('<', '>')
        || segment.starts_with('[') && segment.ends_with(']')
        || after_colon.starts_with(|first: char| first.is_ascii_alphabetic())
}

/// A regex that requires `\?` or `[?]`, or that has a bare `?name=`, outside any group.
fn query_in(source: &str) -> Option<String> {
    let (mut rest, mut depth, mut has_query) = (source.as_bytes(), 0, false);
    while let [first, after_first @ ..] = rest {
        rest = match (first, after_first) {
            (b'\\', [b'?', after @ ..]) | (b'[', [b'?', b']', after @ ..]) => {
                has_query |= depth == 0 && !matches!(after, [b'?' | b'*' | b'{', ..]);
                after
            }
            (b'\\', [_, after @ ..]) => after,
            (b'|', _) if depth == 0 => return None,
            (_, after) => {
                let is_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
                let name = after.iter().take_while(is_name).count();
                has_query |=
                    *first == b'?' && depth == 0 && name > 0 && after.get(name) == Some(&b'=');
                depth += i32::from(b"([".contains(first)) - i32::from(b")]".contains(first));
                after
            }
        };
    }
    has_query.then(|| {
        format!(
            "the regex {} can never match, since paths are compared without the query; \
             use `query: {{NAME: VALUE}}` beside it",
            quote(source)
        )
    })
}

/// What can be told from the two ends of a regex.
#[derive(Clone, Copy)]
pub struct Shape<'p> {
    /// Without anchors. Empty if it has alternatives, since its ends then say nothing.
    source: &'p str,
}

impl<'p> Shape<'p> {
    pub fn of(regex: &'p PathRegex) -> Self {
        let source = Some(regex.as_written())
            .filter(|it| !it.contains('|'))
            .unwrap_or_default();
        Self {
            source: source.trim_start_matches('^').trim_end_matches('$'),
        }
    }

    pub fn is_every_path(self) -> bool {
        matches!(self.source, ".*" | "/.*" | ".+")
    }

    /// Whether it matches whatever follows a path that it matches.
    pub fn is_open_ended(self) -> bool {
        self.source.ends_with("(/.*)?") && !self.source.ends_with("\\(/.*)?")
            || self.source.ends_with(".*") && !self.source.ends_with("\\.*")
    }

    /// The whole segments with which every match begins.
    pub fn folder(self) -> &'p str {
        self.literal_start().rsplit_once('/').unwrap_or_default().0
    }

    fn literal_start(self) -> &'p str {
        let is_literal = |letter: char| letter.is_ascii_alphanumeric() || "/-_".contains(letter);
        let rest = self.source.trim_start_matches(is_literal);
        let is_last_optional = rest.starts_with(['?', '*', '{']);
        let length = (self.source.len() - rest.len()).saturating_sub(is_last_optional.into());
        self.source.get(..length).unwrap_or_default()
    }

    fn mistake(self) -> Option<String> {
        let after_dot = self
            .source
            .strip_prefix("\\.")
            .map(|source| Self { source });
        let start = after_dot.unwrap_or(self).literal_start();
        let before_slash = self.source.strip_suffix('/').unwrap_or_default();
        let cause = if !start.is_empty() && !self.source.starts_with('/') {
            "it must match the whole path; begin it with `/` or `.*`"
        } else if before_slash.ends_with(|last: char| last.is_ascii_alphanumeric() || last == '+') {
            "paths are compared without a final slash; remove it, or end with `/.*` for what is below"
        } else {
            return None;
        };
        Some(format!(
            "the regex {} can never match, since {cause}",
            quote(self.source)
        ))
    }
}
