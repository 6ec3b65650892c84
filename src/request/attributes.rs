//! What Envoy knows about a request beyond its headers.

use serde_json::Value;

use super::CertificateField;
use crate::protobuf::encode;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attribute {
    /// The client's address and port, as text.
    SourceAddress,
    /// The name of the cluster that the route leads to.
    Cluster,
    /// The name of the route.
    Route,
    /// The listener's `traffic_direction`, as a little-endian number.
    Direction,
    /// A field of the client's certificate.
    Certificate(CertificateField),
    /// The URI SAN of whoever opened the HBONE tunnel that the request came through. Istio ends that
    /// mutual TLS on another listener, and passes the name on in filter state.
    TunnelPeer,
    /// Dynamic metadata, as a serialized `envoy.config.core.v3.Metadata`.
    Metadata,
    /// The address and port of the upstream host, as text, once one has been picked.
    UpstreamAddress,
    /// Envoy's response flags, as a little-endian number. Any flag means that the exchange broke off.
    ResponseFlags,
}

/// Each read is a call to the host.
pub trait Attributes {
    fn get(&self, attribute: Attribute) -> Option<Vec<u8>>;
}

/// The attributes of a request that is only described, as in the CLI and the simulator.
#[derive(Clone, Debug, Default)]
pub struct FixedAttributes(Vec<(Attribute, Vec<u8>)>);

impl FixedAttributes {
    pub fn with(mut self, attribute: Attribute, value: impl Into<Vec<u8>>) -> Self {
        self.0.push((attribute, value.into()));
        self
    }

    /// Puts a name in the field of the client's certificate that its form belongs in.
    pub fn with_certificate_name(self, name: &str) -> Self {
        self.with(
            Attribute::Certificate(CertificateField::holding(name)),
            name,
        )
    }

    /// Dynamic metadata: a map of maps, by filter namespace.
    pub fn with_metadata(self, namespaces: &Value) -> Self {
        self.with(Attribute::Metadata, encode::map(namespaces, encode::fields))
    }
}

impl Attributes for FixedAttributes {
    fn get(&self, attribute: Attribute) -> Option<Vec<u8>> {
        let (_, value) = self.0.iter().rfind(|(other, _)| *other == attribute)?;
        Some(value.clone())
    }
}
