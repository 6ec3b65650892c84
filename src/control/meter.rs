//! What one worker saw of one pool since its last tick.

use super::health::Histogram;
use crate::time::Micros;

/// How a request that held a slot ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Served,
    /// A 4xx other than 429.
    Rejected,
    /// A 5xx, a gRPC failure or a reset.
    Failed,
    /// The service's own 429 or 503.
    Overloaded,
    TimedOut,
    /// The client left.
    Abandoned,
    /// Says nothing about the service, as an upgrade does not.
    Ignored,
}

/// Travels with a request from [`Meter::start`] to [`Meter::finish`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    started_at: Micros,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Report {
    pub(super) at: Micros,
    pub(super) arrived: u32,
    pub(super) shed: u32,
    pub(super) answered: u32,
    pub(super) failed: u32,
    /// Timeouts, and the service's own refusals.
    pub(super) pushed_back: u32,
    pub(super) latency_sum: Micros,
    pub(super) latencies: Histogram,
}

#[derive(Debug, Default)]
pub struct Meter {
    report: Report,
}

impl Meter {
    pub fn arrive(&mut self, _now: Micros) {
        self.report.arrived += 1;
    }

    pub fn shed(&mut self, _now: Micros) {
        self.report.shed += 1;
    }

    pub fn start(&mut self, now: Micros, _waited: Micros, _degraded: bool) -> Stamp {
        Stamp { started_at: now }
    }

    /// `now` is when the slot is released, and `responded_at` when the response began.
    pub fn finish(
        &mut self,
        stamp: Stamp,
        now: Micros,
        responded_at: Option<Micros>,
        ending: Ending,
    ) {
        use Ending::*;
        if ending == Ignored {
            return;
        }
        let latency = responded_at.unwrap_or(now).saturating_sub(stamp.started_at);
        let report = &mut self.report;
        report.answered += 1;
        report.failed += u32::from(matches!(ending, Failed | Overloaded | TimedOut));
        report.pushed_back += u32::from(matches!(ending, Overloaded | TimedOut));
        report.latency_sum += latency;
        report.latencies.record(latency);
    }

    pub fn report(&mut self, now: Micros) -> Report {
        Report {
            at: now,
            ..std::mem::take(&mut self.report)
        }
    }
}
