//! The `auto` limit: find the service's knee by experiment, and only when something queues.
//!
//! Below its knee, a service given more requests at once does more of them, at the same latency.
//! Above it, latency rises and throughput does not. Latency alone cannot tell a full service from
//! one that merely got slower, so the controller changes the limit and sees whether latency
//! follows. Each such measurement is a [`Round`], and the [`Belief`] is what all of them say.
//!
//! | Phase | The limit | Module |
//! |---|---|---|
//! | cold, calm | stands clear of the traffic, and the [`Baseline`] is learned | `cold`, `calm` |
//! | seek | takes large steps toward the best one under the belief | `search` |
//! | sway | stays near that, and tries others: as the belief asks, or in step with other proxies | `search::sway` |
//! | drain | is far under the knee, until a collapsed service has caught up | `drain` |
//!
//! Limits and latencies are compared as natural logarithms, so 0.1 is about 10% of either. The
//! constants were fitted together on the simulator's random cases: check a change with
//! `make sweep`.

mod baseline;
mod belief;
mod calm;
mod cold;
mod drain;
mod flag;
mod flow;
mod latencies;
mod orphans;
mod parked;
mod pileup;
mod reading;
mod round;
mod scouts;
mod search;

use bytemuck::{Contiguous, Pod, Zeroable};

use super::{Bounds, Ending, Report, Sample, Tick};
use crate::time::{Micros, SECOND, as_seconds};
use baseline::Baseline;
use belief::Belief;
use cold::Cold;
use drain::Drain;
use flag::Flag;
use flow::Flow;
use orphans::Orphans;
use parked::Parked;
use reading::{Reading, Spread};
use round::Round;
use search::{Search, Sway};

/// A service is silent when requests wait and none has ended for this many latencies and seconds.
const SILENT_AFTER: (f64, f64) = (6.0, 0.1);
/// A larger skew comes from long polls, and not from slow work.
const MOST_SKEW: f64 = 4.0;
/// A share of losses above this never becomes usual.
const MOST_USUAL_LOSS: f64 = 0.55;
/// With one slot a service idles between requests, so only a sway or a drain goes under this.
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
    Seek,
    Sway,
    Drain,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Auto {
    phase: u32,
    /// More in flight has been seen to buy nothing.
    is_full: Flag,
    /// A calm round began when the pool was halfway from its usual traffic to its limit.
    is_rush: Flag,
    has_scouted: Flag,
    /// Without the parked requests or a sway's swing. The gate gets it rounded up.
    limit: f64,
    round: Round,
    /// What the round before found.
    last: Reading,
    spread: Spread,
    baseline: Baseline,
    flow: Flow,
    parked: Parked,
    orphans: Orphans,
    cold: Cold,
    drain: Drain,
    search: Search,
    sway: Sway,
    /// Last, so that it can be left out of the record while it is not in use.
    belief: Belief,
}

impl Auto {
    pub fn absorb(&mut self, report: &Report) {
        for &at in &report.starts {
            self.round.start(at);
            self.parked.start(at);
        }
        let typical = self.last.latency.exp();
        for sample in &report.samples {
            let was_parked = self.parked.end(sample, typical);
            if !was_parked {
                self.flow.end(sample, typical);
                self.orphans.end(sample.ending);
            }
            let is_telling = !was_parked && !self.left_for_own_reasons(sample);
            let ending = if is_telling {
                sample.ending
            } else {
                Ending::Ignored
            };
            if self.phase() == Phase::Cold {
                self.cold.end(sample);
            }
            self.round.upgrades += f64::from(sample.ending == Ending::Ignored);
            self.round.end(&Sample { ending, ..*sample });
        }
    }

    pub fn step(&mut self, bounds: Bounds, tick: &Tick) -> u32 {
        self.parked.age(tick.now, self.mean_latency(), self.limit);
        let parked = self.parked.count(tick.in_flight);
        let tick = &Tick {
            in_flight: tick.in_flight.saturating_sub(parked),
            ..*tick
        };
        self.flow.pass(tick);
        self.orphans.pass(tick.in_flight, self.limit);
        self.round.usual_loss = self.baseline.lost.min(MOST_USUAL_LOSS);
        self.round.pass(tick);
        let reading = self.reading(tick).map(|reading| self.spread.pool(reading));
        self.decide(reading, bounds, tick);
        self.limit = bounds.confine(self.limit);
        if tick.is_binding && self.limit >= bounds.max.into() {
            self.is_full = true.into();
        }
        let limit = match self.phase() {
            Phase::Sway => self.sway.slots(tick),
            Phase::Cold | Phase::Drain => (self.limit - self.orphans.slots(self.limit)).max(1.0),
            Phase::Calm | Phase::Seek => self.limit,
        };
        let limit = (limit + self.parked.margin(limit)).ceil();
        let limit = limit.max(self.room_for_scouts(tick));
        bounds.confine(limit + f64::from(parked)) as u32
    }

    pub fn is_at_capacity(&self) -> bool {
        self.is_full.is_set()
    }

    /// How many bytes at its end need not be kept.
    pub fn unused_bytes(&self) -> usize {
        usize::from(!self.is_searching()) * size_of::<Belief>()
    }

    fn decide(&mut self, reading: Option<Reading>, bounds: Bounds, tick: &Tick) {
        let phase = self.phase();
        if tick.elapsed >= IDLE_AFTER && !matches!(phase, Phase::Cold | Phase::Calm) {
            return self.resume_after_idle(tick);
        }
        if self.must_retreat(tick) {
            return self.retreat(tick);
        }
        if self.is_searching() && self.flow.is_trickle() && self.is_silent_for(SILENT_AFTER) {
            return self.start_cold(tick);
        }
        let has_only_upgrades = self.round.upgrades > 2.0 * self.limit && !self.round.has_answers();
        if has_only_upgrades && tick.is_binding && phase != Phase::Cold {
            // They tell nothing of the service, so nothing speaks for keeping them waiting.
            return self.start_search(Phase::Seek, 2.0 * self.limit, tick);
        }
        if phase != Phase::Sway && self.round.is_void(tick.now, self.mean_latency()) {
            self.round = Round::new(tick);
        }
        match (phase, reading) {
            (Phase::Cold, _) => self.cold(reading, tick),
            (Phase::Calm, _) => self.calm(reading, bounds, tick),
            (Phase::Drain, Some(reading)) => self.drain(reading, tick),
            (Phase::Drain, None) => {}
            (Phase::Seek, Some(reading)) => self.seek(reading, tick),
            (Phase::Seek, None) => {
                self.cut_if_stalled(tick);
                self.take_back_if_overdue(tick);
            }
            (Phase::Sway, _) => self.sway(reading, tick),
        }
    }

    /// What the round found, if it is over.
    fn reading(&mut self, tick: &Tick) -> Option<Reading> {
        let reach = self.spread.reach();
        let size = match self.phase() {
            Phase::Cold => self.cold_round(),
            Phase::Calm => self.calm_round(),
            Phase::Seek | Phase::Drain => self.search_round(),
            Phase::Sway => return self.sway.reading(&mut self.round, tick.now, reach),
        };
        self.round.close_at(size, tick.now);
        self.round.reading(tick.now, reach)
    }

    /// For a service that has only been seen under strain.
    fn take_as_usual(&mut self, reading: &Reading) {
        self.baseline.roughly(reading);
        (self.flow.usual, self.flow.usual_latency) = (reading.crowd(), reading.mean());
    }

    /// Starts a round.
    fn enter(&mut self, phase: Phase, limit: f64, tick: &Tick) {
        self.phase = phase.into_integer();
        self.limit = match phase {
            Phase::Sway | Phase::Drain => limit,
            _ => limit.max(FEWEST_SLOTS),
        };
        self.round = Round::new(tick);
    }

    fn phase(&self) -> Phase {
        Phase::from_integer(self.phase).unwrap_or(Phase::Cold)
    }

    fn is_searching(&self) -> bool {
        matches!(self.phase(), Phase::Seek | Phase::Sway)
    }

    /// In seconds. Of two estimates it is the slower, since either may be out of date.
    fn mean_latency(&self) -> f64 {
        self.last.mean().max(self.flow.pace)
    }

    /// The mean latency over the typical one. It grows with the part that slow requests play.
    fn skew(&self) -> f64 {
        let usual = self.flow.usual_latency / self.baseline.latency.exp();
        let recent = self.flow.pace / self.last.latency.exp();
        (f64::from(self.baseline.is_firm()) * usual)
            .max(recent)
            .clamp(1.0, MOST_SKEW)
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
