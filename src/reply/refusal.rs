//! The filter's own replies.

use super::problem::Problem;
use super::retry::Wait;
use super::{CACHE_CONTROL, FEATURE_DISABLED, NO_STORE, RETRY_AFTER, quota_headers};
use crate::gate::ShedReason;
use crate::policy::{Class, Policy, ReplyShape, Responses};
use crate::rate::Throttle;
use crate::request::Request;
use crate::time::Micros;

#[derive(Clone, Copy, Debug)]
pub enum Refusal<'a> {
    Throttled(&'a Throttle),
    Shed {
        reason: ShedReason,
        /// In place of the policy's `shed_retry_after`.
        retry_after: Option<Micros>,
    },
    Killed {
        feature: &'a str,
    },
}

/// What a reply depends on in a request, which may be answered long after its headers were read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Client {
    pub class: Class,
    pub is_grpc: bool,
    /// GET or HEAD.
    pub is_read: bool,
}

impl Client {
    pub fn of(request: &Request) -> Self {
        Self {
            class: request.class(),
            is_grpc: request.is_grpc(),
            is_read: matches!(request.method(), b"GET" | b"HEAD"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply {
    pub status: u16,
    /// For a gRPC request. Envoy then sends the body as `grpc-message`.
    pub grpc_status: Option<u32>,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
}

pub fn refuse(policy: &Policy, refusal: Refusal, client: Client, rng: &mut fastrand::Rng) -> Reply {
    let responses = &policy.responses;
    let shape = refusal.shape(responses, client);
    let mut headers = refusal.explanation(policy);
    if client.is_grpc || shape.status >= 400 {
        let wait = refusal.wait(responses);
        headers.push((RETRY_AFTER, wait.seconds(rng)));
        if client.is_grpc {
            headers.push(("grpc-retry-pushback-ms", wait.milliseconds(rng)));
        }
        if responses.stop_retries && !refusal.may_try_another_replica(client) {
            headers.push(("x-envoy-ratelimited", "true".into()));
        }
    }
    if responses.no_store {
        headers.push((CACHE_CONTROL, NO_STORE.into()));
    }
    let body = if client.is_grpc {
        refusal.problem(policy).detail.concat()
    } else if let Some((content_type, body)) = http_body(policy, refusal, shape) {
        headers.push(("content-type", content_type.into()));
        body
    } else {
        String::new()
    };
    Reply {
        status: shape.status,
        grpc_status: client.is_grpc.then_some(shape.grpc_status),
        headers,
        body: body.into_bytes(),
    }
}

/// The content type and the text.
fn http_body<'a>(
    policy: &Policy,
    refusal: Refusal,
    shape: &'a ReplyShape,
) -> Option<(&'a str, String)> {
    let (usual_type, body) = match (shape.status, &shape.body) {
        // A body with one of these breaks HTTP/2 clients.
        (204 | 205 | 304, _) | (..400, None) => return None,
        (_, Some(body)) => ("text/plain; charset=utf-8", body.clone()),
        (status, None) => (
            "application/problem+json",
            refusal.problem(policy).to_json(status),
        ),
    };
    Some((shape.content_type.as_deref().unwrap_or(usual_type), body))
}

impl<'a> Refusal<'a> {
    fn shape(self, responses: &Responses, client: Client) -> &ReplyShape {
        match self {
            Self::Throttled(_) => &responses.throttled,
            Self::Shed { .. } => &responses.shed,
            Self::Killed { .. } if client.is_read && !client.is_grpc => &responses.killed_read,
            Self::Killed { .. } => &responses.killed_write,
        }
    }

    fn wait(self, responses: &Responses) -> Wait {
        match self {
            Self::Throttled(throttle) => Wait::for_quota(responses, throttle.retry_after),
            Self::Shed {
                retry_after: Some(wait),
                ..
            } => Wait::for_overload(responses, wait),
            _ => Wait::for_overload(responses, responses.shed_retry_after),
        }
    }

    fn may_try_another_replica(self, client: Client) -> bool {
        matches!(self, Self::Shed { .. }) && client.class == Class::Critical
    }

    /// The headers that say why.
    fn explanation(self, policy: &Policy) -> Vec<(&'static str, String)> {
        let mut headers = Vec::with_capacity(8);
        match self {
            Self::Throttled(throttle) => {
                let standings = std::iter::once(&throttle.standing);
                quota_headers::describe(policy, standings, |edit| {
                    headers.push((edit.name, edit.value));
                });
            }
            Self::Shed { reason, .. } => headers.push(("x-shed", reason.name().into())),
            Self::Killed { feature } => headers.push((FEATURE_DISABLED, feature.into())),
        }
        headers
    }

    fn problem(self, policy: &'a Policy) -> Problem<'a> {
        match self {
            Self::Throttled(throttle) => {
                let rule = policy.rate_limits.get(throttle.rule);
                Problem::quota_exceeded(rule.map_or("", |rule| &rule.name))
            }
            Self::Shed { reason, .. } => Problem::overloaded(reason.name()),
            Self::Killed { feature } => Problem::feature_disabled(feature),
        }
    }
}
