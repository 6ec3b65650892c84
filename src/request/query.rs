//! A request's query parameters, decoded as a form's are.
//!
//! Services differ in which of several values they take, and in whether `ID` or `id[]` is `id`. So
//! all such spellings count as repeats of one parameter, and no repeat is preferred.

use std::borrow::Cow;
use std::cmp::Ordering;

/// Sorted by name and without duplicates, so that a long query costs each rule only a search.
#[derive(Debug)]
pub struct Query<'a>(Vec<Parameter<'a>>);

type Parameter<'a> = (Cow<'a, str>, Cow<'a, str>);

impl<'a> Query<'a> {
    /// `target` is the path with its query.
    pub(super) fn of(target: &'a [u8]) -> Self {
        let without_fragment = target.split(|&byte| byte == b'#').next();
        let mut halves = without_fragment
            .unwrap_or_default()
            .splitn(2, |&byte| byte == b'?');
        let query = halves.nth(1).unwrap_or_default();
        let mut parameters: Vec<_> = form_urlencoded::parse(query).collect();
        parameters.sort_unstable_by(|a, b| compare_names(&a.0, &b.0).then_with(|| a.cmp(b)));
        parameters.dedup();
        Self(parameters)
    }

    /// Each name once, in one of its spellings.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let repeats = self.0.chunk_by(|a, b| compare_names(&a.0, &b.0).is_eq());
        repeats.filter_map(|repeats| Some(&*repeats.first()?.0))
    }

    /// Under any spelling of the name.
    pub(super) fn values(&self, name: &str) -> impl Iterator<Item = &[u8]> {
        self.repeats(name).map(|(_, value)| value.as_bytes())
    }

    /// Whether the parameter is there under exactly this name, which every service recognises.
    pub(super) fn has_exactly(&self, name: &str) -> bool {
        self.repeats(name).any(|(found, _)| found == name)
    }

    /// The value of a parameter that identifies. An empty one counts as absent. So do several that
    /// disagree: the service might read the real one while we count a made-up one.
    pub fn sole_value(&self, name: &str) -> Option<&[u8]> {
        super::sole(self.values(name))
    }

    fn repeats(&self, name: &str) -> impl Iterator<Item = &Parameter<'a>> {
        let order = move |(found, _): &Parameter| compare_names(found, name);
        let first = self.0.partition_point(|it| order(it).is_lt());
        let from_first = self.0.iter().skip(first);
        from_first.take_while(move |it| order(it).is_eq())
    }
}

fn compare_names(a: &str, b: &str) -> Ordering {
    let lower = |byte: u8| byte.to_ascii_lowercase();
    let (a, b) = (without_index(a).bytes(), without_index(b).bytes());
    a.map(lower).cmp(b.map(lower))
}

/// PHP, Rails and Express write a list's items as `id[]` or `id[0]`.
fn without_index(name: &str) -> &str {
    let stem = name.strip_suffix(']').and_then(|open| {
        open.trim_end_matches(|letter: char| letter.is_ascii_digit())
            .strip_suffix('[')
    });
    stem.unwrap_or(name)
}
