//! The `auto` limit: find the service's knee by experiment, and only when something queues.
//!
//! Below its knee, a service given more requests at once does more of them, at the same latency.
//! Above it, latency rises in step and throughput does not. Latency alone cannot tell a full
//! service from one that merely got slower, so the controller changes the limit and sees whether
//! latency follows. Each such measurement is a [`Round`].
//!
//! | Phase | The limit | File |
//! |---|---|---|
//! | cold, calm | stands clear of the traffic, and the [`Baseline`] is learned | `calm` |
//! | onset, climb, recover | rises for as long as latency stays flat | `climb` |
//! | descend | falls for as long as latency falls with it | `descend` |
//! | hold, dip | keeps latency just over the baseline, and checks the baseline now and then | `hold` |
//!
//! Limits and latencies are compared as natural logarithms, so 0.1 is about 10% of either.

mod baseline;
mod calm;
mod climb;
mod descend;
mod flow;
mod hold;
mod latencies;
mod parked;
mod reading;
mod round;

use bytemuck::{Contiguous, Pod, Zeroable};

use super::{Bounds, Ending, Report, Sample, Tick};
use crate::time::{Micros, SECOND, as_seconds};
use baseline::Baseline;
use climb::Climb;
use descend::Descent;
use flow::Flow;
use hold::Hold;
use parked::Parked;
use reading::Reading;
use round::{Round, Size};

/// A service is hung when requests wait and none has ended for this many latencies and seconds.
const HUNG_AFTER: (f64, f64) = (30.0, 3.0);
/// The same, before a few more are let through to see whether it still answers.
const SCOUT_AFTER: (f64, f64) = (10.0, 0.2);
/// The limit's factor for each round in which the service did no good.
const RETREAT: f64 = 0.4;
/// It retreats no lower than this share of the usual traffic, so that the way back is short.
const DEEPEST_RETREAT: f64 = 0.125;
/// With one slot a service idles between requests, so no experiment goes lower than this.
const FEWEST_SLOTS: f64 = 2.0;
/// A pool that was not stepped for this long was idle, so its overload is over.
const IDLE_AFTER: Micros = 2 * SECOND;
/// A client that leaves sooner than this, and sooner than most answers come, changed its mind.
const WHIM_SECONDS: f64 = 0.2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Contiguous)]
#[repr(u32)]
enum Phase {
    /// Nothing is known yet.
    Cold,
    Calm,
    /// The first round in which the limit binds.
    Onset,
    Climb,
    /// A climb with no last round to compare with.
    Recover,
    Descend,
    Hold,
    Dip,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Auto {
    phase: u32,
    is_at_capacity: u32,
    /// Without the parked requests. The gate gets it rounded up.
    limit: f64,
    round: Round,
    /// What the round before found.
    last: Reading,
    baseline: Baseline,
    flow: Flow,
    parked: Parked,
    climb: Climb,
    descent: Descent,
    hold: Hold,
}

impl Auto {
    pub fn absorb(&mut self, report: &Report) {
        for &at in &report.starts {
            self.round.start(at);
            self.parked.start(at);
        }
        let typical = self.last.latency.exp();
        for sample in &report.samples {
            let was_parked = self.parked.end(sample);
            if !was_parked {
                self.flow.end(sample, typical);
            }
            let is_telling = !was_parked && !self.left_for_own_reasons(sample);
            let ending = if is_telling {
                sample.ending
            } else {
                Ending::Ignored
            };
            self.round.end(&Sample { ending, ..*sample });
        }
    }

    pub fn step(&mut self, bounds: Bounds, tick: &Tick) -> u32 {
        // In a service under strain, ordinary requests take long too.
        if self.baseline.excess(&self.last) <= climb::RAISED {
            self.parked.age(tick.now, self.mean_latency());
        }
        let parked = self.parked.count(tick.in_flight);
        let tick = &Tick {
            in_flight: tick.in_flight.saturating_sub(parked),
            ..*tick
        };
        self.flow.pass(tick);
        self.round.pass(tick);
        self.round.close_at(self.round_size(), tick.now);
        self.decide(self.round.reading(tick.now), bounds, tick);
        self.limit = bounds.confine(self.limit);
        bounds.confine(self.limit.ceil() + f64::from(parked)) as u32
    }

    /// Whether more in flight has been seen to buy nothing.
    pub fn is_at_capacity(&self) -> bool {
        self.is_at_capacity != 0
    }

    fn decide(&mut self, reading: Option<Reading>, bounds: Bounds, tick: &Tick) {
        if tick.elapsed >= IDLE_AFTER && !matches!(self.phase(), Phase::Cold | Phase::Calm) {
            return self.resume_after_idle(tick);
        }
        if self.round.is_futile() || self.is_silent_for(HUNG_AFTER) {
            return self.retreat(tick);
        }
        if self.is_silent_for(SCOUT_AFTER) && !self.is_at_capacity() && self.round.awaits_none() {
            return self.send_scouts(tick);
        }
        match (self.phase(), reading) {
            (Phase::Cold, _) => self.cold(reading, tick),
            (Phase::Calm, _) => self.calm(reading, tick),
            (Phase::Onset | Phase::Climb | Phase::Recover, Some(reading)) => {
                self.climb(reading, bounds, tick);
            }
            (Phase::Climb, None) => self.give_up_if_late(tick),
            (Phase::Descend, Some(reading)) => self.descend(reading, tick),
            (Phase::Hold, _) => self.hold(reading, tick),
            (Phase::Dip, Some(reading)) => self.dip(reading, tick),
            (_, None) => {}
        }
    }

    fn round_size(&self) -> Size {
        match self.phase() {
            Phase::Cold => self.cold_round(),
            Phase::Calm => self.calm_round(),
            Phase::Onset | Phase::Climb | Phase::Recover => self.climb_round(),
            Phase::Descend => self.search_round(),
            Phase::Hold => self.hold_round(),
            Phase::Dip => self.dip_round(),
        }
    }

    /// The service is hung, failing, or too slow for its clients. It may also still be at work
    /// for clients that have left, so the limit must go well under its knee to let it catch up.
    fn retreat(&mut self, tick: &Tick) {
        let in_flight = self.round.crowd().unwrap_or(tick.in_flight.into());
        self.baseline.forget_unless_firm();
        self.flow.break_silence();
        self.is_at_capacity = 1;
        let limit = (RETREAT * in_flight.min(self.limit)).max(DEEPEST_RETREAT * self.flow.usual);
        self.start_climb(Phase::Recover, limit, tick);
    }

    /// Starts a round.
    fn enter(&mut self, phase: Phase, limit: f64, tick: &Tick) {
        self.phase = phase.into_integer();
        self.limit = match phase {
            Phase::Recover => limit,
            _ => limit.max(FEWEST_SLOTS),
        };
        self.round = Round::new(tick);
    }

    fn phase(&self) -> Phase {
        Phase::from_integer(self.phase).unwrap_or(Phase::Cold)
    }

    /// In seconds. Of two estimates it is the slower, since either may be out of date.
    fn mean_latency(&self) -> f64 {
        self.last.mean().max(self.flow.pace)
    }

    fn is_silent_for(&self, (latencies, seconds): (f64, f64)) -> bool {
        self.flow.silence > (latencies * self.mean_latency()).max(seconds)
    }

    /// It is not the service's fault if a client spent its patience in the queue, or had none.
    fn left_for_own_reasons(&self, sample: &Sample) -> bool {
        let is_whim = self.phase() != Phase::Cold
            && !self.is_at_capacity()
            && as_seconds(sample.held) < self.baseline.latency.exp().min(WHIM_SECONDS);
        sample.ending == Ending::Abandoned && (sample.waited > sample.held || is_whim)
    }
}
