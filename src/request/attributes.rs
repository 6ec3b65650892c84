//! What Envoy knows about a request beyond its headers.

use serde_json::Value;

use super::CertificateField;
use crate::protobuf::encode;

/// Envoy's properties, in the bytes that proxy-wasm gives.
pub trait Attributes {
    fn get(&self, path: &[&str]) -> Option<Vec<u8>>;
}

/// The attributes of a request that is only described, as in the CLI and the simulator.
#[derive(Clone, Debug, Default)]
pub struct FixedAttributes(Vec<(String, Vec<u8>)>);

impl FixedAttributes {
    /// `name` is dotted: `source.address`, `xds.cluster_name`.
    pub fn with(mut self, name: &str, value: impl Into<Vec<u8>>) -> Self {
        self.0.push((name.to_owned(), value.into()));
        self
    }

    /// Puts a name in the field of the client's certificate that its form belongs in.
    pub fn with_certificate_name(self, name: &str) -> Self {
        self.with(
            &format!("connection.{}", CertificateField::holding(name).attribute()),
            name,
        )
    }

    /// Dynamic metadata: a map of maps, by filter namespace.
    pub fn with_metadata(self, namespaces: &Value) -> Self {
        self.with("metadata", encode::map(namespaces, encode::fields))
    }
}

impl Attributes for FixedAttributes {
    fn get(&self, path: &[&str]) -> Option<Vec<u8>> {
        let mut newest_first = self.0.iter().rev();
        let (_, value) = newest_first.find(|(name, _)| name.split('.').eq(path.iter().copied()))?;
        Some(value.clone())
    }
}
