//! One endpoint or caller whose dear requests fill the service gets a limit of its own.
//!
//! A limit on the whole pool serves such an overload badly: a cut starves the light requests too,
//! and each rise lets in dear ones that cannot be taken back. So the others go free, and their latency
//! sets the limit of the dear flow.
//!
//! The proof is an experiment in two parts, since a pause or a batch also ends by itself. The flow is
//! stopped until the others are quick again, and then let back in until they are slow again.

mod others;
mod suspect;
mod trigger;

use bytemuck::{Pod, Zeroable};

use others::Others;
use suspect::Suspect;
pub use trigger::Trigger;

use super::sample::{EndpointSet, Samples};
use crate::control::{Ending, Label, Measurement, Parameters, Reason, Report, Tick};
use crate::time::{Micros, as_seconds};

/// The weight of an answer in the dear flow's latency.
const LATENCY_WEIGHT: f64 = 0.2;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Bulkhead {
    suspect: Suspect,
    limit: f64,
    /// The same, less the part of a rise that has yet to take effect.
    slots: f64,
    /// The most in flight of all flows together. Infinite once the others are answered again.
    ceiling: f64,
    /// The slowdown that the others have whatever the dear flow does; at least 1.
    floor: f64,
    /// The dear flow's number in flight and the others' latency: when they last became slow, and when
    /// they were last quick.
    slow: Measurement,
    quick: Measurement,
    slow_at: Micros,
    quick_at: Micros,
    /// When the dear flow last had to wait.
    bound_at: Micros,
    /// The others' latency in their last slow round, and the rounds since they were quick that the
    /// dear flow did not explain.
    last_latency: f64,
    unexplained_rounds: f64,
    /// 1 if so few were in flight in the calm that one request may hold up the rest.
    is_small: u64,
}

pub enum Finding {
    Pending,
    Proven(Reason),
    DemandMet,
    /// The others are slow for another reason, or there are none.
    NotTheCause,
}

impl Bulkhead {
    /// Stops the flow.
    pub fn new(suspect: Suspect, samples: &Samples, tick: &Tick) -> Self {
        Self {
            suspect,
            limit: 1.0,
            is_small: (samples.baseline.usual_in_flight() < tick.parameters.small_service).into(),
            ceiling: all_in_flight(tick) + samples.baseline.usual_in_flight(),
            floor: 1.0,
            slow: Measurement::new(suspect.in_flight, 0.0),
            quick_at: tick.now,
            bound_at: tick.now,
            ..Self::zeroed()
        }
    }

    /// A backlog that went in at once could itself slow the others. So the slots follow a rise of the
    /// limit at a few times the rate at which the waiters came.
    pub fn slots(&mut self, tick: &Tick) -> f64 {
        let waited = tick.longest_wait.max(tick.elapsed).max(1);
        let came = f64::from(tick.waiting) * tick.elapsed as f64 / waited as f64;
        let most = self.slots.max(tick.in_flight.into()) + tick.parameters.test_rise * came;
        self.slots = match tick.waiting {
            0 => self.limit,
            _ => self.limit.min(most),
        };
        self.slots
    }

    /// While the others are blocked, more of them in the service would only leave it work for clients
    /// that have gone.
    pub fn ceiling(&self) -> f64 {
        self.ceiling
    }

    /// The dear flow, in which 0 stands for any.
    pub fn flow(&self) -> Label {
        self.suspect.label()
    }

    pub fn endpoints(&self, samples: &Samples) -> EndpointSet {
        self.suspect.endpoints(samples)
    }

    /// The seconds for which the others may stay slow, and for which its requests may be held.
    pub fn patience(&self, p: &Parameters) -> f64 {
        (p.wait_latencies * self.suspect.latency).max(p.bulkhead_seconds)
    }

    pub fn absorb(&mut self, report: &Report) {
        for sample in &report.samples {
            if sample.ending == Ending::Served && self.flow().covers(sample.start.label) {
                self.suspect.latency +=
                    LATENCY_WEIGHT * (as_seconds(sample.held) - self.suspect.latency);
            }
        }
    }

    pub fn step(&mut self, samples: &mut Samples, is_proven: bool, tick: &Tick) -> Finding {
        let p = tick.parameters;
        if tick.is_binding {
            self.bound_at = tick.now;
        }
        // A flow that a pause made look dear is soon answered as quickly as the rest.
        let is_dear = self.suspect.latency >= p.still_dear * samples.baseline.calm_latency();
        if !is_dear || tick.seconds_since(self.quick_at) > self.patience(p) {
            return Finding::NotTheCause;
        }
        // The others may be waiting for their own inner calls, so no ceiling lasts.
        let doubling = (p.ceiling_latencies * samples.baseline.calm_latency()).max(p.cold_wait);
        self.ceiling *= (as_seconds(tick.elapsed) / doubling).exp2();

        let blocked_from = match self.is_stopped() {
            true => p.blocked_slowdown,
            false => p.bulkhead_slow * self.floor,
        };
        let Some(others) = Others::of_finished_round(samples, &self.suspect, blocked_from, tick)
        else {
            let are_absent = !is_proven
                && !self.is_at_ceiling(tick)
                && Others::are_absent(samples, &self.suspect, tick);
            return match are_absent {
                true => Finding::NotTheCause,
                false => Finding::Pending,
            };
        };
        samples.cohort.restart(tick, 0);
        self.judge(&others, is_proven, tick)
    }

    fn judge(&mut self, others: &Others, is_proven: bool, tick: &Tick) -> Finding {
        let (p, slowdown) = (tick.parameters, others.slowdown / self.floor);
        let is_slow = slowdown > p.bulkhead_slow && others.latency > p.least_stall / 2.0;
        // Only the calm's own latency rules out that the others are slow by themselves.
        if others.is_known && slowdown < p.slow_margin.exp() {
            self.note_quick(others, tick);
        } else if others.had_pause {
            return Finding::Pending;
        } else if self.is_stopped() {
            return self.wait_for_others(others, tick);
        } else if is_slow {
            return self.hold_back(others, tick);
        }
        if tick.seconds_since(self.bound_at) > f64::from(is_proven) * p.retry_seconds {
            return Finding::DemandMet;
        }
        if !is_proven {
            // Waiters whose time is up have gone past it, and did no harm.
            self.limit = self.limit.max(tick.in_flight.into());
        }
        if tick.is_binding && f64::from(tick.in_flight) <= self.limit.round() {
            self.rise(p, slowdown, is_proven);
        }
        Finding::Pending
    }

    /// From the start until the others are first quick again.
    fn is_stopped(&self) -> bool {
        self.quick.value == 0.0
    }

    fn note_quick(&mut self, others: &Others, tick: &Tick) {
        if self.is_stopped() {
            (self.limit, self.ceiling) = (tick.in_flight.max(1).into(), f64::INFINITY);
        }
        self.quick = Measurement::new(tick.in_flight.into(), others.latency);
        (self.quick_at, self.unexplained_rounds) = (tick.now, 0.0);
    }

    /// After a round in which the others were slow, though the dear flow is stopped.
    fn wait_for_others(&mut self, others: &Others, tick: &Tick) -> Finding {
        let (p, has_few) = (tick.parameters, self.has_few(tick));
        if self.is_at_ceiling(tick) {
            if others.is_known {
                self.ceiling *= if has_few { f64::INFINITY } else { p.test_rise };
            }
            return Finding::Pending;
        }
        let is_growing = others.latency * p.improvement > self.last_latency;
        if !self.is_unexplained(p, others, has_few || !is_growing) {
            return Finding::Pending;
        }
        // One dear request may share a small service with them, or block it for a good part of its time.
        let blocked = others.latency / self.suspect.latency;
        let may_be_behind =
            others.slowdown < p.bulkhead_slow || (p.least_blocked..1.0).contains(&blocked);
        let is_behind_one = self.is_small != 0 && tick.in_flight <= 1 && may_be_behind;
        if has_few && !is_behind_one {
            return Finding::NotTheCause;
        }
        // They keep up, so what matters is whether more of the dear flow makes them slower still.
        self.floor = others.slowdown;
        self.note_quick(others, tick);
        Finding::Pending
    }

    /// After a round in which the others were slow again.
    fn hold_back(&mut self, others: &Others, tick: &Tick) -> Finding {
        let (p, in_flight) = (tick.parameters, f64::from(tick.in_flight));
        self.limit = (self.limit.min(in_flight) / p.bulkhead_step).max(1.0);
        if self.slow_at > self.quick_at {
            // Another proxy's dear requests take that long to leave the service.
            let may_be_shared =
                tick.seconds_since(self.slow_at) < p.step_latencies * self.suspect.latency;
            return match self.is_unexplained(p, others, self.has_few(tick)) && !may_be_shared {
                true => Finding::NotTheCause,
                false => Finding::Pending,
            };
        }
        if others.is_surging {
            return Finding::NotTheCause;
        }
        (self.slow, self.slow_at) = (Measurement::new(in_flight, others.latency), tick.now);
        Finding::Proven(Reason::OthersFollow {
            more: self.slow,
            fewer: self.quick,
        })
    }

    /// Takes a slow round. While the others work off their backlog, each is quicker than the last.
    fn is_unexplained(&mut self, p: &Parameters, others: &Others, counts: bool) -> bool {
        let last = std::mem::replace(&mut self.last_latency, others.latency);
        let is_no_better = others.is_known && others.latency >= p.improvement * last;
        self.unexplained_rounds += f64::from(is_no_better && counts);
        self.unexplained_rounds >= p.unexplained_rounds
    }

    /// Whether the others are held back too.
    fn is_at_ceiling(&self, tick: &Tick) -> bool {
        all_in_flight(tick) + 1.0 >= self.ceiling
    }

    fn has_few(&self, tick: &Tick) -> bool {
        let few = tick.parameters.few_share * f64::from(self.slow.in_flight);
        f64::from(tick.in_flight) <= few.max(1.0)
    }

    /// The less of a queue the others find, the larger the step. Far under the number that was too
    /// many, or past it, the limit doubles.
    fn rise(&mut self, p: &Parameters, slowdown: f64, is_proven: bool) {
        let room = (p.bulkhead_calm / slowdown).log2();
        let steps = match is_proven {
            true => room.clamp(p.least_rise_share, 2.0),
            false => (room.min(2.0) * p.trial_haste).max(1.0),
        };
        let careful = (self.limit * p.bulkhead_step.powf(steps)).max(self.limit + steps / 2.0);
        let too_many = f64::from(self.slow.in_flight);
        self.limit = match self.limit > p.bulkhead_room * too_many + 1.0 {
            true => self.limit * p.test_rise,
            false => careful.max((self.limit * p.test_rise).min(too_many / p.test_rise)),
        };
    }
}

fn all_in_flight(tick: &Tick) -> f64 {
    f64::from(tick.in_flight.saturating_add(tick.uncounted))
}
