//! What a pool's limit is doing, and why.

use std::fmt;

use bytemuck::{Pod, Zeroable};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Nothing is refused, and nothing waits for long.
    Open,
    /// An experiment is under way. A waiter whose time is up goes on to the service.
    Testing,
    /// The limit is the service's capacity.
    Full,
    /// The service has collapsed, and gets only a few requests until it has caught up.
    Draining,
}

impl State {
    /// Whether requests may be refused.
    pub fn is_proven(self) -> bool {
        matches!(self, Self::Full | Self::Draining)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Testing => "testing",
            Self::Full => "full",
            Self::Draining => "draining",
        }
    }
}

/// A latency in seconds, or answers a second, at a number in flight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Measurement {
    pub in_flight: f32,
    pub value: f32,
}

impl Measurement {
    pub(super) fn new(in_flight: f64, value: f64) -> Self {
        Self {
            in_flight: in_flight as f32,
            value: value as f32,
        }
    }
}

/// Why a pool is in its state. Its `Display` is a sentence.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    Calm,
    HasRoom,
    DemandMet,
    LimitReached,
    Slower,
    /// The values are answers a second.
    AnswersFollow {
        more: Measurement,
        fewer: Measurement,
    },
    /// The values are the latencies of the quick requests.
    LatencyFollows {
        more: Measurement,
        fewer: Measurement,
    },
    Recovering,
    Collapsed,
    /// The values are arrivals a second now, and answers a second when it filled.
    Saturated {
        more: Measurement,
        fewer: Measurement,
    },
    DearFlow,
    /// The numbers in flight are the dear flow's, and the values the other requests' latencies.
    OthersFollow {
        more: Measurement,
        fewer: Measurement,
    },
    /// The rest are not `auto`'s own.
    SetByPolicy,
    OverTarget,
    Ramping,
    Unlimited,
}

impl Reason {
    pub fn state(self) -> State {
        match self {
            Self::Calm | Self::HasRoom | Self::DemandMet | Self::Unlimited => State::Open,
            Self::LimitReached
            | Self::Slower
            | Self::DearFlow
            | Self::AnswersFollow { .. }
            | Self::Ramping => State::Testing,
            Self::LatencyFollows { .. }
            | Self::OthersFollow { .. }
            | Self::Saturated { .. }
            | Self::Recovering
            | Self::SetByPolicy
            | Self::OverTarget => State::Full,
            Self::Collapsed => State::Draining,
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match *self {
            Self::Calm => "the traffic explains the number in flight",
            Self::HasRoom => "demand was met, and latency did not follow the number in flight",
            Self::DemandMet => "demand is met again",
            Self::LimitReached => "more are in flight than the traffic explains",
            Self::Slower => "like requests got slower with more in flight",
            Self::AnswersFollow { more, fewer } => {
                return write!(
                    f,
                    "{:.0} in flight gave {:.0} answers a second, and {:.0} gave {:.0}",
                    more.in_flight, more.value, fewer.in_flight, fewer.value
                );
            }
            Self::LatencyFollows { more, fewer } => {
                let (slow, quick) = (more.value * 1e3, fewer.value * 1e3);
                return write!(
                    f,
                    "like requests took {slow:.0} ms with {:.0} in flight, and {quick:.0} ms with {:.0}",
                    more.in_flight, fewer.in_flight
                );
            }
            Self::DearFlow => "one endpoint or caller with dear requests holds many slots, and the others got slower",
            Self::OthersFollow { more, fewer } => {
                let (slow, quick) = (more.value * 1e3, fewer.value * 1e3);
                return write!(
                    f,
                    "other requests took {slow:.0} ms with {:.0} of one dear endpoint or caller in flight, and {quick:.0} ms with {:.0}, so the limit is for that one alone",
                    more.in_flight, fewer.in_flight
                );
            }
            Self::Saturated { more, fewer } => {
                return write!(f, "{:.0} requests arrive a second, and once none was answered quickly the service kept to {:.0}", more.value, fewer.value);
            }
            Self::Recovering => "requests were lost with more in flight, and are answered with fewer",
            Self::Collapsed => "requests are lost, and none that started later is answered",
            Self::SetByPolicy => "the policy sets the limit",
            Self::OverTarget => "latency has been over its target, or the service has pushed back",
            Self::Ramping => "latency has not yet been over its target",
            Self::Unlimited => "the policy sets no limit",
        })
    }
}

/// A [`Reason`] in a shared record. All zeroes is [`Reason::Calm`].
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct StoredReason {
    kind: u64,
    more: Measurement,
    fewer: Measurement,
}

impl StoredReason {
    /// Each of `auto`'s reasons, by `kind`.
    fn kinds(more: Measurement, fewer: Measurement) -> [Reason; 12] {
        [
            Reason::Calm,
            Reason::HasRoom,
            Reason::DemandMet,
            Reason::LimitReached,
            Reason::Slower,
            Reason::AnswersFollow { more, fewer },
            Reason::LatencyFollows { more, fewer },
            Reason::Recovering,
            Reason::Collapsed,
            Reason::DearFlow,
            Reason::Saturated { more, fewer },
            Reason::OthersFollow { more, fewer },
        ]
    }
}

impl From<Reason> for StoredReason {
    fn from(reason: Reason) -> Self {
        let (more, fewer) = match reason {
            Reason::AnswersFollow { more, fewer }
            | Reason::LatencyFollows { more, fewer }
            | Reason::OthersFollow { more, fewer }
            | Reason::Saturated { more, fewer } => (more, fewer),
            _ => Default::default(),
        };
        let is_kind =
            |kind: &Reason| std::mem::discriminant(kind) == std::mem::discriminant(&reason);
        let kind = Self::kinds(more, fewer)
            .iter()
            .position(is_kind)
            .unwrap_or(0) as u64;
        Self { kind, more, fewer }
    }
}

impl From<StoredReason> for Reason {
    fn from(StoredReason { kind, more, fewer }: StoredReason) -> Self {
        let kinds = StoredReason::kinds(more, fewer);
        kinds.get(kind as usize).copied().unwrap_or(Self::Calm)
    }
}
