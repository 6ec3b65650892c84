//! Reads the replies of envoyproxy/ratelimit and of Limitador into one form.

use prost::Message;

use super::wire::{self, DescriptorStatus, Pair, RateLimitResponse};
use crate::time::{Micros, SECOND};
use crate::{CallReply, ReplyLimit};

/// The seconds in each of the protocol's units, by its number.
const UNIT_SECONDS: [u64; 8] = [0, 1, 60, 3600, DAY, 30 * DAY, 365 * DAY, 7 * DAY];
const DAY: u64 = 86_400;
const DEADLINE_EXCEEDED: u32 = 4;

/// Neither server grants part of what was asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QuotaReply {
    pub granted: bool,
    /// Limitador gives none unless it is told to send headers.
    pub window: Option<FleetWindow>,
}

/// The fleet's quota, as it stood after the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FleetWindow {
    pub limit: u32,
    pub period: Micros,
    pub remaining: u32,
    /// Both servers count whole seconds, so the reset comes in the last second of this span.
    pub resets_within: Micros,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServiceFault {
    NoAnswer,
    Late,
    Status(u32),
    TooLarge(ReplyLimit),
    Unreadable,
    NoLimit,
}

impl std::fmt::Display for ServiceFault {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::NoAnswer => f.write_str("cannot be called: check that its cluster exists"),
            Self::Late => f.write_str("did not answer within the timeout"),
            Self::Status(status) => write!(f, "failed with gRPC status {status}"),
            Self::TooLarge(limit) => write!(f, "answered with over {limit}"),
            Self::Unreadable => f.write_str("answered with neither OK nor OVER_LIMIT"),
            Self::NoLimit => f.write_str("has no limit for this domain and descriptor"),
        }
    }
}

impl QuotaReply {
    pub fn read(reply: &CallReply) -> Result<Self, ServiceFault> {
        let response = match reply {
            CallReply::Answered { status: 0, body } => RateLimitResponse::decode(body.as_slice()),
            CallReply::Answered {
                status: DEADLINE_EXCEEDED,
                ..
            } => return Err(ServiceFault::Late),
            CallReply::Answered { status, .. } => return Err(ServiceFault::Status(*status)),
            CallReply::TooLarge(limit) => return Err(ServiceFault::TooLarge(*limit)),
            CallReply::Failed => return Err(ServiceFault::NoAnswer),
        };
        let response = response.map_err(|_| ServiceFault::Unreadable)?;
        let granted = match response.overall_code {
            wire::OK => true,
            wire::OVER_LIMIT => false,
            _ => return Err(ServiceFault::Unreadable),
        };
        let window = match response.statuses.first() {
            Some(status) if granted && is_unconfigured(status) => {
                return Err(ServiceFault::NoLimit);
            }
            Some(status) => FleetWindow::from_status(status),
            None => FleetWindow::from_headers(&response.response_headers_to_add),
        };
        Ok(Self { granted, window })
    }
}

/// A descriptor that is `unlimited` on purpose has no limit either, but much remaining.
fn is_unconfigured(status: &DescriptorStatus) -> bool {
    status.current_limit.is_none() && status.limit_remaining == 0
}

impl FleetWindow {
    /// envoyproxy/ratelimit rounds the time to the reset up.
    fn from_status(status: &DescriptorStatus) -> Option<Self> {
        let limit = status.current_limit.as_ref()?;
        let unit = *UNIT_SECONDS.get(usize::try_from(limit.unit).ok()?)?;
        let reset = u64::try_from(status.duration_until_reset.as_ref()?.seconds).ok()?;
        let period = unit * u64::from(limit.unit_multiplier.unwrap_or(1));
        Self::new(
            limit.requests_per_unit,
            period,
            status.limit_remaining,
            reset,
        )
    }

    /// Limitador rounds it down, and writes the limit as `100, 100;w=60;name="api"`.
    fn from_headers(headers: &[Pair]) -> Option<Self> {
        let header = |name: &str| {
            let mut headers = headers.iter();
            let found = headers.find(|header| header.key.eq_ignore_ascii_case(name))?;
            Some(found.value.as_str())
        };
        let (limit, policies) = header("x-ratelimit-limit")?.split_once(',')?;
        let (_, period) = policies.split_once(";w=")?;
        let period = period.split([';', ',']).next()?.parse().ok()?;
        let remaining = count(header("x-ratelimit-remaining")?)?;
        let reset: u64 = header("x-ratelimit-reset")?.parse().ok()?;
        Self::new(count(limit)?, period, remaining, reset.saturating_add(1))
    }

    fn new(limit: u32, period_seconds: u64, remaining: u32, reset_seconds: u64) -> Option<Self> {
        (period_seconds > 0).then(|| Self {
            limit,
            period: period_seconds.saturating_mul(SECOND),
            remaining,
            resets_within: reset_seconds.min(period_seconds).saturating_mul(SECOND),
        })
    }
}

/// Limitador's limits have 64 bits.
fn count(digits: &str) -> Option<u32> {
    let count: u64 = digits.parse().ok()?;
    Some(u32::try_from(count).unwrap_or(u32::MAX))
}
