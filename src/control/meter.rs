//! What one worker saw of one pool since its last tick.

use super::long_running::Generations;
use super::streams;
use crate::policy::Class;
use crate::time::Micros;

/// An upload is long-running so many times sooner, as the service surely has no part in its time. Short
/// ones count, or the limit would learn too late of the requests that it has let in.
const UPLOAD_HASTE: u64 = 8;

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

/// What makes requests alike, as hashes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Label {
    pub endpoint: u32,
    /// 0 while the pool is calm, since naming the caller can cost a host call.
    pub caller: u16,
    /// Likewise false while the pool is calm.
    pub is_traced: bool,
    /// It found no free slot, and an earlier call of its trace has been to the service.
    pub is_later_call: bool,
}

impl Label {
    /// As a pattern, in which 0 stands for any.
    pub(super) fn covers(self, label: Self) -> bool {
        [0, label.endpoint].contains(&self.endpoint) && [0, label.caller].contains(&self.caller)
    }

    pub fn new(endpoint: u32, caller: u32) -> Self {
        Self {
            endpoint,
            caller: (caller as u16).max(1),
            ..Self::default()
        }
    }
}

/// A request that the service has whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Start {
    pub at: Micros,
    /// Random, so that it tells the request from others, and its bits can pick a sample.
    pub ticket: u32,
    pub label: Label,
    pub is_uncounted: bool,
}

/// Travels with a request from [`Meter::forward`] to [`Meter::finish`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    start: Start,
    has_started: bool,
    waited: Micros,
    generation: u32,
}

/// One request's time in the service.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sample {
    pub start: Start,
    /// In the queue, before it started.
    pub waited: Micros,
    /// Until the slot was released; at least 1.
    pub held: Micros,
    /// Until the response began, or the request ended without one.
    pub latency: Micros,
    pub ending: Ending,
    pub is_long_running: bool,
}

impl Sample {
    /// It is not the service's fault if a client spent its patience in the queue.
    pub fn is_lost_in_service(&self) -> bool {
        self.ending == Ending::TimedOut || (self.ending.is_lost() && self.waited < self.held)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Report {
    pub(super) at: Micros,
    /// How late the worker's tick was, which is how long Envoy keeps anything waiting.
    pub(super) proxy_delay: Micros,
    pub(super) arrived: u32,
    /// From the highest.
    pub(super) arrived_by_class: [u32; 4],
    /// Requests that went on to the service, and those of them that do not count in the limit.
    pub(super) forwarded: u32,
    pub(super) uncounted: u32,
    pub(super) shed: u32,
    pub(super) starts: Vec<Start>,
    pub(super) samples: Vec<Sample>,
    /// Streams that had given their slots back, with their whole durations.
    pub(super) streams: Vec<Sample>,
    /// How long each client had waited that left the queue.
    pub(super) abandoned: Vec<Micros>,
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
    /// A request is in the second until its body has ended, and then in the first.
    generations: Generations,
    uploads: Generations,
    uncounted_in_flight: u32,
}

impl Meter {
    /// Whether anything has happened since the last report.
    pub fn has_news(&self) -> bool {
        let report = &self.report;
        report.arrived > 0
            || report.forwarded > 0
            || report.shed > 0
            || !report.streams.is_empty()
            || !(report.starts.is_empty()
                && report.samples.is_empty()
                && report.abandoned.is_empty())
    }

    pub fn arrive(&mut self, class: Class) {
        if let Some(count) = self.report.arrived_by_class.get_mut(class as usize) {
            *count = count.saturating_add(1);
        }
        self.report.arrived = self.report.arrived.saturating_add(1);
    }

    pub fn shed(&mut self) {
        self.report.shed = self.report.shed.saturating_add(1);
    }

    pub fn leave_queue(&mut self, waited: Micros) {
        self.report.abandoned.push(waited);
    }

    /// The request goes on to the service. Its clock runs from [`Self::start`].
    pub fn forward(
        &mut self,
        ticket: u32,
        label: Label,
        is_uncounted: bool,
        waited: Micros,
    ) -> Stamp {
        self.report.forwarded = self.report.forwarded.saturating_add(1);
        self.report.uncounted = self.report.uncounted.saturating_add(is_uncounted.into());
        self.uncounted_in_flight += u32::from(is_uncounted);
        Stamp {
            start: Start {
                at: 0,
                ticket,
                label,
                is_uncounted,
            },
            has_started: false,
            waited,
            generation: if is_uncounted {
                0
            } else {
                self.uploads.start()
            },
        }
    }

    /// The request's body has ended, if it had one. An upload's time is the client's.
    pub fn start(&mut self, stamp: &mut Stamp, now: Micros) {
        if !std::mem::replace(&mut stamp.has_started, true) {
            if !stamp.start.is_uncounted {
                self.uploads.end(stamp.generation, false);
                stamp.generation = self.generations.start();
            }
            stamp.start.at = now;
            self.report.starts.push(stamp.start);
        }
    }

    /// `now` is when the slot is released, and `responded_at` when the response began.
    pub fn finish(
        &mut self,
        stamp: Stamp,
        now: Micros,
        responded_at: Option<Micros>,
        ending: Ending,
    ) {
        let Stamp { start, waited, .. } = stamp;
        self.uncounted_in_flight = self
            .uncounted_in_flight
            .saturating_sub(start.is_uncounted.into());
        let generations = match stamp.has_started {
            true => &mut self.generations,
            false => &mut self.uploads,
        };
        let is_long_running =
            !start.is_uncounted && generations.end(stamp.generation, ending == Ending::Served);
        if stamp.has_started {
            self.report.samples.push(Sample {
                start,
                waited,
                held: now.saturating_sub(start.at).max(1),
                latency: responded_at.unwrap_or(now).saturating_sub(start.at),
                ending,
                is_long_running,
            });
        }
    }

    /// The service has ended a stream that gave its slot back. That teaches the calm of its kind.
    pub fn end_stream(&mut self, stamp: Stamp, now: Micros) {
        let mut start = stamp.start;
        start.label.endpoint = streams::of_streams(start.label.endpoint);
        let held = now.saturating_sub(start.at).max(1);
        self.report
            .streams
            .extend(stamp.has_started.then_some(Sample {
                start,
                waited: stamp.waited,
                held,
                latency: held,
                ending: Ending::Served,
                is_long_running: true,
            }));
    }

    /// Requests in flight that do not count in the limit.
    pub fn uncounted(&self) -> u32 {
        self.uncounted_in_flight + self.generations.long_running() + self.uploads.long_running()
    }

    pub fn age(&mut self, now: Micros, long_running_after: Micros) {
        if self.generations.is_answering() {
            self.generations.age(now, long_running_after);
        }
        self.uploads.age(now, long_running_after / UPLOAD_HASTE);
    }

    pub fn report(&mut self, now: Micros, proxy_delay: Micros) -> Report {
        // Room for a busier tick than this one, so that requests do not allocate.
        let next = Report {
            starts: Vec::with_capacity(2 * self.report.starts.len()),
            samples: Vec::with_capacity(2 * self.report.samples.len()),
            ..Report::default()
        };
        Report {
            at: now,
            proxy_delay,
            ..std::mem::replace(&mut self.report, next)
        }
    }
}
