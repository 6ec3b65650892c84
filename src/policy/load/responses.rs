//! `responses`.

use std::ops::RangeInclusive;

use serde::Deserialize;

use super::error::{At, PolicyError, Result};
use super::scalars::{Count, Interval, OneLine, Text};
use crate::policy::{RateLimitHeaders, ReplyShape, Responses};
use crate::time::SECOND;

const RESOURCE_EXHAUSTED: u32 = 8;
const UNAVAILABLE: u32 = 14;

/// A dropped request must never look like a success.
const FAILURES: RangeInclusive<u16> = 400..=599;
/// A body on one of these breaks HTTP/2 clients.
const BODILESS: [u16; 3] = [204, 205, 304];

#[derive(Default, Deserialize)]
#[cfg_attr(
    feature = "schema",
    derive(schemars::JsonSchema),
    schemars(rename = "Responses")
)]
#[serde(deny_unknown_fields)]
pub(super) struct WrittenResponses {
    /// Adds a random wait to Retry-After. Default: true.
    jitter: Option<bool>,
    /// Default: 1s.
    shed_retry_after: Option<Interval>,
    /// Default: ietf.
    rate_limit_headers: Option<RateLimitHeaders>,
    /// Keeps caches from storing refusals and degraded responses. Default: true.
    no_store: Option<bool>,
    /// Keeps a calling Envoy from retrying refusals. Default: true.
    stop_retries: Option<bool>,
    /// Default: 429, gRPC 8.
    throttled: Option<WrittenReply>,
    /// Default: 503, gRPC 14.
    shed: Option<WrittenReply>,
    /// For a GET or HEAD of a killed feature. Default: 204, or 200 with a body.
    killed_read: Option<WrittenReply>,
    /// For other methods. Default: 429, gRPC 8.
    killed_write: Option<WrittenReply>,
}

#[derive(Default, Deserialize)]
#[cfg_attr(
    feature = "schema",
    derive(schemars::JsonSchema),
    schemars(rename = "Reply")
)]
#[serde(deny_unknown_fields)]
struct WrittenReply {
    status: Option<Count<200, 599>>,
    grpc_status: Option<Count<1, 16>>,
    /// In place of the standard body.
    body: Option<Text>,
    content_type: Option<OneLine>,
}

impl WrittenResponses {
    pub(super) fn compile(self) -> Result<Responses> {
        let killed_read = self.killed_read.unwrap_or_default();
        let read_status = if killed_read.body.is_some() { 200 } else { 204 };
        Ok(Responses {
            jitter: self.jitter.unwrap_or(true),
            shed_retry_after: self.shed_retry_after.map_or(SECOND, |Interval(wait)| wait),
            rate_limit_headers: self.rate_limit_headers.unwrap_or_default(),
            no_store: self.no_store.unwrap_or(true),
            stop_retries: self.stop_retries.unwrap_or(true),
            throttled: refusal(self.throttled, 429, RESOURCE_EXHAUSTED).at("throttled")?,
            shed: refusal(self.shed, 503, UNAVAILABLE).at("shed")?,
            killed_read: killed_read
                .compile(read_status, UNAVAILABLE)
                .at("killed_read")?,
            // Every replica refuses alike, so a status that outlier detection counts would eject all.
            killed_write: refusal(self.killed_write, 429, RESOURCE_EXHAUSTED).at("killed_write")?,
        })
    }
}

fn refusal(written: Option<WrittenReply>, status: u16, grpc_status: u32) -> Result<ReplyShape> {
    let shape = written.unwrap_or_default().compile(status, grpc_status)?;
    if !FAILURES.contains(&shape.status) {
        let expected = "400 to 599, since a dropped request must not look like a success";
        return Err(PolicyError::found(shape.status, expected).at("status"));
    }
    Ok(shape)
}

impl WrittenReply {
    fn compile(self, default_status: u16, default_grpc_status: u32) -> Result<ReplyShape> {
        let status = self
            .status
            .map_or(default_status, |Count(status)| status as u16);
        if BODILESS.contains(&status)
            && self
                .body
                .as_ref()
                .is_some_and(|Text(body)| !body.is_empty())
        {
            return Err(
                PolicyError::new(format_args!("status {status} cannot have a body")).at("body"),
            );
        }
        if self.content_type.is_some() && self.body.is_none() {
            return Err(PolicyError::new("this needs a `body`").at("content_type"));
        }
        Ok(ReplyShape {
            status,
            grpc_status: self
                .grpc_status
                .map_or(default_grpc_status, |Count(status)| status),
            body: self.body.map(|Text(body)| body),
            content_type: self.content_type.map(|OneLine(content_type)| content_type),
        })
    }
}
