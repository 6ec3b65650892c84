//! `caller`, `address` and `class`.

use serde::Deserialize;
use serde_json::Value;

use super::error::{At, PolicyError, Result, describe};
use super::lists::each;
use super::matching::{Matcher, WrittenMatch};
use super::scalars::{Count, HeaderName, OneLine, whole_number};
use crate::policy::{CallerRule, CallerSource, CertificateField, Class, Identity, TrustedHops};
use crate::request::{Condition, Match, Rules, Stance};

pub(super) const MAX_HOPS: u8 = 32;

/// One of `jwt_claim`, `mtls` and `header`.
#[derive(Deserialize)]
#[cfg_attr(
    feature = "schema",
    derive(schemars::JsonSchema),
    schemars(rename = "Caller")
)]
#[serde(deny_unknown_fields)]
pub(super) struct WrittenCaller {
    /// A claim of a token that Envoy has verified.
    jwt_claim: Option<OneLine>,
    /// A name in the client's certificate.
    mtls: Option<CertificateField>,
    header: Option<HeaderName>,
    /// Show the value in output rather than its hash. Default: false for a header, otherwise true.
    reveal: Option<bool>,
}

#[derive(Default, Deserialize)]
#[cfg_attr(
    feature = "schema",
    derive(schemars::JsonSchema),
    schemars(rename = "Address")
)]
#[serde(deny_unknown_fields)]
pub(super) struct WrittenAddress {
    /// How many proxies stand in front of this Envoy, or `envoy` to take its word. Default: 0.
    trusted_hops: Option<TrustedHops>,
    /// IPv6 addresses that agree in this many bits are one caller. Default: 64.
    ipv6_prefix: Option<Count<1, 128>>,
}

#[derive(Default, Deserialize)]
#[cfg_attr(
    feature = "schema",
    derive(schemars::JsonSchema),
    schemars(rename = "Classes")
)]
#[serde(deny_unknown_fields)]
pub(super) struct WrittenClasses {
    /// The first that matches decides.
    #[serde(default)]
    rules: Vec<WrittenClassRule>,
    /// Names the class of a request that no rule matches.
    header: Option<HeaderName>,
    /// Default: normal.
    default: Option<Class>,
}

#[derive(Deserialize)]
#[cfg_attr(
    feature = "schema",
    derive(schemars::JsonSchema),
    schemars(rename = "ClassRule")
)]
#[serde(deny_unknown_fields)]
struct WrittenClassRule {
    r#match: Option<WrittenMatch>,
    class: Class,
}

impl TryFrom<Value> for TrustedHops {
    type Error = PolicyError;

    fn try_from(value: Value) -> Result<Self> {
        if value
            .as_str()
            .is_some_and(|text| text.eq_ignore_ascii_case("envoy"))
        {
            return Ok(Self::Envoy);
        }
        whole_number(&value, 0..=MAX_HOPS.into())
            .map(|hops| Self::Count(hops as u8))
            .map_err(|_| {
                let expected = format_args!("a whole number from 0 to {MAX_HOPS}, or `envoy`");
                PolicyError::found(describe(&value), expected)
            })
    }
}

pub(super) fn compile(
    callers: Vec<WrittenCaller>,
    address: WrittenAddress,
    classes: WrittenClasses,
    matcher: &Matcher,
) -> Result<Identity> {
    let defaults = Identity::default();
    let default_class = classes.default.unwrap_or(defaults.default_class);
    let class_rules = each(classes.rules, |rule| rule.compile(default_class, matcher));
    Ok(Identity {
        callers: each(callers, WrittenCaller::compile).at("caller")?,
        trusted_hops: address.trusted_hops.unwrap_or(defaults.trusted_hops),
        ipv6_prefix: address
            .ipv6_prefix
            .map_or(defaults.ipv6_prefix, |Count(bits)| bits as u8),
        class_rules: Rules::new(class_rules.at("rules").at("class")?),
        class_header: classes.header.map(|HeaderName(name)| name),
        default_class,
        ..defaults
    })
}

impl WrittenCaller {
    fn compile(self) -> Result<CallerRule> {
        let source = match (self.jwt_claim, self.mtls, self.header) {
            (Some(OneLine(claim)), None, None) => CallerSource::JwtClaim(claim),
            (None, Some(field), None) => CallerSource::Mtls(field),
            (None, None, Some(HeaderName(name))) => CallerSource::Header(name),
            _ => {
                return Err(PolicyError::new(
                    "expected exactly one of jwt_claim, mtls and header; list several in order of preference",
                ));
            }
        };
        let may_be_secret = matches!(source, CallerSource::Header(_));
        Ok(CallerRule {
            source,
            reveal: self.reveal.unwrap_or(!may_be_secret),
        })
    }
}

impl WrittenClassRule {
    fn compile(self, default_class: Class, matcher: &Matcher) -> Result<(Match, Class)> {
        let is_promotion = self.class == Class::Critical || self.class < default_class;
        let stance = if is_promotion {
            Stance::Grants
        } else {
            Stance::Restricts
        };
        let compiled = matcher.of_rule(self.r#match, stance)?;
        if needs_class(&compiled) {
            return Err(
                PolicyError::new("a rule that decides the class cannot match on it").at("match"),
            );
        }
        Ok((compiled, self.class))
    }
}

pub(super) fn needs_class(compiled: &Match) -> bool {
    compiled
        .conditions()
        .iter()
        .any(|condition| match condition {
            Condition::Class(_) => true,
            Condition::Not(inner) => needs_class(inner),
            _ => false,
        })
}
