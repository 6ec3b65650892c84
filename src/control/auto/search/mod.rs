//! While the limit binds, each round informs the [`Belief`](super::belief::Belief), and the belief
//! sets the next limit: in quick, large steps at first, and then in a [`Sway`].

mod choose;
mod losses;
mod onset;
mod share;
mod sway;
mod swing;
mod weigh;

use bytemuck::{Pod, Zeroable};

use super::flag::Flag;
use super::reading::Reading;
use super::round::Size;
use super::{Auto, Phase};
use crate::control::Tick;
use crate::time::Micros;
use losses::Losses;
use onset::Onset;
pub use sway::Sway;

/// A round in a hurry aims at this standard error, within about this many turnovers of the slots.
const HURRIED_ERROR: f64 = 0.24;
const HURRIED_TURNOVERS: f64 = 2.4;
const FEWEST_SAMPLES: f64 = 7.1;
/// If samples come quickly it takes more, down to this error.
const LEAST_ERROR: f64 = 0.053;
/// While demand is met, a round has this many samples, latencies and seconds.
const UNHURRIED: (f64, f64, f64) = (33.0, 1.75, 0.2);
/// The rounds that test the cut at the onset, and climb from it.
const ROUNDS_AFTER_CUT: u32 = 5;
/// A limit is taken as tried up to this many times what was in flight.
const TRIED: f64 = 2.1;
/// Means over several rounds cover about this many samples.
const MEMORY: f64 = 180.0;
/// How fast the lowest latency is forgotten, in a round.
const FLOOR_RISE: f64 = 0.017;
/// If the service is surely healthy, the lowest latency also goes this far toward each round's.
const FLOOR_PULL: f64 = 0.32;
/// The favour for a healthy service: what stays, what fades, and in how many rounds by e.
const LASTING_FAVOUR: f64 = 1.36;
const FADING_FAVOUR: f64 = 4.5;
const FAVOUR_ROUNDS: f64 = 8.8;

/// A swaying limit is at the knee unless there is this chance of room above it.
const SOME_ROOM: f64 = 0.47;
/// At a raised latency, demand may be met at the other proxies' cost. It must be so for this many
/// rounds, and then there must be so many dips that leave this chance of a healthy service.
const MET_ROUNDS: u32 = 5;
const TRIAL_DIPS: u32 = 3;
const PROVED_HEALTHY: f64 = 0.8;
/// The favoured chance of a healthy service under which the sway may begin.
const LIKELY_FULL: f64 = 0.3;
/// With this chance of room above the limit, its small steps would take too long to fill that.
const SURE_ROOM: f64 = 0.85;
/// It begins when a round changes the limit by less than these factors.
const SETTLED_STEPS: (f64, f64) = (0.68, 1.59);
/// Large steps among other proxies only take from them or yield to them. So it also begins after
/// a few rounds if sharing is likely, and after some more in any case.
const SHARED_SEEK_ROUNDS: u32 = 3;
const LIKELY_SHARED: f64 = 0.6;
const MOST_SEEK_ROUNDS: u32 = 10;
/// The chance of a healthy service under which it is full after one round, and over which it no
/// longer is.
const SURELY_FULL: f64 = 0.002;
const NO_LONGER_FULL: f64 = 0.3;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Search {
    /// When it began. A change of the service moves it up.
    since: Micros,
    /// The limit that the next step starts from.
    held: f64,
    /// The most in flight in any round.
    highest: f64,
    /// About the lowest latency of any round.
    floor: f64,
    /// Over several rounds: arrivals a second, the logs of the typical and the mean latency, and
    /// the samples behind them.
    demand: f64,
    typical: f64,
    mean: f64,
    samples: f64,
    /// The variance of a round's latency beyond chance. A real service is noisier than its samples.
    jitter: f64,
    onset: Onset,
    losses: Losses,
    rounds: u32,
    rounds_since_change: u32,
    /// Since it began, or last left a sway.
    seek_rounds: u32,
    /// In a row, but for dips.
    met_rounds: u32,
    dips: u32,
    /// The service has failed its clients, so more in flight may do harm.
    is_wary: Flag,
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
    /// The log of the highest factor on the limit that the round's losses allow.
    highest_step: f64,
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
        if self.search.met_rounds > 0 {
            let (samples, latencies, seconds) = UNHURRIED;
            return Size {
                least: samples.min(3.0 * self.limit),
                enough: f64::MAX,
                seconds: seconds.max(latencies * self.search.mean.exp()),
            };
        }
        let least = self
            .last
            .samples_for(HURRIED_ERROR)
            .min(HURRIED_TURNOVERS * self.limit);
        let enough = self.last.samples_for(LEAST_ERROR).min(self.limit);
        Size {
            least: least.clamp(FEWEST_SAMPLES, 60.0),
            enough: enough.max(24.0),
            seconds: self.flow.pace,
        }
    }

    pub(super) fn seek(&mut self, reading: Reading, tick: &Tick) {
        self.search.held = self.limit.min(TRIED * reading.crowd());
        self.search.seek_rounds = self.search.seek_rounds.saturating_add(1);
        let Some(outlook) = self.take_in(reading, tick) else {
            return;
        };
        let limit = self.leap(&reading, outlook);
        let step = limit / std::mem::replace(&mut self.search.held, limit);
        if self.is_ready_to_sway(step, outlook) {
            self.start_sway(outlook, tick);
        } else {
            self.enter(Phase::Seek, limit, tick);
        }
        self.judge_fullness(outlook);
    }

    /// Learns from a round. There is no outlook if that has ended the search.
    fn take_in(&mut self, reading: Reading, tick: &Tick) -> Option<Outlook> {
        if self.is_collapsing(&reading) {
            self.retreat(tick);
            return None;
        }
        let error = self.weigh(&reading, tick);
        self.last = reading;
        self.search.note(&reading, error);
        let cut = self.search.losses.cut(&reading, &mut self.baseline);
        let outlook = self.outlook(&reading, cut.unwrap_or(f64::INFINITY));
        let over_floor = (reading.latency - self.search.floor).max(0.0);
        self.search.floor += FLOOR_PULL * outlook.healthy * over_floor;
        if self.phase() == Phase::Sway && self.sway.is_dip() {
            self.search.dips = self.search.dips.saturating_add(1);
        } else if reading.met_demand() && !tick.is_binding {
            self.search.met_rounds = self.search.met_rounds.saturating_add(1);
            if self.is_over(&reading, outlook) {
                self.relax(reading, error, tick);
                return None;
            }
        } else {
            self.search.met_rounds = 0;
        }
        Some(outlook)
    }

    /// After a round whose demand was met.
    fn is_over(&self, reading: &Reading, outlook: Outlook) -> bool {
        let is_swaying = self.phase() == Phase::Sway;
        let is_tried = self.search.dips >= TRIAL_DIPS;
        // In a small overload, one beat can meet demand by chance.
        let has_room = outlook.room > SOME_ROOM && self.search.met_rounds > 1;
        (self.baseline.is_near(reading, 0.0) && (!is_swaying || has_room))
            || (is_tried && outlook.healthy > PROVED_HEALTHY)
    }

    fn is_ready_to_sway(&self, step: f64, outlook: Outlook) -> bool {
        let (search, rounds) = (&self.search, self.search.seek_rounds);
        let is_likely_full = search.rounds > 2 && outlook.healthy * outlook.favour < LIKELY_FULL;
        let is_due = (SETTLED_STEPS.0..SETTLED_STEPS.1).contains(&step)
            || (rounds >= SHARED_SEEK_ROUNDS && outlook.sharing > LIKELY_SHARED);
        (is_likely_full && is_due && outlook.room < SURE_ROOM)
            || rounds >= MOST_SEEK_ROUNDS
            || search.met_rounds >= MET_ROUNDS
    }

    fn outlook(&self, reading: &Reading, highest_step: f64) -> Outlook {
        let shortfall = (reading.demand / reading.throughput).max(1.0);
        let needed = (shortfall * reading.in_flight).max(self.search.held);
        Outlook {
            needed,
            healthy: self.belief.chance_of_knee_above(needed),
            room: self.belief.chance_of_knee_above(self.search.held),
            sharing: self.belief.chance_of_sharing(),
            favour: self.search.favour(),
            highest_step,
        }
    }

    /// The longer requests have waited, the less certainty it takes to start refusing them.
    fn judge_fullness(&mut self, outlook: Outlook) {
        let bar = if self.is_full.is_set() {
            NO_LONGER_FULL
        } else {
            (SURELY_FULL * (1.0 + f64::from(self.search.rounds_since_change))).min(NO_LONGER_FULL)
        };
        self.is_full = (outlook.healthy < bar && self.phase() == Phase::Sway).into();
    }
}

impl Search {
    pub fn is_after_cut(&self) -> bool {
        self.onset.has_cut.is_set() && (1..ROUNDS_AFTER_CUT).contains(&self.rounds)
    }

    /// The stalled requests have been measured, and the next round is the first under the cut.
    fn is_testing_cut(&self) -> bool {
        self.onset.has_cut.is_set() && self.rounds == 1
    }

    fn note(&mut self, reading: &Reading, error: f64) {
        let floor = reading.latency + error;
        self.floor = match self.rounds {
            0 => floor,
            _ => floor.min(self.floor + FLOOR_RISE),
        };
        self.rounds = self.rounds.saturating_add(1);
        self.rounds_since_change = self.rounds_since_change.saturating_add(1);
        self.highest = self.highest.max(reading.crowd());
        let demand = reading.demand.max(reading.throughput);
        self.demand += (demand - self.demand) / f64::from(self.rounds.min(8));

        let has_jumped = (reading.latency - self.typical).abs() > 3.0 * reading.error() + 0.2;
        let memory = if has_jumped {
            reading.samples / 2.0
        } else {
            MEMORY
        };
        self.samples = self.samples.min(memory) + reading.samples;
        let weight = reading.samples / self.samples;
        let mean = (reading.in_flight / reading.throughput).max(reading.mean());
        self.typical += weight * (reading.latency - self.typical);
        self.mean += weight * (mean.ln() - self.mean);
    }

    /// The number in flight that would meet demand, over several rounds.
    fn needed(&self) -> f64 {
        self.demand * self.mean.exp()
    }

    /// Shedding a healthy service's traffic is the worse mistake. The favour fades, since one proxy
    /// among many can take the others' yielding for room.
    fn favour(&self) -> f64 {
        if self.is_wary.is_set() {
            return 1.0;
        }
        LASTING_FAVOUR
            + FADING_FAVOUR * (-f64::from(self.rounds_since_change) / FAVOUR_ROUNDS).exp()
    }
}
