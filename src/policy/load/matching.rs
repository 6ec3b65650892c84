//! `match`.

use std::cell::{Cell, RefCell};
use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::error::{At, PolicyError, Result, describe, quote};
use super::limits::{MAX_COMPILED_REGEX_BYTES, MAX_REGEX_BYTES, MAX_REGEXES};
use super::lists::each;
use super::reader::items;
use super::scalars::{HeaderName, OneLine, ParameterName, is_token};
use crate::policy::{CertificateField, Class};
use crate::request::{
    Condition, Field, Match, PathPatterns, PathRegex, PathTest, Patterns, RegexSetBuilder, Stance,
};

/// Every given field must hold. A list means any of its values.
#[derive(Default, Hash, Deserialize)]
#[cfg_attr(
    feature = "schema",
    derive(schemars::JsonSchema),
    schemars(rename = "Match")
)]
#[serde(default, deny_unknown_fields)]
pub(super) struct WrittenMatch {
    /// The whole path, without the query.
    path: AnyOf<String>,
    /// Ends at a segment boundary: `/api` covers `/api/x`, but not `/apix`.
    path_prefix: AnyOf<String>,
    /// Must match the whole path.
    path_regex: AnyOf<String>,
    method: AnyOf<String>,
    /// Without the port. `*.example.com` is a wildcard.
    host: AnyOf<String>,
    /// The name of Envoy's route.
    route: AnyOf<String>,
    /// The name of the upstream cluster.
    upstream: AnyOf<String>,
    /// The client's address or network.
    source: AnyOf<String>,
    /// A name in the client's certificate, such as a SPIFFE identity.
    mtls: AnyOf<String>,
    class: AnyOf<Class>,
    /// Values by header name.
    header: ValuesByName,
    /// Values by the name of a query parameter, decoded.
    query: ValuesByName,
    /// Values by claim, of a token that Envoy has verified.
    jwt_claim: ValuesByName,
    /// Values by filter namespace and key, in Envoy's dynamic metadata.
    metadata: ValuesByName,
    /// None of these may hold.
    not: AnyOf<WrittenMatch>,
}

/// Empty only if it was left out. A field left blank would otherwise widen the match unnoticed.
#[derive(Hash)]
#[cfg_attr(
    feature = "schema",
    derive(schemars::JsonSchema),
    schemars(inline, description = "")
)]
struct AnyOf<T>(Vec<T>);

impl<T> Default for AnyOf<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

fn no_value() -> PolicyError {
    PolicyError::found("nothing", "at least one value")
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for AnyOf<T> {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> std::result::Result<Self, D::Error> {
        let values = Vec::deserialize(reader)?;
        if values.is_empty() {
            Err(serde::de::Error::custom(no_value()))
        } else {
            Ok(Self(values))
        }
    }
}

#[derive(Default, Hash, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct ValuesByName(serde_json::Map<String, Value>);

impl TryFrom<Value> for ValuesByName {
    type Error = PolicyError;

    fn try_from(value: Value) -> Result<Self> {
        match value {
            Value::Object(map) if !map.is_empty() => Ok(Self(map)),
            Value::Object(_) => Err(no_value()),
            other => Err(PolicyError::found(
                describe(&other),
                "a map such as {NAME: VALUE}",
            )),
        }
    }
}

/// Compiles all the matches of one policy.
#[derive(Default)]
pub(super) struct Matcher {
    regexes: Cell<usize>,
    regex_set: RefCell<RegexSetBuilder>,
}

impl Matcher {
    /// For a rule's `match` field. Without one, the rule covers every request.
    pub(super) fn of_rule(&self, written: Option<WrittenMatch>, stance: Stance) -> Result<Match> {
        self.compile(written.unwrap_or_default(), stance)
            .at("match")
    }

    pub(super) fn compile(&self, written: WrittenMatch, stance: Stance) -> Result<Match> {
        let mut conditions = Vec::new();
        let mut add =
            |name: &str, AnyOf(values), compile: &dyn Fn(Vec<String>) -> Result<Condition>| {
                if !Vec::is_empty(&values) {
                    conditions.push(compile(values).at(name)?);
                }
                Ok::<_, PolicyError>(())
            };
        let on_path = |test| Condition::Path(test, stance);
        let text = |field, values: Vec<String>| Condition::Text(field, Patterns::new(&values));
        add("method", written.method, &|all| {
            Ok(text(Field::Method, each(all, method)?))
        })?;
        add("host", written.host, &|all| {
            Ok(text(Field::Host, each(all, host)?))
        })?;
        add("path", written.path, &|all| {
            Ok(on_path(PathTest::Listed(PathPatterns::whole(&each(
                all, path,
            )?))))
        })?;
        add("path_prefix", written.path_prefix, &|all| {
            Ok(on_path(PathTest::Listed(PathPatterns::prefixes(&each(
                all, path,
            )?))))
        })?;
        add("path_regex", written.path_regex, &|all| {
            Ok(on_path(PathTest::Regex(each(all, |pattern| {
                self.regex(&pattern)
            })?)))
        })?;
        add("upstream", written.upstream, &|all| {
            Ok(text(Field::Upstream, each(all, wildcard)?))
        })?;
        add("route", written.route, &|all| {
            Ok(text(Field::Route, each(all, wildcard)?))
        })?;
        add("source", written.source, &|all| {
            Ok(Condition::Source(each(all, network)?, stance))
        })?;
        add("mtls", written.mtls, &|all| {
            Ok(certificate(&each(all, wildcard)?))
        })?;

        conditions.extend(headers(written.header).at("header")?);
        conditions.extend(parameters(written.query, stance).at("query")?);
        conditions.extend(nested(&written.jwt_claim.0, "", Field::JwtClaim).at("jwt_claim")?);
        conditions.extend(nested(&written.metadata.0, "", Field::Metadata).at("metadata")?);
        if !written.class.0.is_empty() {
            conditions.push(Condition::Class(written.class.0));
        }
        let negate = |inner| self.selective(inner, stance.negated()).map(Condition::Not);
        conditions.extend(each(written.not.0, negate).at("not")?);
        Ok(Match::new(conditions))
    }

    /// For where a match that holds for every request can only be a mistake.
    pub(super) fn selective(&self, written: WrittenMatch, stance: Stance) -> Result<Match> {
        let compiled = self.compile(written, stance)?;
        if compiled.conditions().is_empty() {
            let expected = "at least one condition; `path_prefix: /` covers every request";
            return Err(PolicyError::found("an empty match", expected));
        }
        Ok(compiled)
    }

    /// Call once all matches are compiled.
    pub(super) fn finish(&self) -> Result<()> {
        let finished = self.regex_set.take().finish();
        finished.map_err(|cause| PolicyError::new(format_args!("too many large regexes: {cause}")))
    }

    fn regex(&self, pattern: &str) -> Result<PathRegex> {
        self.regexes.set(self.regexes.get() + 1);
        if self.regexes.get() > MAX_REGEXES {
            return Err(PolicyError::new(format_args!(
                "a policy can have at most {MAX_REGEXES} regexes"
            )));
        }
        if pattern.len() > MAX_REGEX_BYTES {
            let found = format_args!("a regex of {} bytes", pattern.len());
            return Err(PolicyError::found(
                found,
                format_args!("at most {MAX_REGEX_BYTES}"),
            ));
        }
        let added = self
            .regex_set
            .borrow_mut()
            .add(pattern, MAX_COMPILED_REGEX_BYTES);
        added.map_err(|cause| {
            PolicyError::new(format_args!("bad regex {}: {cause}", quote(pattern)))
        })
    }
}

fn path(path: String) -> Result<String> {
    let expected = if !path.starts_with('/') {
        "a path that begins with `/`"
    } else if path.contains(['?', '#']) {
        "a path without a query, since paths are compared without it: use `query: {NAME: VALUE}`"
    } else if path.contains('*') {
        "a path without wildcards: use `path_prefix` or `path_regex`, or `%2A` for a star"
    } else if path.contains(char::is_control) || path.ends_with(' ') {
        "a path without control characters or a final space"
    } else {
        return Ok(path);
    };
    Err(PolicyError::found(quote(&path), expected))
}

fn method(method: String) -> Result<String> {
    if is_token(&method) && !method.contains('|') {
        return Ok(method.to_ascii_uppercase());
    }
    Err(PolicyError::found(
        quote(&method),
        "a method such as GET, or a list such as [GET, PUT]",
    ))
}

fn host(written: String) -> Result<String> {
    let host = wildcard(written)?
        .trim_end_matches('.')
        .to_ascii_lowercase();
    let is_ipv6 = host.starts_with('[') && host.ends_with(']');
    if host.contains(['/', ' ', ',']) || !host.is_ascii() || (host.contains(':') && !is_ipv6) {
        return Err(PolicyError::found(
            quote(&host),
            "an ASCII host name without a scheme or a port",
        ));
    }
    Ok(host)
}

fn wildcard(written: String) -> Result<String> {
    let OneLine(pattern) = written.try_into()?;
    let fixed_part = pattern
        .strip_prefix('*')
        .or(pattern.strip_suffix('*'))
        .unwrap_or(&pattern);
    if fixed_part.contains('*') {
        return Err(PolicyError::found(
            quote(&pattern),
            "at most one `*`, at the start or the end",
        ));
    }
    Ok(pattern)
}

fn network(written: String) -> Result<IpNet> {
    let text = written.trim();
    let network = text
        .parse()
        .or_else(|_| text.parse::<IpAddr>().map(IpNet::from))
        .ok();
    // Clients' IPv4-mapped addresses are compared as IPv4.
    let canonical = network.and_then(|network: IpNet| match network.addr().to_canonical() {
        mapped if mapped != network.addr() => {
            IpNet::new(mapped, network.prefix_len().checked_sub(96)?).ok()
        }
        _ => Some(network),
    });
    canonical.ok_or_else(|| {
        PolicyError::found(quote(text), "an address, or a network such as 10.0.0.0/8")
    })
}

fn certificate(names: &[String]) -> Condition {
    let by_field = CertificateField::ALL.into_iter().filter_map(|field| {
        let meant = names
            .iter()
            .filter(|name| *name == "*" || CertificateField::holding(name) == field);
        let spelled: Vec<_> = meant.map(|name| with_scheme(field, name)).collect();
        (!spelled.is_empty()).then(|| (field, Patterns::new(&spelled)))
    });
    Condition::Certificate(by_field.collect())
}

/// Istio's policies leave `spiffe://` out.
fn with_scheme(field: CertificateField, name: &str) -> String {
    let lacks_scheme =
        field == CertificateField::UriSan && !name.contains(':') && !name.starts_with('*');
    format!("{}{name}", if lacks_scheme { "spiffe://" } else { "" })
}

fn headers(written: ValuesByName) -> Result<Vec<Condition>> {
    written.compile(|HeaderName(name), values| Condition::Text(Field::Header(name), values))
}

fn parameters(written: ValuesByName, stance: Stance) -> Result<Vec<Condition>> {
    written.compile(|ParameterName(name), values| Condition::Query(name, values, stance))
}

impl ValuesByName {
    fn compile<N: TryFrom<String, Error = PolicyError>>(
        self,
        condition: impl Fn(N, Patterns) -> Condition,
    ) -> Result<Vec<Condition>> {
        let compile =
            |name: &String, values| Ok(condition(name.clone().try_into()?, patterns(values)?));
        let entries = self.0.iter();
        entries
            .map(|(name, values)| compile(name, values).at(name))
            .collect()
    }
}

/// `{a: {b: x}}` is the same as `{a.b: x}`.
fn nested(
    written: &serde_json::Map<String, Value>,
    parent: &str,
    field: fn(String) -> Field,
) -> Result<Vec<Condition>> {
    let mut conditions = Vec::new();
    for (key, values) in written {
        let OneLine(name) = OneLine::try_from(format!("{parent}{key}")).at(key)?;
        match values.as_object().filter(|inner| !inner.is_empty()) {
            Some(inner) => conditions.extend(nested(inner, &format!("{name}."), field).at(key)?),
            None => conditions.push(Condition::Text(field(name), patterns(values).at(key)?)),
        }
    }
    Ok(conditions)
}

fn patterns(values: &Value) -> Result<Patterns> {
    let spelled = each(items(values)?.iter().collect(), |value| match value {
        Value::String(text) => Ok(text.clone()),
        // By now `1.10` has become 1.1.
        Value::Number(number) if number.is_f64() => {
            Err(PolicyError::found(number, "text: put it in quotes"))
        }
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => Err(PolicyError::found(describe(value), "text")),
    })?;
    if spelled.is_empty() {
        Err(no_value())
    } else {
        Ok(Patterns::new(&spelled))
    }
}
