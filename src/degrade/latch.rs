//! One switch's hysteresis, for one source.

use serde::{Deserialize, Serialize};

use super::pressure::Pressure;
use super::switch::{Kind, Observation, Source, Switch};
use crate::time::{MILLISECOND, Micros, SECOND};

/// How often the leader looks.
const STEP: Micros = 100 * MILLISECOND;

/// Pressure that is back this soon after a switch has ended, or within one hold, is a relapse.
const RELAPSE_WINDOW: Micros = 30 * SECOND;

/// Names, not indexes, say what it belongs to, so that it outlives a reload.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Latch {
    pub kind: Kind,
    pub name: String,
    source: String,
    outside: bool,
    pub phase: Phase,
    /// When the phase began.
    pub since: Micros,
    /// While on: since when the pressure has been low. While off: since when it has been high.
    pub streak: Option<Micros>,
    relapses: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Phase {
    /// Off, and not on lately.
    Unused,
    On,
    Ramping,
    /// Off again. Turning on from here is a relapse.
    Returned,
}

impl Latch {
    pub fn new(switch: &Switch, source: Source) -> Self {
        let (Source::Pool(name) | Source::Outside(name)) = source;
        Self {
            kind: switch.kind,
            name: switch.name.to_owned(),
            source: name.to_owned(),
            outside: matches!(source, Source::Outside(_)),
            phase: Phase::Unused,
            since: 0,
            streak: None,
            relapses: 0,
        }
    }

    pub fn source(&self) -> Source<'_> {
        if self.outside {
            Source::Outside(&self.source)
        } else {
            Source::Pool(&self.source)
        }
    }

    pub fn pool(&self) -> Option<&str> {
        (!self.outside).then_some(&self.source)
    }

    pub fn belongs_to(&self, switch: &Switch) -> bool {
        self.kind == switch.kind && self.name == switch.name
    }

    pub fn is_active(&self) -> bool {
        matches!(self.phase, Phase::On | Phase::Ramping)
    }

    /// The share of requests that the switch applies to.
    pub fn share(&self, ramp: Micros, now: Micros) -> f64 {
        match self.phase {
            Phase::On => 1.0,
            Phase::Ramping if self.age(now) < ramp => 1.0 - self.age(now) as f64 / ramp as f64,
            _ => 0.0,
        }
    }

    pub fn age(&self, now: Micros) -> Micros {
        now.saturating_sub(self.since)
    }

    pub fn word(&self) -> &'static str {
        let (off, on) = self.kind.words();
        match self.phase {
            Phase::On => on,
            Phase::Ramping => "recovering",
            Phase::Unused | Phase::Returned => off,
        }
    }

    pub fn enter(&mut self, phase: Phase, now: Micros) {
        (self.phase, self.since, self.streak) = (phase, now, None);
    }

    /// Whether [`Self::notice`] would change the latch, which may not exist yet.
    pub fn would_notice(latch: Option<&Self>, observation: &Observation) -> bool {
        let on = latch.is_some_and(|latch| latch.phase == Phase::On);
        let streak = latch.is_some_and(|latch| latch.streak.is_some());
        match (on, observation.burst) {
            (true, None) => streak && observation.pressure != Pressure::Low,
            (true, Some(_)) => false,
            (false, None) => observation.pressure == Pressure::High,
            (false, Some(_)) => !streak && observation.pressure == Pressure::High,
        }
    }

    /// Takes an observation from any worker, at any rate.
    pub fn notice(&mut self, switch: &Switch, observation: &Observation, now: Micros) {
        if !Self::would_notice(Some(self), observation) {
            return;
        }
        match (self.phase, observation.burst) {
            (Phase::On, _) => self.streak = None,
            (_, Some(_)) => self.streak = Some(now),
            (_, None) => self.turn_on(switch, now),
        }
    }

    /// Takes the leader's observation, once a step.
    pub fn step(&mut self, switch: &Switch, observation: &Observation, now: Micros) {
        self.notice(switch, observation, now);
        let on = self.phase == Phase::On;
        let in_streak = observation.pressure == if on { Pressure::Low } else { Pressure::High };
        if in_streak {
            self.streak.get_or_insert(now);
        } else {
            // Load is noisy, so an observation against the streak only shortens it. Pressure must hold
            // two thirds of the time to turn a switch on, and calm half of the time to end it.
            let setback = if on { 2 * STEP } else { 3 * STEP };
            let shortened = self.streak.map(|since| since.saturating_add(setback));
            self.streak = shortened.filter(|since| *since <= now);
        }
        if !on
            && in_streak
            && observation
                .burst
                .is_some_and(|burst| self.lasted(burst, now))
        {
            self.turn_on(switch, now);
        }
    }

    /// Whether it has been calm for long enough to end.
    pub fn is_ready(&self, observation: &Observation, now: Micros) -> bool {
        self.phase == Phase::On
            && observation.pressure == Pressure::Low
            && self.lasted(self.hold(observation), now)
    }

    /// Whether it is off, and has no streak or relapse left to remember.
    pub fn can_be_dropped(&self, observation: &Observation, now: Micros) -> bool {
        let over = match self.phase {
            Phase::Unused => true,
            Phase::Returned => self.age(now) >= self.hold(observation).max(RELAPSE_WINDOW),
            Phase::On | Phase::Ramping => false,
        };
        over && self.streak.is_none()
    }

    /// The hold, doubled for each relapse.
    pub fn hold(&self, observation: &Observation) -> Micros {
        if self.relapses == 0 {
            return observation.hold;
        }
        let factor = 2_u64.saturating_pow(self.relapses.into());
        observation.hold.max(SECOND / 2).saturating_mul(factor)
    }

    fn lasted(&self, span: Micros, now: Micros) -> bool {
        self.streak
            .is_some_and(|since| now.saturating_sub(since) >= span)
    }

    fn turn_on(&mut self, switch: &Switch, now: Micros) {
        if self.phase != Phase::Unused {
            self.relapses = self.relapses.saturating_add(1).min(switch.max_doublings());
        }
        self.enter(Phase::On, now);
    }
}
