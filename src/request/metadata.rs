//! Dynamic metadata, where earlier filters leave what they found, JWT claims included.
//!
//! It is read whole, as protobuf. Asked for one value, Envoy gives bytes without their type, and a
//! number or a list could not be told from a string.

use super::{Attribute, Attributes};
use crate::protobuf::{Message, Value};

pub const JWT_NAMESPACE: &str = "envoy.filters.http.jwt_authn";

/// Called with each value, as text, until it returns true.
pub(super) type Visitor<'v> = &'v mut dyn FnMut(&[u8]) -> bool;

/// The first value of this name as text, read now. Later filters add to the metadata for as long
/// as the response lasts.
pub fn metadata_value(attributes: &dyn Attributes, name: &str) -> Option<Vec<u8>> {
    let mut first = None;
    Metadata::new(&attributes.get(Attribute::Metadata)?).any_value(name, &mut |value| {
        first = Some(value.to_vec());
        true
    });
    first
}

/// A serialized `envoy.config.core.v3.Metadata`.
#[derive(Clone, Copy)]
pub(super) struct Metadata<'a>(Message<'a>);

impl<'a> Metadata<'a> {
    pub(super) fn new(serialized: &'a [u8]) -> Self {
        Self(Message(serialized))
    }

    /// `name` is a filter's namespace and the keys below it, joined by dots.
    pub(super) fn any_value(self, name: &str, visit: Visitor) -> bool {
        self.0.entries().any(|(namespace, fields)| {
            any_under(namespace, Value::Struct(fields), name.as_bytes(), visit)
        })
    }

    pub(super) fn any_claim(self, claim: &str, visit: Visitor) -> bool {
        self.payloads()
            .any(|(_, payload)| any_in(payload, claim.as_bytes(), visit))
    }

    /// Protobuf maps have no order, so among several tokens the payload's key decides.
    pub(super) fn first_claim(self, claim: &str) -> Option<Vec<u8>> {
        let found = self.payloads().filter_map(|(key, payload)| {
            let mut first = Vec::new();
            let mut keep = |value: &[u8]| {
                first = value.to_vec();
                !value.is_empty()
            };
            any_in(payload, claim.as_bytes(), &mut keep).then_some((key, first))
        });
        found.min().map(|(_, value)| value)
    }

    /// Each is under its provider's `payload_in_metadata`, which Istio sets to `payload`.
    fn payloads(self) -> impl Iterator<Item = (&'a [u8], Message<'a>)> {
        let filters = self
            .0
            .entries()
            .filter(|(namespace, _)| *namespace == JWT_NAMESPACE.as_bytes());
        filters
            .flat_map(|(_, fields)| fields.entries())
            .filter_map(|(key, value)| match value.value()? {
                Value::Struct(payload) => Some((key, payload)),
                _ => None,
            })
    }
}

/// Each level uses up part of `name`, which comes from the policy, so the depth is bounded.
fn any_in(fields: Message, name: &[u8], visit: Visitor) -> bool {
    fields.entries().any(|(key, value)| {
        value
            .value()
            .is_some_and(|value| any_under(key, value, name, visit))
    })
}

/// Keys can hold dots themselves, as in `https://example.com/plan`.
fn any_under(key: &[u8], value: Value, name: &[u8], visit: Visitor) -> bool {
    match (name.strip_prefix(key), value) {
        (Some([b'.', rest @ ..]), Value::Struct(fields)) => any_in(fields, rest, visit),
        (Some([]), Value::List(list)) => list
            .items()
            .filter_map(Message::value)
            .any(|item| visit_scalar(item, visit)),
        (Some([]), scalar) => visit_scalar(scalar, visit),
        _ => false,
    }
}

fn visit_scalar(value: Value, visit: Visitor) -> bool {
    match value {
        Value::Text(text) => visit(text),
        Value::Number(number) => visit(number.to_string().as_bytes()),
        Value::Bool(flag) => visit(if flag { b"true" } else { b"false" }),
        Value::Null | Value::Struct(_) | Value::List(_) => false,
    }
}
