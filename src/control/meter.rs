//! What one worker saw of one pool since its last tick.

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

impl Ending {
    /// No answer reached the client, though the service may go on working.
    pub(super) fn is_lost(self) -> bool {
        matches!(self, Self::TimedOut | Self::Abandoned)
    }
}

/// Travels with a request from [`Meter::start`] to [`Meter::finish`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    started_at: Micros,
    waited: Micros,
}

/// One request's time in a slot.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sample {
    pub started_at: Micros,
    /// In the queue, before it started.
    pub waited: Micros,
    /// Until the slot was released; at least 1.
    pub held: Micros,
    /// Until the response began, or the request ended without one.
    pub latency: Micros,
    pub ending: Ending,
}

#[derive(Clone, Debug, Default)]
pub struct Report {
    pub(super) at: Micros,
    pub(super) arrived: u32,
    pub(super) shed: u32,
    /// When each request that got a slot started.
    pub(super) starts: Vec<Micros>,
    pub(super) samples: Vec<Sample>,
    /// How long each client had waited that left the queue.
    pub(super) leavers: Vec<Micros>,
}

impl Report {
    pub(super) fn telling_samples(&self) -> impl Iterator<Item = &Sample> {
        self.samples
            .iter()
            .filter(|sample| sample.ending != Ending::Ignored)
    }
}

#[derive(Debug, Default)]
pub struct Meter {
    report: Report,
}

impl Meter {
    pub fn arrive(&mut self) {
        self.report.arrived = self.report.arrived.saturating_add(1);
    }

    pub fn shed(&mut self) {
        self.report.shed = self.report.shed.saturating_add(1);
    }

    pub fn leave_queue(&mut self, waited: Micros) {
        self.report.leavers.push(waited);
    }

    pub fn start(&mut self, now: Micros, waited: Micros) -> Stamp {
        self.report.starts.push(now);
        Stamp {
            started_at: now,
            waited,
        }
    }

    /// `now` is when the slot is released, and `responded_at` when the response began.
    pub fn finish(
        &mut self,
        Stamp { started_at, waited }: Stamp,
        now: Micros,
        responded_at: Option<Micros>,
        ending: Ending,
    ) {
        self.report.samples.push(Sample {
            started_at,
            waited,
            held: now.saturating_sub(started_at).max(1),
            latency: responded_at.unwrap_or(now).saturating_sub(started_at),
            ending,
        });
    }

    pub fn report(&mut self, now: Micros) -> Report {
        // Room for a busier tick than this one, so that requests do not allocate.
        let next = Report {
            starts: Vec::with_capacity(2 * self.report.starts.len()),
            samples: Vec::with_capacity(2 * self.report.samples.len()),
            ..Report::default()
        };
        Report {
            at: now,
            ..std::mem::replace(&mut self.report, next)
        }
    }
}
