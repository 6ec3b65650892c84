mod addresses;
mod callers;
mod cost;
mod endpoints;
mod fuzz;
mod headers;
mod index;
mod matches;
mod paths;
mod queries;
mod regexes;

use serde_json::{Value, json};

use super::{Attribute, FixedAttributes, Header, JWT_NAMESPACE, Request};
use crate::policy::Policy;
use crate::policy::testing::policy;

/// A request that owns its parts.
#[derive(Clone, Debug)]
struct Sample {
    headers: Vec<(&'static str, Vec<u8>)>,
    attributes: FixedAttributes,
}

fn get(path: impl AsRef<[u8]>) -> Sample {
    call("GET", path)
}

fn call(method: &str, path: impl AsRef<[u8]>) -> Sample {
    let bare = Sample {
        headers: Vec::new(),
        attributes: FixedAttributes::default(),
    };
    bare.header(":method", method)
        .header(":path", path)
        .source("192.0.2.1:5000")
}

impl Sample {
    fn header(mut self, name: &'static str, value: impl AsRef<[u8]>) -> Self {
        self.headers.push((name, value.as_ref().to_vec()));
        self
    }

    fn attribute(self, name: Attribute, value: impl AsRef<[u8]>) -> Self {
        Self {
            attributes: self.attributes.with(name, value.as_ref()),
            ..self
        }
    }

    fn source(self, reported: &str) -> Self {
        self.attribute(Attribute::SourceAddress, reported)
    }

    fn certificate(self, name: &str) -> Self {
        Self {
            attributes: self.attributes.with_certificate_name(name),
            ..self
        }
    }

    fn metadata(self, namespaces: Value) -> Self {
        Self {
            attributes: self.attributes.with_metadata(&namespaces),
            ..self
        }
    }

    fn claims(self, payload: Value) -> Self {
        self.metadata(json!({JWT_NAMESPACE: {"payload": payload}}))
    }

    fn header_list(&self) -> Vec<Header<'_>> {
        self.headers
            .iter()
            .map(|(name, value)| (name.as_bytes(), value.as_slice()))
            .collect()
    }

    fn under<T>(&self, policy: &Policy, ask: impl FnOnce(&Request) -> T) -> T {
        ask(&Request::new(
            &self.header_list(),
            &self.attributes,
            &policy.identity,
        ))
    }

    /// Whether a rate limit with this match applies.
    fn is_limited_by(&self, condition: &str) -> bool {
        let policy = policy(&format!(
            "rate_limits: {{name: a, limit: 1, match: {condition}}}"
        ));
        self.under(&policy, |request| {
            policy.rate_limits.first(request).is_some()
        })
    }

    fn is_exempted_by(&self, condition: &str) -> bool {
        let policy = policy(&format!("exempt: {condition}"));
        self.under(&policy, |request| policy.exempt.first(request).is_some())
    }
}
