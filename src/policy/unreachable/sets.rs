//! A `match` as a set of requests, and how two such sets relate. Every answer in doubt is "no".

use std::borrow::Cow;
use std::cell::Cell;

use ipnet::IpNet;

use super::paths::Shape;
use crate::request::{
    CertificateField, Class, Condition, Field, Match, PathRegex, PathTest, Patterns, Stance, path,
};

/// Those that pass every test and are in no excluded set.
pub struct Requests<'p> {
    tests: Vec<Test<'p>>,
    excluded: Vec<Requests<'p>>,
}

/// Holds if the subject has any of the values.
struct Test<'p> {
    subject: Subject<'p>,
    values: Vec<Value<'p>>,
}

#[derive(PartialEq)]
enum Subject<'p> {
    Path,
    Field(&'p Field),
    /// The stance decides how repeats count, so only tests with the same one can be compared.
    Query(&'p str, Stance),
    Certificate,
    Source,
    Class,
}

#[derive(Clone)]
enum Value<'p> {
    Path(Path<'p>),
    Regex(&'p PathRegex, Shape<'p>),
    Text(Option<CertificateField>, Text<'p>),
    Network(IpNet),
    UnverifiedAddress,
    Class(Class),
}

/// A prefix has no final slash, so the root is empty.
#[derive(Clone)]
struct Path<'p> {
    normal: Vec<u8>,
    raw: &'p [u8],
    is_prefix: bool,
    /// A grant holds only for the spelling that was written.
    is_grant: bool,
}

#[derive(Clone, Copy)]
enum Text<'p> {
    Whole(&'p [u8]),
    Start(&'p [u8]),
    End(&'p [u8]),
}

impl<'p> Requests<'p> {
    pub fn of(test: &'p Match) -> Self {
        let (mut tests, mut excluded) = (Vec::new(), Vec::new());
        for condition in test.conditions() {
            let (subject, values) = match condition {
                Condition::Not(inner) => {
                    excluded.push(Self::of(inner));
                    continue;
                }
                Condition::Path(test, stance) => (Subject::Path, paths(test, *stance)),
                Condition::Text(field, all) => (Subject::Field(field), texts(None, all).collect()),
                Condition::Query(name, all, stance) => {
                    (Subject::Query(name, *stance), texts(None, all).collect())
                }
                Condition::Certificate(names) => {
                    let values = names.iter().flat_map(|(it, all)| texts(Some(*it), all));
                    (Subject::Certificate, values.collect())
                }
                Condition::Source(networks, stance) => {
                    let doubt = (*stance == Stance::Withholds).then_some(Value::UnverifiedAddress);
                    let networks = networks.iter().copied().map(Value::Network);
                    (Subject::Source, networks.chain(doubt).collect())
                }
                Condition::Class(all) => (
                    Subject::Class,
                    all.iter().copied().map(Value::Class).collect(),
                ),
            };
            tests.push(Test { subject, values });
        }
        Self { tests, excluded }
    }
}

fn paths(test: &PathTest, stance: Stance) -> Vec<Value<'_>> {
    match test {
        PathTest::Regex(all) => all
            .iter()
            .map(|it| Value::Regex(it, Shape::of(it)))
            .collect(),
        PathTest::Listed(listed) => {
            let (is_prefix, is_grant) = (listed.are_prefixes(), stance == Stance::Grants);
            let raw_values = listed.raw_values().iter();
            let value = |raw| Value::Path(Path::new(raw, is_prefix, is_grant));
            raw_values.map(Vec::as_slice).map(value).collect()
        }
    }
}

fn texts(field: Option<CertificateField>, patterns: &Patterns) -> impl Iterator<Item = Value<'_>> {
    let [whole, starts, ends] = patterns.whole_starts_and_ends();
    let whole = whole.iter().map(|it| Text::Whole(it));
    let starts = starts.iter().map(|it| Text::Start(it));
    let ends = ends.iter().map(|it| Text::End(it));
    let all = whole.chain(starts).chain(ends);
    all.map(move |text| Value::Text(field, text))
}

impl Subject<'_> {
    /// A header can be repeated, and a claim can be a list.
    fn has_one_value(&self) -> bool {
        match self {
            Self::Path | Self::Source | Self::Class => true,
            Self::Field(field) => {
                matches!(
                    field,
                    Field::Method | Field::Host | Field::Route | Field::Upstream
                )
            }
            Self::Query(..) | Self::Certificate => false,
        }
    }
}

impl<'p> Path<'p> {
    fn new(raw: &'p [u8], is_prefix: bool, is_grant: bool) -> Self {
        let mut normal = path::normalise(raw).to_vec();
        normal.pop_if(|last| is_prefix && *last == b'/');
        Self {
            normal,
            raw,
            is_prefix,
            is_grant,
        }
    }

    /// A request in an odd spelling can slip past a grant to a later rule. No rule is written for
    /// those alone, so they are left out of account.
    fn covers(&self, other: &Self) -> bool {
        self.covers_normal(other) && (!self.is_grant || self.accepts(self.raw, other.raw))
    }

    fn covers_normal(&self, other: &Self) -> bool {
        (self.is_prefix || !other.is_prefix) && self.accepts(&self.normal, &other.normal)
    }

    fn accepts(&self, own: &[u8], other: &[u8]) -> bool {
        own == other || self.is_prefix && path::is_under(other, own)
    }

    fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(if self.normal.is_empty() {
            b"/"
        } else {
            &self.normal
        })
    }
}

impl Text<'_> {
    fn covers(self, other: Self) -> bool {
        match (self, other) {
            (Self::Start([]), _) => true,
            (Self::Whole(own), Self::Whole(other)) => own == other,
            (Self::Start(own), Self::Whole(other) | Self::Start(other)) => other.starts_with(own),
            (Self::End(own), Self::Whole(other) | Self::End(other)) => other.ends_with(own),
            _ => false,
        }
    }
}

impl Value<'_> {
    fn is_every_path(&self) -> bool {
        match self {
            Self::Path(path) => path.is_prefix && path.normal.is_empty(),
            Self::Regex(_, shape) => shape.is_every_path(),
            _ => false,
        }
    }

    fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            _ if self.is_every_path() => true,
            _ if other.is_every_path() => false,
            (Self::Path(own), Self::Path(other)) => own.covers(other),
            (Self::Path(own), Self::Regex(_, shape)) => {
                own.covers(&Path::new(shape.folder().as_bytes(), true, false))
            }
            (Self::Regex(own, shape), Self::Path(other)) => {
                (!other.is_prefix || shape.is_open_ended()) && own.is_match(&other.text())
            }
            (Self::Regex(own, _), Self::Regex(other, _)) => own.as_written() == other.as_written(),
            (Self::Text(field, own), Self::Text(other_field, other)) => {
                field == other_field && own.covers(*other)
            }
            (Self::Network(own), Self::Network(other)) => own.contains(other),
            (Self::UnverifiedAddress, Self::UnverifiedAddress) => true,
            (Self::Class(own), Self::Class(other)) => own == other,
            _ => false,
        }
    }

    fn may_meet(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Path(own), Self::Path(other)) => {
                own.covers_normal(other) || other.covers_normal(own)
            }
            (Self::Regex(regex, _), Self::Path(path))
            | (Self::Path(path), Self::Regex(regex, _)) => {
                path.is_prefix || regex.is_match(&path.text())
            }
            (Self::Regex(..), Self::Regex(..))
            | (Self::Text(_, Text::Start(_)), Self::Text(_, Text::End(_)))
            | (Self::Text(_, Text::End(_)), Self::Text(_, Text::Start(_))) => true,
            _ => self.covers(other) || other.covers(self),
        }
    }

    /// In comparisons of two short texts.
    fn cost(&self) -> usize {
        if matches!(self, Self::Regex(..)) {
            100
        } else {
            1
        }
    }
}

/// Compares sets until its budget is spent, and from then on is in doubt about everything.
pub struct Comparer {
    budget: Cell<usize>,
}

impl Comparer {
    pub fn new(comparisons: usize) -> Self {
        Self {
            budget: Cell::new(comparisons),
        }
    }

    fn spend(&self, cost: usize) -> bool {
        self.budget.set(self.budget.get().saturating_sub(cost));
        self.budget.get() > 0
    }

    pub fn is_empty(&self, set: &Requests) -> bool {
        let mut earlier = (0..set.tests.len()).filter_map(|at| set.tests.get(..=at)?.split_last());
        earlier.any(|(test, before)| self.contradicts(test, before))
            || self.cover_of(set, &set.excluded).is_some()
    }

    pub fn are_disjoint(&self, one: &Requests, other: &Requests) -> bool {
        one.tests
            .iter()
            .any(|it| self.contradicts(it, &other.tests))
            || one.excluded.iter().any(|it| self.covers(it, other, None))
            || other.excluded.iter().any(|it| self.covers(it, one, None))
    }

    /// The positions of sets that between them hold all of `inner`: one that does so alone, or else
    /// one for each value of a list in `inner`.
    pub fn cover_of(&self, inner: &Requests, outers: &[Requests]) -> Option<Vec<usize>> {
        let first_to_cover = |narrowed| {
            let mut affordable = outers.iter().take_while(|_| self.spend(1));
            affordable.position(|outer| self.covers(outer, inner, narrowed))
        };
        if let Some(position) = first_to_cover(None) {
            return Some(vec![position]);
        }
        let mut lists = inner.tests.iter().filter(|test| test.values.len() > 1);
        let mut cover: Vec<_> = lists.find_map(|test| {
            let each = test
                .values
                .iter()
                .map(|it| first_to_cover(Some((test, it))));
            each.collect::<Option<Vec<_>>>()
        })?;
        cover.sort_unstable();
        cover.dedup();
        Some(cover)
    }

    /// `narrowed` keeps one test of `inner` to one of its values.
    fn covers(
        &self,
        outer: &Requests,
        inner: &Requests,
        narrowed: Option<(&Test, &Value)>,
    ) -> bool {
        let is_implied = |demand: &Test| {
            let alike = inner.tests.iter().take_while(|_| self.spend(1));
            let mut alike = alike.filter(|it| it.subject == demand.subject);
            alike.any(|test| match narrowed {
                Some((list, value)) if std::ptr::eq(list, test) => self.accepts(demand, value),
                _ => test.values.iter().all(|it| self.accepts(demand, it)),
            }) || self.spend(demand.values.len()) && demand.values.iter().any(Value::is_every_path)
        };
        self.spend(1)
            && outer.tests.iter().all(is_implied)
            && outer.excluded.iter().all(|it| self.are_disjoint(it, inner))
    }

    fn accepts(&self, test: &Test, value: &Value) -> bool {
        let mut affordable = test.values.iter().take_while(|it| self.spend(it.cost()));
        affordable.any(|it| it.covers(value))
    }

    fn contradicts(&self, test: &Test, others: &[Test]) -> bool {
        let apart = |one: &Value, other: &Value| {
            self.spend(one.cost().max(other.cost())) && !one.may_meet(other)
        };
        let mut affordable = others.iter().take_while(|_| self.spend(1));
        test.subject.has_one_value()
            && affordable.any(|other| {
                other.subject == test.subject
                    && test
                        .values
                        .iter()
                        .all(|one| other.values.iter().all(|it| apart(one, it)))
            })
    }
}
