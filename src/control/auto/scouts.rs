//! Only new requests tell anything. When old ones hold every slot, a few scouts go past the limit.

use super::{Auto, Phase, SILENT_AFTER};
use crate::control::Tick;
use crate::time::as_seconds;

const SCOUTS: f64 = 3.0;

impl Auto {
    /// The limit that lets scouts through in this step. Otherwise 0.
    pub(super) fn room_for_scouts(&mut self, tick: &Tick) -> f64 {
        let scouts = if self.scout_silence(tick) {
            SCOUTS
        } else if self.is_round_starved(tick) {
            1.0
        } else {
            return 0.0;
        };
        f64::from(tick.in_flight) + scouts
    }

    /// Says whether to send scouts now, which it does once for each silence.
    fn scout_silence(&mut self, tick: &Tick) -> bool {
        // With a few slots, a full service is often silent while its slowest ordinary requests hold
        // them all. A scout's quick answer would park those, and so add to the overload.
        let is_full = self.is_at_capacity() || self.phase() == Phase::Drain;
        let (latencies, seconds) = SILENT_AFTER;
        // A few slots are often all held by slow requests, so the skew counts too.
        let is_silent = self.is_silent_for((latencies * self.skew(), seconds))
            && (!is_full || self.flow.is_unusually_silent());
        let has_scouted = std::mem::replace(&mut self.has_scouted, is_silent.into());
        let is_new = is_silent && !has_scouted.is_set();
        if is_new {
            self.parked.expect_scouts(tick.now, self.mean_latency());
        }
        is_new
    }

    /// The slowest requests can keep more in flight than a cut allows for many latencies. A healthy
    /// service's callers would wait all that time for the round that shows it to be healthy. So a
    /// request starts at least once in each typical latency.
    fn is_round_starved(&self, tick: &Tick) -> bool {
        let pause = as_seconds(tick.now.saturating_sub(self.parked.last_start()));
        let has_run_out = self.round.started() > 0.0 && self.round.awaited() <= 0.0;
        self.phase() == Phase::Seek
            && self.search.is_after_cut()
            && tick.is_binding
            && (has_run_out || pause > self.last.latency.exp())
    }
}
