//! What the filter knows about a request: its caller, its class and the rules that it matches.

mod address;
mod attributes;
pub mod baggage;
mod caller;
mod endpoint;
mod headers;
mod identity;
mod index;
mod matching;
mod metadata;
pub mod path;
mod pattern;
mod per;
mod query;
mod regex;
mod rules;
mod sieve;
mod task;
#[cfg(test)]
mod tests;
mod timeouts;

pub use attributes::{Attribute, Attributes, FixedAttributes};
pub use caller::Caller;
pub use identity::{CallerRule, CallerSource, CertificateField, Class, Identity, TrustedHops};
pub use matching::{Condition, Field, Match, PathTest, Stance};
pub use metadata::{JWT_NAMESPACE, metadata_value};
pub use pattern::{PathPatterns, Patterns};
pub use per::Per;
pub use query::Query;
pub use regex::{PathRegex, RegexSetBuilder};
pub use rules::Rules;
pub use timeouts::Timeouts;

use std::borrow::Cow;
use std::cell::OnceCell;
use std::hash::Hasher;
use std::net::IpAddr;

use address::Peer;
use baggage::Baggage;
use matching::PathMatches;
use metadata::Metadata;
use sieve::Sieve;

/// A lower-case name and a value. Names can repeat, and values can hold any bytes.
pub type Header<'a> = (&'a [u8], &'a [u8]);

/// A request at its headers.
///
/// Every attribute costs a call to the host, so each is read when first needed and then kept.
pub struct Request<'a> {
    headers: &'a [Header<'a>],
    /// Most headers that are asked for are absent.
    names: Sieve,
    attributes: &'a dyn Attributes,
    identity: &'a Identity,
    /// Whether a body is still to come.
    pub has_body: bool,
    method: &'a [u8],
    raw_path: &'a [u8],
    path: OnceCell<path::Normal<'a>>,
    host: OnceCell<Cow<'a, [u8]>>,
    upstream: OnceCell<Option<String>>,
    client: OnceCell<Peer>,
    rare: OnceCell<Box<Rare<'a>>>,
    class: OnceCell<Class>,
    caller: OnceCell<Caller<'a>>,
}

/// What most requests are never asked for, and so need neither set up nor drop.
#[derive(Default)]
struct Rare<'a> {
    path_matches: PathMatches,
    query: OnceCell<Query<'a>>,
    route: OnceCell<Option<Vec<u8>>>,
    metadata: OnceCell<Option<Vec<u8>>>,
    uri_san: OnceCell<Option<Vec<u8>>>,
    dns_san: OnceCell<Option<Vec<u8>>>,
    subject: OnceCell<Option<Vec<u8>>>,
    baggage: OnceCell<Baggage>,
    timeouts: OnceCell<Timeouts>,
}

impl<'a> Request<'a> {
    pub fn new(
        headers: &'a [Header<'a>],
        attributes: &'a dyn Attributes,
        identity: &'a Identity,
    ) -> Self {
        let value_of = |name| headers::first_value(headers, name).unwrap_or_default();
        Self {
            headers,
            names: Sieve::of(headers.iter().map(|(name, _)| *name)),
            attributes,
            identity,
            has_body: false,
            method: value_of(":method"),
            raw_path: path::without_query(value_of(":path")),
            path: OnceCell::new(),
            host: OnceCell::new(),
            upstream: OnceCell::new(),
            client: OnceCell::new(),
            rare: OnceCell::new(),
            class: OnceCell::new(),
            caller: OnceCell::new(),
        }
    }

    pub fn method(&self) -> &'a [u8] {
        self.method
    }

    /// As the client spelled it, without the query.
    pub fn raw_path(&self) -> &'a [u8] {
        self.raw_path
    }

    /// In the one spelling of [`path::normalise`].
    pub fn path(&self) -> &[u8] {
        self.normal_path()
    }

    fn normal_path(&self) -> &path::Normal<'a> {
        self.path.get_or_init(|| path::normalise(self.raw_path()))
    }

    pub fn query(&self) -> &Query<'a> {
        self.rare()
            .query
            .get_or_init(|| Query::of(self.header(":path").unwrap_or_default()))
    }

    /// In lower case, without a port or a final dot.
    pub fn host(&self) -> &[u8] {
        self.host
            .get_or_init(|| headers::host_of(self.header(":authority").unwrap_or_default()))
    }

    /// The cluster that the route leads to.
    pub fn upstream(&self) -> Option<&str> {
        let read = || String::from_utf8(self.attribute(Attribute::Cluster)?).ok();
        self.upstream.get_or_init(read).as_deref()
    }

    /// `None` if the listener has no `traffic_direction`.
    pub fn is_outbound(&self) -> Option<bool> {
        match self.attribute(Attribute::Direction)?.first()? {
            1 => Some(false),
            2 => Some(true),
            _ => None,
        }
    }

    /// Empty unless the policy trusts the sender.
    pub fn baggage(&self) -> &Baggage {
        let Some(senders) = &self.identity.trusted_baggage else {
            return &Baggage::NONE;
        };
        self.rare().baggage.get_or_init(|| {
            // The baggage first, since the match may cost a host call.
            let is_trusted = |baggage: &Baggage| *baggage != Baggage::NONE && senders.holds(self);
            Some(Baggage::read(self))
                .filter(is_trusted)
                .unwrap_or_default()
        })
    }

    pub fn class(&self) -> Class {
        *self.class.get_or_init(|| {
            let identity = self.identity;
            let by_rule = identity.class_rules.first(self).map(|(_, class)| *class);
            let by_header = || Class::named(self.sole_header(identity.class_header.as_ref()?)?);
            by_rule
                .or_else(|| self.baggage().class)
                .or_else(by_header)
                .unwrap_or(identity.default_class)
        })
    }

    pub fn caller(&self) -> &Caller<'a> {
        self.caller.get_or_init(|| Caller::of(self))
    }

    /// The client's address, if it is one that the client cannot have chosen.
    pub fn address(&self) -> Option<IpAddr> {
        let find = || {
            let reported = self.attribute(Attribute::SourceAddress).unwrap_or_default();
            let forwarded = self.header_values("x-forwarded-for");
            Peer::find(&reported, forwarded, self.identity.trusted_hops)
        };
        match self.client.get_or_init(find) {
            Peer::At(address) => Some(*address),
            Peer::Unverified | Peer::NoAddress => None,
        }
    }

    /// Whether the address was needed and could not be trusted.
    pub fn address_was_unverified(&self) -> bool {
        self.client.get() == Some(&Peer::Unverified)
    }

    fn rare(&self) -> &Rare<'a> {
        self.rare.get_or_init(Box::default)
    }

    fn route(&self) -> Option<&[u8]> {
        self.rare()
            .route
            .get_or_init(|| self.attribute(Attribute::Route))
            .as_deref()
    }

    fn certificate(&self, field: CertificateField) -> Option<&[u8]> {
        let cell = match field {
            CertificateField::UriSan => &self.rare().uri_san,
            CertificateField::DnsSan => &self.rare().dns_san,
            CertificateField::Subject => &self.rare().subject,
        };
        let read = || match (self.attribute(Attribute::Certificate(field)), field) {
            (None, CertificateField::UriSan) => self.attribute(Attribute::TunnelPeer),
            (name, _) => name,
        };
        cell.get_or_init(read).as_deref()
    }

    fn metadata(&self) -> Metadata<'_> {
        let serialized = self
            .rare()
            .metadata
            .get_or_init(|| self.attribute(Attribute::Metadata));
        Metadata::new(serialized.as_deref().unwrap_or_default())
    }

    /// Envoy gives some absent attributes as empty ones.
    fn attribute(&self, attribute: Attribute) -> Option<Vec<u8>> {
        self.attributes
            .get(attribute)
            .filter(|value| !value.is_empty())
    }
}

/// The one value that all of these have, unless it is empty.
fn sole<'v>(mut values: impl Iterator<Item = &'v [u8]>) -> Option<&'v [u8]> {
    let first = values.next()?;
    (!first.is_empty() && values.all(|other| other == first)).then_some(first)
}

/// The length has a fixed width, so that the module and the CLI agree.
fn hash_part(part: &[u8], hasher: &mut impl Hasher) {
    hasher.write_u32(part.len() as u32);
    hasher.write(part);
}
