//! Requests that are slow by nature, such as long polls, slow uploads and those that hang.
//!
//! They hold a slot and no worker, so they stop counting in the limit. A request is long-running
//! once it is far older than the rest while the service goes on answering newer ones. In a service
//! that hangs or crawls nothing new is answered, so none is.

use crate::time::{MILLISECOND, Micros};

/// A generation lasts until so many of its own requests have been answered.
const ANSWERS: u32 = 3;
/// A busy Envoy can hold any request this long.
const SHORTEST_GENERATION: Micros = 50 * MILLISECOND;

/// One worker's requests, counted by the generation in which they started.
#[derive(Debug, Default)]
pub(super) struct Generations {
    number: u32,
    since: Micros,
    answers: u32,
    /// In flight: of this generation, of the one before, and of all earlier ones.
    current: u32,
    previous: u32,
    long_running: u32,
}

impl Generations {
    /// Gives the request's generation.
    pub fn start(&mut self) -> u32 {
        self.current += 1;
        self.number
    }

    /// Says whether the request was long-running.
    pub fn end(&mut self, generation: u32, is_answered: bool) -> bool {
        let age = self.number.wrapping_sub(generation);
        let count = match age {
            0 => &mut self.current,
            1 => &mut self.previous,
            _ => &mut self.long_running,
        };
        *count = count.saturating_sub(1);
        self.answers = self
            .answers
            .saturating_add((age == 0 && is_answered).into());
        age > 1
    }

    /// Whether requests of this generation have overtaken the older ones.
    pub fn is_answering(&self) -> bool {
        self.answers >= ANSWERS
    }

    /// Starts a new generation if this one has lasted `span`.
    pub fn age(&mut self, now: Micros, span: Micros) {
        if now.saturating_sub(self.since) >= span.max(SHORTEST_GENERATION) {
            self.long_running += std::mem::replace(&mut self.previous, self.current);
            (self.number, self.since) = (self.number.wrapping_add(1), now);
            (self.current, self.answers) = (0, 0);
        }
    }

    pub fn long_running(&self) -> u32 {
        self.long_running
    }
}
