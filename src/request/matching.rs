//! A policy's `match`.

use std::cell::{Cell, OnceCell};

use ipnet::IpNet;

use super::metadata::Visitor;
use super::path::Normal;
use super::regex::{PathRegex, RegexMatches};
use super::{CertificateField, Class, PathPatterns, Patterns, Request};

/// Conditions that must all hold. The default has none, and holds for every request.
#[derive(Clone, Debug, Default)]
pub struct Match {
    conditions: Vec<Condition>,
}

impl Match {
    /// Conditions that the headers settle go first: if one fails, the host is not asked.
    pub fn new(conditions: Vec<Condition>) -> Self {
        let (costly, mut conditions): (Vec<_>, Vec<_>) =
            conditions.into_iter().partition(Condition::may_ask_host);
        conditions.extend(costly);
        Self { conditions }
    }

    pub fn conditions(&self) -> &[Condition] {
        &self.conditions
    }

    pub fn holds(&self, request: &Request) -> bool {
        self.conditions
            .iter()
            .all(|condition| condition.holds(request))
    }
}

#[derive(Clone, Debug)]
pub enum Condition {
    Path(PathTest, Stance),
    /// Any of the field's values is accepted.
    Text(Field, Patterns),
    /// The values of the query parameter with this name.
    Query(String, Patterns, Stance),
    /// Any of these names in the client's certificate is accepted.
    Certificate(Vec<(CertificateField, Patterns)>),
    Source(Vec<IpNet>, Stance),
    Class(Vec<Class>),
    Not(Match),
}

impl Condition {
    fn may_ask_host(&self) -> bool {
        match self {
            Self::Path(..)
            | Self::Query(..)
            | Self::Text(Field::Method | Field::Host | Field::Header(_), _) => false,
            Self::Not(inner) => inner.conditions.iter().any(Self::may_ask_host),
            _ => true,
        }
    }

    fn holds(&self, request: &Request) -> bool {
        match self {
            Self::Path(test, stance) => test.holds(*stance, request),
            Self::Text(field, patterns) => {
                field.any_value(request, &mut |value| patterns.accept(value))
            }
            Self::Query(name, patterns, stance) => {
                let (query, accept) = (request.query(), |value| patterns.accept(value));
                match stance {
                    Stance::Grants => query.has_exactly(name) && query.values(name).all(accept),
                    Stance::Restricts | Stance::Withholds => query.values(name).any(accept),
                }
            }
            Self::Certificate(names) => names.iter().any(|(field, patterns)| {
                request
                    .certificate(*field)
                    .is_some_and(|name| patterns.accept(name))
            }),
            Self::Source(networks, stance) => match request.address() {
                Some(address) => networks.iter().any(|network| network.contains(&address)),
                None => *stance == Stance::Withholds,
            },
            Self::Class(classes) => classes.contains(&request.class()),
            Self::Not(inner) => !inner.holds(request),
        }
    }
}

/// Whether a request gains or loses if a condition holds, which decides the ambiguous cases.
///
/// We cannot know whether the service reads `/a/../b` as under `/a` or as `/b`, which of a query
/// parameter's values it takes, or where an unverified client is. A client must gain nothing from that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stance {
    /// It falls under a limit. The normalised path decides, and any value of a parameter is enough.
    Restricts,
    /// It gains something. The raw path must agree, and so must every value of a parameter.
    Grants,
    /// It loses a grant. Either path is enough, and so is any value or an unverified address.
    Withholds,
}

impl Stance {
    /// The stance of the conditions under a `not`.
    pub fn negated(self) -> Self {
        match self {
            Self::Restricts | Self::Withholds => Self::Grants,
            Self::Grants => Self::Withholds,
        }
    }
}

#[derive(Clone, Debug)]
pub enum PathTest {
    Listed(PathPatterns),
    Regex(Vec<PathRegex>),
}

/// One of the ways in which a service may read a request's path.
#[derive(Clone, Copy)]
enum Spelling {
    Normal,
    Raw,
    RawInLowerCase,
}

/// What has been worked out about one request's path, so that each rule need not do it again.
#[derive(Default)]
pub(super) struct PathMatches {
    raw_in_lower_case: OnceCell<Vec<u8>>,
    normal: RegexMatches,
    raw: RegexMatches,
    lower: RegexMatches,
    /// Of the budget that all three searches share.
    spent: Cell<usize>,
}

impl PathTest {
    fn holds(&self, stance: Stance, request: &Request) -> bool {
        let accepts = |spelling| self.accepts(spelling, stance, request);
        match stance {
            Stance::Restricts => accepts(Spelling::Normal),
            Stance::Grants => accepts(Spelling::Raw) && accepts(Spelling::Normal),
            Stance::Withholds => {
                accepts(Spelling::Normal)
                    || accepts(Spelling::Raw)
                    || accepts(Spelling::RawInLowerCase)
            }
        }
    }

    fn accepts(&self, spelling: Spelling, stance: Stance, request: &Request) -> bool {
        let path = request.path_in(spelling);
        match (self, spelling) {
            (Self::Listed(patterns), Spelling::Raw) => patterns.accept_raw(path),
            (Self::Listed(patterns), _) => patterns.accept_normal(path),
            (Self::Regex(regexes), _) => {
                let (found, spent) = (
                    request.regex_matches(spelling),
                    &request.path_matches().spent,
                );
                // A path that is too dear to decide must gain nothing by that.
                let in_doubt = stance != Stance::Grants;
                regexes
                    .iter()
                    .any(|it| it.accepts(path, found, spent).unwrap_or(in_doubt))
            }
        }
    }
}

impl Request<'_> {
    fn path_in(&self, spelling: Spelling) -> &[u8] {
        match spelling {
            Spelling::Normal => self.path(),
            Spelling::Raw => self.raw_path(),
            Spelling::RawInLowerCase => {
                let known = &self.path_matches().raw_in_lower_case;
                known.get_or_init(|| self.raw_path().to_ascii_lowercase())
            }
        }
    }

    fn regex_matches(&self, spelling: Spelling) -> &RegexMatches {
        let known = self.path_matches();
        match (spelling, self.normal_path()) {
            // All spellings are then the same, so one search serves them.
            (Spelling::Normal, _) | (_, Normal::AsGiven(_)) => &known.normal,
            (Spelling::Raw, _) => &known.raw,
            (Spelling::RawInLowerCase, _) => &known.lower,
        }
    }

    fn path_matches(&self) -> &PathMatches {
        &self.rare().path_matches
    }
}

/// A part of the request that has any number of values.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Field {
    Method,
    Host,
    /// In lower case.
    Header(String),
    Route,
    Upstream,
    JwtClaim(String),
    Metadata(String),
}

impl Field {
    pub(super) fn any_value(&self, request: &Request, visit: Visitor) -> bool {
        match self {
            Self::Method => visit(request.method()),
            Self::Host => visit(request.host()),
            Self::Header(name) => request.header_values(name).any(visit),
            Self::Route => request.route().is_some_and(visit),
            Self::Upstream => request.upstream().map(str::as_bytes).is_some_and(visit),
            Self::JwtClaim(claim) => request.metadata().any_claim(claim, visit),
            Self::Metadata(name) => request.metadata().any_value(name, visit),
        }
    }
}
