//! The filter's own replies.

use super::caching::{CACHE_CONTROL, NO_STORE};
use super::problem::ProblemDetails;
use super::retry::Wait;
use super::{FEATURE_DISABLED, RETRY_AFTER, quota_headers};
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

/// Each comes before those that are a prefix of it.
const GRPC_WEB_TYPES: [&str; 5] = [
    "application/grpc-web-text+proto",
    "application/grpc-web-text",
    "application/grpc-web+proto",
    "application/grpc-web+json",
    "application/grpc-web",
];

/// What a reply depends on in a request, which may be answered long after its headers were read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Client {
    pub class: Class,
    /// Includes gRPC-Web.
    pub is_grpc: bool,
    /// The content type of a reply to gRPC-Web.
    pub grpc_web_type: Option<&'static str>,
    /// GET or HEAD.
    pub is_read: bool,
}

impl Client {
    pub fn of(request: &Request) -> Self {
        let grpc_web_type = request.header("content-type").and_then(|content_type| {
            let is_named = |name: &&str| content_type.starts_with(name.as_bytes());
            GRPC_WEB_TYPES.iter().copied().find(is_named)
        });
        Self {
            class: request.class(),
            is_grpc: grpc_web_type.is_some() || request.is_grpc(),
            grpc_web_type,
            is_read: matches!(request.method(), b"GET" | b"HEAD"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply {
    pub status: u16,
    /// For a gRPC request, as in its `grpc-status` header.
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
    if client.is_grpc {
        return trailers_only(headers, shape.grpc_status, &refusal.problem(policy));
    }
    let (content_type, body) = http_body(policy, refusal, shape).unzip();
    headers.extend(content_type.map(|it| ("content-type", it.to_owned())));
    Reply {
        status: shape.status,
        grpc_status: None,
        headers,
        body: body.unwrap_or_default().into_bytes(),
    }
}

/// Envoy shapes a local reply for gRPC only if the request arrived as gRPC. One that an earlier
/// filter translated, from gRPC-Web or JSON, would be told the status that its HTTP code maps to.
fn trailers_only(
    mut headers: Vec<(&'static str, String)>,
    status: u32,
    problem: &ProblemDetails,
) -> Reply {
    headers.push(("grpc-status", status.to_string()));
    // Plain ASCII without `%`, so it needs no encoding.
    headers.push(("grpc-message", problem.detail.concat()));
    Reply {
        status: 200,
        grpc_status: Some(status),
        headers,
        body: Vec::new(),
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
                let statuses = std::iter::once(&throttle.status);
                quota_headers::describe(policy, statuses, |_, name, value| {
                    headers.push((name, value))
                });
            }
            Self::Shed { reason, .. } => headers.push(("x-shed", reason.name().into())),
            Self::Killed { feature } => headers.push((FEATURE_DISABLED, feature.into())),
        }
        headers
    }

    fn problem(self, policy: &'a Policy) -> ProblemDetails<'a> {
        match self {
            Self::Throttled(throttle) => {
                let rule = policy.rate_limits.get(throttle.rule);
                ProblemDetails::quota_exceeded(rule.map_or("", |rule| &rule.name))
            }
            Self::Shed { reason, .. } => ProblemDetails::overloaded(reason.name()),
            Self::Killed { feature } => ProblemDetails::feature_disabled(feature),
        }
    }
}
