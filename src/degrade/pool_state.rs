//! A pool's state and the evidence for it, as operators are told.

use super::overrides::Position;
use super::pressure::PoolView;
use crate::control::{Reason, State};

impl PoolView<'_> {
    /// The controller's state, except that a limit which is always in force counts as full only
    /// while it keeps requests back, and that no pool is full without requests.
    pub fn state(&self) -> State {
        let load = &self.readings;
        let is_held_back = load.queue_depth > 0 || load.health.shed_ratio > 0.0;
        match self.reason {
            _ if self.is_idle() => State::Open,
            Reason::SetByPolicy | Reason::OverTarget | Reason::Ramping if !is_held_back => {
                State::Open
            }
            reason => reason.state(),
        }
    }

    pub fn state_name(&self) -> &'static str {
        match self.position {
            Position::Auto => self.state().name(),
            position => position.name(),
        }
    }

    /// Whether it keeps nothing back, and its controller suspects nothing.
    pub fn is_calm(&self) -> bool {
        self.state() == State::Open && self.readings.health.shed_ratio == 0.0
    }

    /// One sentence with its figures. It names no endpoint and no caller, so it may be logged.
    pub fn evidence(&self) -> String {
        let load = &self.readings;
        let why = match self.position {
            Position::Bypass => "an operator has lifted the limit".to_owned(),
            Position::Pinned(_) => "an operator has set the limit".to_owned(),
            _ if self.is_idle() => return "there have been no requests lately".to_owned(),
            _ => self.reason.to_string(),
        };
        let mut sentence = format!("{why}; {} in flight", load.in_flight);
        if self.position.limit().is_some() || self.state() != State::Open {
            sentence += &format!(
                " at a limit of {}, {} waiting",
                load.limit, load.queue_depth
            );
        }
        if load.health.shed_ratio > 0.0 {
            sentence += &format!(
                ", {}% shed",
                (load.health.shed_ratio * 100.0).round().max(1.0)
            );
        }
        sentence
    }

    fn is_idle(&self) -> bool {
        let load = &self.readings;
        load.in_flight == 0 && load.queue_depth == 0 && load.health.arrived == 0.0
    }
}
