//! The service is hung, failing, or too slow for its clients. It may also still be at work for
//! clients that have left, which no count shows. So the limit goes far under the knee, and stays
//! there until latency stops falling.

use bytemuck::{Pod, Zeroable};

use super::reading::Reading;
use super::{Auto, FEWEST_SLOTS, Phase};
use crate::control::Tick;

/// A service is hung when requests wait and none has ended for this many latencies and seconds.
const HUNG_AFTER: (f64, f64) = (30.0, 3.0);
/// The limit's factor in a retreat, and after a round that calls for a further one.
const RETREAT: f64 = 0.21;
const FURTHER_RETREAT: f64 = 0.52;
/// A retreat goes no lower than this share of the usual traffic, so that the way back is short.
const DEEPEST_RETREAT: f64 = 0.064;
/// Shares of losses over the usual: a collapse, and one that is not over.
const COLLAPSE: f64 = 0.055;
const LINGERING: f64 = 0.028;
/// Before any answer, the usual share of clients that leave is unknown.
const COLD_COLLAPSE: f64 = 0.25;
const NEARLY_ALL: f64 = 0.9;
/// Losses that last for this many rounds with no fall of latency are not the load's doing.
const STUBBORN_ROUNDS: u32 = 3;
const SAME_LEVEL: f64 = 0.2;
/// A rough baseline this far over the drained service's latency was taken in the flood.
const FLOODED: f64 = 0.5;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Drain {
    rounds: u32,
    /// In a row, in which latency has not fallen.
    level_rounds: u32,
}

impl Auto {
    /// Whether the round in progress has gone so badly that its end is not worth waiting for.
    pub(super) fn must_retreat(&self, tick: &Tick) -> bool {
        let round = &self.round;
        let is_collapsing = match self.phase() {
            Phase::Cold => round.has_lost(COLD_COLLAPSE) && round.is_losing(NEARLY_ALL),
            // Clients that leave make room, so a collapse need not fill the slots.
            Phase::Calm => round.has_lost(0.5) && round.is_losing(0.3),
            Phase::Drain => round.has_lost(NEARLY_ALL),
            _ => tick.is_binding && (round.is_losing(COLLAPSE) || round.has_lost(0.5)),
        };
        let is_hung = self.is_silent_for(HUNG_AFTER) && self.flow.is_unusually_silent();
        is_collapsing || round.is_futile() || round.is_failing() || is_hung
    }

    pub(super) fn is_collapsing(&self, reading: &Reading) -> bool {
        reading.extra_loss > COLLAPSE
            && reading.extra_loss * reading.samples >= 3.0
            && !reading.met_demand()
    }

    pub(super) fn retreat(&mut self, tick: &Tick) {
        let in_flight = self.round.crowd().unwrap_or(tick.in_flight.into());
        self.flow.break_silence();
        self.is_full = true.into();
        let limit = (RETREAT * in_flight.min(self.limit)).max(DEEPEST_RETREAT * self.flow.usual);
        self.start_drain(limit, tick);
    }

    pub(super) fn start_drain(&mut self, limit: f64, tick: &Tick) {
        self.drain = Drain::zeroed();
        self.start_search(Phase::Drain, limit, tick);
    }

    pub(super) fn drain(&mut self, reading: Reading, tick: &Tick) {
        let (drain, last) = (&mut self.drain, self.last);
        let is_level =
            drain.rounds > 0 && last.latency - reading.latency < reading.error_with(&last).max(0.1);
        drain.rounds = drain.rounds.saturating_add(1);
        drain.level_rounds = u32::from(is_level) * drain.level_rounds.saturating_add(1);
        let is_lossy = reading.extra_loss > LINGERING;
        let is_as_ever = self.baseline.is_near(&reading, reading.error());
        if !is_as_ever && drain.level_rounds < if is_lossy { STUBBORN_ROUNDS } else { 1 } {
            self.last = reading;
            // Where the idle latency was never seen, a level one may still be far over the knee.
            let goes_on = is_lossy || !self.baseline.is_firm();
            let factor = if goes_on { FURTHER_RETREAT } else { 1.0 };
            let limit = (factor * self.limit).max(FEWEST_SLOTS.min(self.limit));
            return self.enter(Phase::Drain, limit, tick);
        }
        // Other proxies may have begun to climb already, so the quicker round says more. But not if
        // orphans, which its level does not count, had some of its slots.
        let had_orphans = last.level < reading.level - SAME_LEVEL;
        let is_best = is_as_ever || had_orphans || reading.latency < last.latency;
        let best = if is_best { reading } else { last };
        if is_lossy {
            self.baseline.lost = reading.lost.max(best.lost);
        }
        if !self.baseline.is_firm() && self.baseline.excess(&best) < -FLOODED {
            self.take_as_usual(&best);
        }
        self.start_search(Phase::Drain, self.limit, tick);
        self.seek(best, tick);
    }
}
