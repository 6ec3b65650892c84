//! Who sent a request.

use std::borrow::Cow;
use std::hash::Hasher;
use std::net::IpAddr;

use ipnet::Ipv6Net;

use super::{CallerRule, CallerSource, CertificateField, Request, hash_part};
use crate::store::Secret;

/// Longer names are cut short in output.
const MAX_LABEL_BYTES: usize = 128;

/// Callers from different sources are never equal, whatever their names.
#[derive(Clone)]
pub struct Caller<'a>(Who<'a>);

#[derive(Clone)]
enum Who<'a> {
    Named {
        rule: &'a CallerRule,
        name: Cow<'a, [u8]>,
        /// A JWT's `sub` is only unique for its issuer. Empty for every other name.
        issuer: Vec<u8>,
    },
    /// Named by an earlier proxy, with its [`Caller::stable_id`].
    Inherited(u64),
    V4(std::net::Ipv4Addr),
    V6(Ipv6Net),
    /// Everyone without a trustworthy address or a certificate.
    Unverified,
}

/// Stands in for an address that cannot be trusted.
static MESH_IDENTITY: [CallerRule; 3] = [
    certificate_rule(CertificateField::UriSan),
    certificate_rule(CertificateField::DnsSan),
    certificate_rule(CertificateField::Subject),
];

const fn certificate_rule(field: CertificateField) -> CallerRule {
    CallerRule {
        source: CallerSource::Mtls(field),
        reveal: true,
    }
}

impl<'a> Caller<'a> {
    pub(super) fn of(request: &Request<'a>) -> Self {
        let inherited = request.baggage().caller.map(|id| Self(Who::Inherited(id)));
        inherited
            .or_else(|| Self::first_named(&request.identity.callers, request))
            .unwrap_or_else(|| Self::by_address(request))
    }

    pub(super) fn by_address(request: &Request<'a>) -> Self {
        match request.address() {
            Some(IpAddr::V4(address)) => Self(Who::V4(address)),
            Some(IpAddr::V6(address)) => {
                let network = Ipv6Net::new(address, request.identity.ipv6_prefix);
                Self(Who::V6(network.unwrap_or(address.into()).trunc()))
            }
            None => Self::first_named(&MESH_IDENTITY, request).unwrap_or(Self(Who::Unverified)),
        }
    }

    fn first_named(rules: &'a [CallerRule], request: &Request<'a>) -> Option<Self> {
        rules.iter().find_map(|rule| {
            let mut issuer = Vec::new();
            let name = match &rule.source {
                CallerSource::Header(header) => Cow::Borrowed(request.sole_header(header)?),
                CallerSource::Mtls(field) => Cow::Owned(request.certificate(*field)?.to_vec()),
                CallerSource::JwtClaim(claim) => {
                    let name = request.metadata().first_claim(claim)?;
                    if claim == "sub" {
                        issuer = request.metadata().first_claim("iss").unwrap_or_default();
                    }
                    Cow::Owned(name)
                }
            };
            Some(Self(Who::Named { rule, name, issuer }))
        })
    }

    /// False for the one caller that stands for everyone who cannot be told apart.
    pub fn is_verified(&self) -> bool {
        !matches!(self.0, Who::Unverified)
    }

    pub fn id(&self, secret: Secret) -> u64 {
        let mut hasher = secret.hasher();
        self.hash(&mut hasher);
        hasher.finish()
    }

    /// Not keyed, so it is the same on every proxy, all along a chain, and in the CLI.
    pub fn stable_id(&self) -> u64 {
        match self.0 {
            Who::Inherited(id) => id,
            _ => self.id(Secret::default()),
        }
    }

    /// Printable ASCII without quotes or backslashes, and a hash unless the policy reveals the name.
    pub fn label(&self) -> String {
        match &self.0 {
            Who::Inherited(id) => format!("chain:#{:012x}", id >> 16),
            Who::V4(address) => address.to_string(),
            Who::V6(network) => network.to_string(),
            Who::Unverified => "unverified".to_owned(),
            Who::Named { rule, name, .. } => {
                let (kind, _) = origin(&rule.source);
                if rule.reveal {
                    let name = name.get(..MAX_LABEL_BYTES).unwrap_or(name);
                    format!(
                        "{kind}:{}",
                        percent_encoding::percent_encode(name, UNSAFE_IN_LABELS)
                    )
                } else {
                    format!("{kind}:#{:012x}", self.stable_id() >> 16)
                }
            }
        }
    }

    pub(super) fn hash(&self, hasher: &mut impl Hasher) {
        match &self.0 {
            Who::Unverified => hasher.write_u8(0),
            Who::Inherited(id) => {
                hasher.write_u8(2);
                hasher.write(&id.to_le_bytes());
            }
            Who::V4(address) => {
                hasher.write_u8(4);
                hasher.write(&address.octets());
            }
            Who::V6(network) => {
                hasher.write_u8(6);
                hasher.write(&network.addr().octets());
            }
            Who::Named { rule, name, issuer } => {
                let (kind, field) = origin(&rule.source);
                hasher.write_u8(1);
                for part in [kind.as_bytes(), field.as_bytes(), issuer, name] {
                    hash_part(part, hasher);
                }
            }
        }
    }
}

const UNSAFE_IN_LABELS: &percent_encoding::AsciiSet = &percent_encoding::CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'#')
    .add(b'%')
    .add(b'<')
    .add(b'>')
    .add(b'\\');

/// By name rather than by position, so that reordering `caller` keeps everyone's buckets.
fn origin(source: &CallerSource) -> (&'static str, &str) {
    match source {
        CallerSource::JwtClaim(claim) => ("jwt", claim),
        CallerSource::Header(header) => ("header", header),
        CallerSource::Mtls(CertificateField::UriSan) => ("mtls", "uri_san"),
        CallerSource::Mtls(CertificateField::DnsSan) => ("mtls", "dns_san"),
        CallerSource::Mtls(CertificateField::Subject) => ("mtls", "subject"),
    }
}
