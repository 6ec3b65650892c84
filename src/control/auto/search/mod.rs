//! While the limit binds, each round informs the [`Belief`](super::belief::Belief), and the belief
//! sets the next limit.

mod choose;
mod dip;
mod weigh;

use bytemuck::{Pod, Zeroable};

use super::flag::Flag;
use super::reading::Reading;
use super::round::Size;
use super::{Auto, Phase};
use crate::control::Tick;
use crate::time::Micros;

/// The standard errors that a round aims at: in a hurry, once the limit has settled, and at best.
const HURRIED_ERROR: f64 = 0.2;
const SETTLED_ERROR: f64 = 0.07;
const LEAST_ERROR: f64 = 0.06;
/// A beat holds this many latencies and arrivals, and lasts at least so many seconds.
const BEAT: (f64, f64, f64) = (1.8, 70.0, 0.2);
/// In latencies. The limit stands still for that long, even if traffic returns.
const LONGEST_BEAT: f64 = 30.0;
/// Latency this near the baseline is as good as ever.
pub const NEAR_BASELINE: f64 = 0.15;
/// A limit that has just been raised empties the queue into the service, even into a full one. So
/// at a raised latency, demand must be met for this many rounds before that counts.
const MET_ROUNDS: u32 = 4;
/// The chance that the service can do all that is asked: while it must be given the benefit of the
/// doubt, under which it is full after one round, and over which it no longer is.
const MAYBE_HEALTHY: f64 = 0.1;
const SURELY_FULL: f64 = 0.0045;
const NO_LONGER_FULL: f64 = 0.3;
/// A limit that rises by less than this factor has settled.
const SETTLED_STEP: f64 = 1.45;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Search {
    /// When it began, or when the service last changed.
    since: Micros,
    /// The limit between dips.
    held: f64,
    /// The log of where that has been of late.
    anchor: f64,
    /// The most in flight in any round.
    highest: f64,
    /// Arrivals a second, and the log of the mean latency, over several rounds.
    demand: f64,
    latency: f64,
    /// The variance of a round's latency beyond chance. A real service is noisier than its samples.
    jitter: f64,
    rounds: u32,
    rounds_since_change: u32,
    met_rounds: u32,
    is_settled: Flag,
    /// The service has failed its clients, so more in flight may do harm.
    is_wary: Flag,
    may_dip: Flag,
    was_lifted: Flag,
    padding: u32,
}

/// What the belief says of the held limit and of the demand.
#[derive(Clone, Copy, Debug)]
struct Outlook {
    /// The number in flight that would meet demand, and the chance that the knee is above that.
    needed: f64,
    healthy: f64,
    /// The chance that the knee is above the held limit.
    room: f64,
    sharing: f64,
    /// How many times more it matters to be right if the service is healthy.
    favour: f64,
}

impl Auto {
    pub(super) fn start_search(&mut self, phase: Phase, limit: f64, tick: &Tick) {
        self.search = Search {
            since: tick.now,
            is_wary: (phase == Phase::Drain).into(),
            ..Search::zeroed()
        };
        self.enter(phase, limit, tick);
    }

    pub(super) fn search_round(&self) -> Size {
        let samples =
            |error: f64, fewest: f64, most: f64| self.last.samples_for(error).max(fewest).min(most);
        if self.search.is_settled.is_set() {
            return Size {
                least: samples(SETTLED_ERROR, 12.0, 60.0).min(4.0 * self.limit),
                enough: f64::MAX,
                seconds: self.beat(),
            };
        }
        // Callers are waiting, so it is about one turnover of the slots.
        Size {
            least: samples(HURRIED_ERROR, 12.0, 60.0).min((1.4 * self.limit).max(8.0)),
            enough: samples(LEAST_ERROR, 24.0, 1_000.0).min(self.limit.max(24.0)),
            seconds: self.flow.pace,
        }
    }

    pub(super) fn seek(&mut self, reading: Reading, tick: &Tick) {
        if self.is_collapsing(&reading) {
            return self.retreat(tick);
        }
        let phase = self.phase();
        let error = self.weigh(&reading, tick);
        self.last = reading;
        self.search.note(&reading);
        if !matches!(phase, Phase::Dip | Phase::Lift) {
            // A limit that was far from filled has not been tried.
            self.search.held = self.limit.min(1.5 * reading.crowd());
        }
        let outlook = self.outlook(&reading);

        let is_met = reading.met_demand() && !tick.is_binding && phase != Phase::Dip;
        let search = &mut self.search;
        search.met_rounds = u32::from(is_met) * search.met_rounds.saturating_add(1);
        let has_proved_itself = search.met_rounds >= MET_ROUNDS && outlook.may_be_healthy();
        if has_proved_itself || (is_met && self.baseline.excess(&reading) < NEAR_BASELINE) {
            return self.relax(reading, error, tick);
        }

        let limit = self.choose(&reading, error, outlook);
        self.judge_fullness(outlook);
        self.allow_dips(&reading, outlook);
        match phase {
            Phase::Dip => self.lift(outlook, tick),
            _ => self.enter(Phase::Seek, limit, tick),
        }
    }

    fn outlook(&self, reading: &Reading) -> Outlook {
        let shortfall = (reading.demand / reading.throughput).max(1.0);
        let needed = (shortfall * reading.in_flight).max(self.search.held);
        Outlook {
            needed,
            healthy: self.belief.chance_of_knee_above(needed),
            room: self.belief.chance_of_knee_above(self.search.held),
            sharing: self.belief.chance_of_sharing(),
            favour: self.search.favour(),
        }
    }

    /// The longer requests have waited, the less certainty it takes to start refusing them.
    fn judge_fullness(&mut self, outlook: Outlook) {
        let bar = if self.is_full.is_set() {
            NO_LONGER_FULL
        } else {
            (SURELY_FULL * (1.0 + f64::from(self.search.rounds_since_change))).min(NO_LONGER_FULL)
        };
        self.is_full = (outlook.healthy < bar && self.search.is_settled.is_set()).into();
    }

    /// In seconds. It rests on what proxies that share a service have in common, and not on the
    /// share that each has got.
    fn beat(&self) -> f64 {
        let (latencies, arrivals, least) = BEAT;
        let Search {
            latency, demand, ..
        } = self.search;
        let for_arrivals = (arrivals / demand).min(LONGEST_BEAT * latency.exp());
        (latencies * latency.exp()).max(for_arrivals).max(least)
    }
}

impl Outlook {
    /// Otherwise demand is met, if at all, by a queue that grows in the service, or at the cost of
    /// other proxies.
    fn may_be_healthy(self) -> bool {
        self.healthy > MAYBE_HEALTHY
    }
}

impl Search {
    fn note(&mut self, reading: &Reading) {
        self.rounds = self.rounds.saturating_add(1);
        self.rounds_since_change = self.rounds_since_change.saturating_add(1);
        self.highest = self.highest.max(reading.crowd());
        let weight = 1.0 / f64::from(self.rounds.min(8));
        let latency = (reading.in_flight / reading.throughput).max(reading.mean());
        self.demand += weight * (reading.demand.max(reading.throughput) - self.demand);
        self.latency += weight * (latency.ln() - self.latency);
    }

    /// Shedding a healthy service's traffic is the worse mistake. The favour fades, since one proxy
    /// among many can take the others' yielding for room.
    fn favour(&self) -> f64 {
        if self.is_wary.is_set() {
            return 1.0;
        }
        1.3 + 8.0 * (-f64::from(self.rounds_since_change) / 11.0).exp()
    }
}
