//! The form of the admin API's replies.

use serde::Serialize;

use super::api;
use crate::reply::Reply;
use crate::text::printable_json;

/// Why a call is refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub status: u16,
    pub detail: String,
    /// The header that HTTP asks for with this status.
    header: Option<(&'static str, &'static str)>,
    changed: Option<Option<bool>>,
}

impl Problem {
    pub fn new(status: u16, detail: impl Into<String>) -> Self {
        Self {
            status,
            detail: detail.into(),
            header: None,
            changed: None,
        }
    }

    /// For a write that was not stored or, if `changed` is `None`, may not have been.
    pub(super) fn unconfirmed(changed: Option<bool>, detail: String) -> Self {
        Self {
            changed: Some(changed),
            ..Self::new(503, detail)
        }
    }

    pub(super) fn unauthorized(detail: &str) -> Self {
        Self {
            header: Some(("www-authenticate", "Bearer")),
            ..Self::new(401, detail)
        }
    }

    pub(super) fn wrong_method(allowed: &'static str) -> Self {
        Self {
            header: Some(("allow", allowed)),
            ..Self::new(405, format!("this path takes {allowed}"))
        }
    }

    pub fn reply(&self) -> Reply {
        let body = api::Error {
            status: self.status,
            detail: self.detail.clone(),
            changed: self.changed,
        };
        let mut reply = reply(self.status, "application/problem+json", line(&body));
        let header = self.header.map(|(name, value)| (name, value.to_owned()));
        reply.headers.extend(header);
        reply
    }
}

pub(super) fn json_reply(document: &impl Serialize) -> Reply {
    reply(200, "application/json", line(document))
}

pub(super) fn reply(status: u16, content_type: &str, body: Vec<u8>) -> Reply {
    let headers = [
        ("content-type", content_type),
        ("cache-control", "no-store"),
        ("x-content-type-options", "nosniff"),
    ];
    Reply {
        status,
        grpc_status: None,
        headers: headers.map(|(name, value)| (name, value.to_owned())).into(),
        body,
    }
}

fn line(document: &impl Serialize) -> Vec<u8> {
    // Operators read these in a terminal too.
    let json = printable_json(serde_json::to_string(document).unwrap_or_default());
    (json + "\n").into_bytes()
}
