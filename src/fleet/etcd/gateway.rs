//! The few calls of etcd's JSON gateway that are needed, and what can go wrong with them.
//!
//! Keys and values travel in base64, 64-bit numbers as text, and whatever is zero, false or empty
//! is left out of a reply.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::text::excerpt;
use crate::{CallReply, ReplyLimit};

// gRPC's status codes, which the gateway passes on.
const INVALID_ARGUMENT: u64 = 3;
const NOT_FOUND: u64 = 5;
const PERMISSION_DENIED: u64 = 7;
const FAILED_PRECONDITION: u64 = 9;
const UNAUTHENTICATED: u64 = 16;

const TRANSACTION: &str = "/v3/kv/txn";

#[derive(Clone)]
pub struct Request {
    pub path: &'static str,
    pub body: Value,
}

impl Request {
    /// Runs the operations as one.
    pub fn all(operations: Vec<Value>) -> Self {
        Self::new(TRANSACTION, json!({"success": operations}))
    }

    /// Runs the operations if `key` is still at `revision`, and reads it if not. An absent key is
    /// at revision 0.
    pub fn if_unchanged(key: &str, revision: u64, operations: Vec<Value>) -> Self {
        let is_unchanged = json!({"key": encode(key), "target": "MOD", "mod_revision": revision});
        let body = json!({
            "compare": [is_unchanged],
            "success": operations,
            "failure": [get(key)],
        });
        Self::new(TRANSACTION, body)
    }

    pub fn grant_lease(id: u64, seconds: u64) -> Self {
        Self::new("/v3/lease/grant", json!({"ID": id, "TTL": seconds}))
    }

    pub fn renew_lease(id: u64) -> Self {
        Self::new("/v3/lease/keepalive", json!({"ID": id}))
    }

    pub fn log_in(user: &str, password: &str) -> Self {
        let body = json!({"name": user, "password": password});
        Self::new("/v3/auth/authenticate", body)
    }

    fn new(path: &'static str, body: Value) -> Self {
        Self { path, body }
    }
}

pub fn get(key: &str) -> Value {
    json!({"request_range": {"key": encode(key)}})
}

/// The first keys of a folder. Asking for any other order would make etcd load them all.
pub fn list(folder: &str, most: usize) -> Value {
    range(folder, "limit", most.into())
}

pub fn count(folder: &str) -> Value {
    range(folder, "count_only", true.into())
}

fn range(folder: &str, option: &str, setting: Value) -> Value {
    // `0` is the byte after `/`.
    let [key, end] = ["/", "0"].map(|last| encode(&format!("{folder}{last}")));
    let range = json!({"key": key, "range_end": end, option: setting});
    json!({"request_range": range})
}

/// Lease 0 is none.
pub fn put(key: &str, value: &Value, lease: u64) -> Value {
    let value = STANDARD.encode(serde_json::to_vec(value).unwrap_or_default());
    let put = json!({"key": encode(key), "value": value, "lease": lease});
    json!({"request_put": put})
}

fn encode(text: &str) -> String {
    STANDARD.encode(text)
}

/// What etcd answered to a call that it carried out.
pub struct Response(Value);

/// A key's value, and the revision at which it was written.
pub struct Stored {
    pub value: Vec<u8>,
    pub revision: u64,
}

/// What one read found.
pub struct Found {
    pub values: Vec<Stored>,
    /// Of all keys in the range, whatever the limit.
    pub count: u64,
}

impl Response {
    pub fn of(reply: CallReply) -> Result<Self, CallError> {
        let (status, bytes) = match reply {
            CallReply::Answered { status, body } => (status, body),
            CallReply::TooLarge(limit) => return Err(CallError::TooLarge(limit)),
            CallReply::Failed => return Err(CallError::Unreachable(String::new())),
        };
        let body: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        // A lease is renewed over a stream, whose messages are wrapped.
        let mut body = match body {
            Value::Object(mut fields) if fields.contains_key("result") => {
                fields.remove("result").unwrap_or_default()
            }
            plain => plain,
        };
        if let Some(error) = body.get_mut("error").filter(|it| it.is_object()) {
            body = error.take();
        }
        let code = body.get("grpc_code").or(body.get("code"));
        let message = body.get("message").and_then(Value::as_str);
        match code.and_then(Value::as_u64).zip(message) {
            Some((code, message)) => Err(CallError::Refused {
                code,
                message: excerpt(message.as_bytes()),
            }),
            None if status == 200 && body.get("header").is_some() => Ok(Self(body)),
            // Envoy answers for a host that it cannot reach.
            None if (502..=504).contains(&status) => Err(CallError::Unreachable(excerpt(&bytes))),
            None => Err(CallError::NotEtcd {
                status,
                text: excerpt(&bytes),
            }),
        }
    }

    /// Of the whole store, after the call.
    pub fn revision(&self) -> u64 {
        number(self.0.get("header").and_then(|it| it.get("revision")))
    }

    /// Whether a transaction's condition held.
    pub fn succeeded(&self) -> bool {
        self.0.get("succeeded") == Some(&Value::Bool(true))
    }

    pub fn has_lease(&self) -> bool {
        number(self.0.get("TTL")) > 0
    }

    pub fn token(&self) -> Option<&str> {
        let token = self.0.get("token")?.as_str()?;
        let fits_a_header = !token.is_empty() && token.bytes().all(|it| it.is_ascii_graphic());
        fits_a_header.then_some(token)
    }

    /// The result of the read at this place in a transaction.
    pub fn found(&self, place: usize) -> Result<Found, CallError> {
        let response = self.0.get("responses").and_then(|it| it.get(place));
        let range = response.and_then(|it| it.get("response_range"));
        let range = range.ok_or(CallError::Malformed)?;
        let pairs = range.get("kvs").and_then(Value::as_array);
        let values = pairs.into_iter().flatten().map(|pair| {
            let value = pair.get("value").and_then(Value::as_str);
            let value = STANDARD.decode(value.unwrap_or_default());
            Ok(Stored {
                value: value.map_err(|_| CallError::Malformed)?,
                revision: number(pair.get("mod_revision")),
            })
        });
        Ok(Found {
            values: values.collect::<Result<_, _>>()?,
            count: number(range.get("count")),
        })
    }
}

fn number(text: Option<&Value>) -> u64 {
    let number = text.and_then(|it| it.as_str()?.parse().ok());
    number.unwrap_or_default()
}

#[derive(Clone, Debug, PartialEq)]
pub enum CallError {
    /// Not reached, or not in time. It has Envoy's words on that, if there are any.
    Unreachable(String),
    /// The reply is not the JSON gateway's. etcd itself refuses some requests in plain text.
    NotEtcd {
        status: u32,
        text: String,
    },
    /// The reply lacks what was asked for.
    Malformed,
    TooLarge(ReplyLimit),
    Refused {
        code: u64,
        message: String,
    },
    /// Why no token could be had.
    Login(String),
}

impl CallError {
    /// Whether the token is missing, has expired, or dates from before a change of users or roles.
    pub fn asks_for_login(&self) -> bool {
        matches!(self, Self::Refused { code, message }
            if *code == UNAUTHENTICATED
                || message.ends_with("user name is empty")
                || message.ends_with("is old"))
    }

    /// Whether the call is sure to have changed nothing. A write that times out may still be
    /// committed, and so is the one that fills etcd's quota.
    pub fn changed_nothing(&self) -> bool {
        matches!(
            self,
            Self::Login(_)
                | Self::NotEtcd {
                    status: 400..=405,
                    ..
                }
        ) || matches!(self.code(), Some(INVALID_ARGUMENT | PERMISSION_DENIED))
    }

    pub fn is_lease_missing(&self) -> bool {
        self.code() == Some(NOT_FOUND)
    }

    pub fn is_lease_taken(&self) -> bool {
        self.code() == Some(FAILED_PRECONDITION)
    }

    fn code(&self) -> Option<u64> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }
}

impl fmt::Display for CallError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unreachable(text) if text.is_empty() => {
                out.write_str("etcd does not answer, or Envoy has no such cluster")
            }
            Self::Unreachable(text) => write!(out, "etcd does not answer: {text:?}"),
            Self::NotEtcd { status, text } => write!(
                out,
                "the cluster does not answer as etcd's JSON gateway does, but with {status} {text:?}"
            ),
            Self::Malformed => out.write_str("etcd's answer lacks what was asked for"),
            Self::TooLarge(limit) => write!(out, "etcd's answer is over {limit}"),
            Self::Refused { message, .. } => write!(out, "etcd says {message:?}"),
            Self::Login(why) => write!(out, "cannot log in: {why}"),
        }
    }
}
