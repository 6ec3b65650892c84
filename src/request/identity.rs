//! How a request gets its caller, its address and its class.

use serde::Deserialize;

use super::{Match, Rules};

#[derive(Clone, Debug)]
pub struct Identity {
    /// The first that is present names the caller. The address is the last resort.
    pub callers: Vec<CallerRule>,
    pub trusted_hops: TrustedHops,
    /// IPv6 addresses that agree in this many bits are one caller.
    pub ipv6_prefix: u8,
    /// None of these matches on `class`.
    pub class_rules: Rules<Class>,
    pub class_header: Option<String>,
    pub default_class: Class,
    /// The senders whose baggage counts. It does not match on `class`.
    pub trusted_baggage: Option<Match>,
}

impl Default for Identity {
    fn default() -> Self {
        Self {
            callers: Vec::new(),
            trusted_hops: TrustedHops::Count(0),
            // One subscriber usually holds a whole /64.
            ipv6_prefix: 64,
            class_rules: Rules::default(),
            class_header: None,
            default_class: Class::Normal,
            trusted_baggage: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CallerRule {
    pub source: CallerSource,
    /// Whether output may show the value rather than its hash.
    pub reveal: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CallerSource {
    JwtClaim(String),
    Mtls(CertificateField),
    /// In lower case.
    Header(String),
}

/// A name in the client's certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum CertificateField {
    UriSan,
    DnsSan,
    Subject,
}

impl CertificateField {
    pub const ALL: [Self; 3] = [Self::UriSan, Self::DnsSan, Self::Subject];

    /// The field that a name of this form belongs in.
    pub fn holding(name: &str) -> Self {
        if name.contains("://") || name.starts_with("urn:") {
            Self::UriSan
        } else if name.contains('=') {
            Self::Subject
        } else if name.contains('/') {
            Self::UriSan
        } else {
            Self::DnsSan
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "serde_json::Value")]
pub enum TrustedHops {
    /// How many proxies stand in front of this Envoy. With none, the client is the peer.
    Count(u8),
    /// Whatever address Envoy reports.
    Envoy,
}

/// The most important comes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Class {
    Critical,
    #[default]
    Normal,
    Degraded,
    Background,
}

impl Class {
    pub const ALL: [Self; 4] = [
        Self::Critical,
        Self::Normal,
        Self::Degraded,
        Self::Background,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Critical => "critical",
            Self::Normal => "normal",
            Self::Degraded => "degraded",
            Self::Background => "background",
        }
    }

    /// Takes the name in any letter case.
    pub fn named(name: &[u8]) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|class| name.eq_ignore_ascii_case(class.name().as_bytes()))
    }
}
