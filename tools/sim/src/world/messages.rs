//! What passes between the world and its driver.

use spillway::RequestId;
use spillway::time::{Micros, SECOND};

/// What the driver is to do. A command about a request that is gone is to be ignored.
#[derive(Clone, Copy, Debug)]
pub enum Command {
    /// Send a request to a proxy.
    Send(Call),
    /// Send the end of its body.
    EndRequest(RequestId),
    /// Reset it, as its client.
    GiveUp(RequestId),
    /// Begin the service's response. Unless it `ends` there, an `EndResponse` follows.
    Respond {
        id: RequestId,
        status: u16,
        ends: bool,
    },
    EndResponse(RequestId),
}

/// One HTTP request. [`World::head`](super::World::head) gives its headers.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub id: RequestId,
    /// When it was to be sent.
    pub at: Micros,
    pub load: usize,
    pub proxy: usize,
    pub thread: usize,
    /// The replica whose turn it is, for a driver that has no balancer of its own.
    pub replica: usize,
    pub has_body: bool,
    /// `None` when the service calls itself.
    pub(super) caller: Option<u32>,
    /// Counts from 1.
    pub(super) attempt: u32,
    pub(super) trace: Option<u128>,
    /// Random: for the ids in its path, its span, and the choice of a connection.
    pub nonce: u64,
}

/// The head of a response, as a client reads it.
#[derive(Clone, Debug, Default)]
pub struct Answer {
    pub(super) status: u16,
    pub(super) shed_reason: Option<String>,
    pub(super) names_feature: bool,
    pub(super) retry_after: Micros,
}

impl Answer {
    /// The names of headers are asked for in lower case.
    pub fn new<'a>(status: u16, header: impl Fn(&str) -> Option<&'a str>) -> Self {
        let retry_after = header("retry-after").and_then(|seconds| seconds.parse().ok());
        Self {
            status,
            shed_reason: header("x-shed").map(str::to_owned),
            names_feature: header("x-feature-disabled").is_some(),
            retry_after: SECOND.saturating_mul(retry_after.unwrap_or(0)),
        }
    }
}
