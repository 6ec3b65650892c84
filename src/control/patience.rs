//! How long a pool's clients wait before they give up.
//!
//! Only the longest waiters tell. If those who leave are younger than others who stay, it is one
//! impatient client or a client that was stopped, and the rest must not be refused for it.

use bytemuck::{Pod, Zeroable};

use super::Tick;
use crate::time::{MILLISECOND, Micros, SECOND};

/// So many of the longest waiters must have left before their patience counts.
const ABANDONED: u64 = 8;
/// Once this many have left, the oldest of the rest may be about to, and would only waste a slot.
const FIRST_ABANDONED: u64 = 2;
/// One that left sooner may have changed its mind, so no timeout is set by it.
const LEAST_PATIENCE: Micros = 400 * MILLISECOND;
/// It is kept through a break this long, since the refused come back as a new queue.
const MEMORY: Micros = 5 * SECOND;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Patience {
    /// The longest waiters that have left, less the others that have.
    abandoned: u64,
    /// The mean wait of the last few of the former.
    waited: Micros,
    /// The longest wait in the queue, which fades as time passes.
    longest_wait: Micros,
    /// When the limit was last binding.
    bound_at: Micros,
    /// For how long some of the longest waiters have been leaving.
    leaving_for: Micros,
}

impl Patience {
    pub fn note_abandoned(&mut self, waited: Micros) {
        if waited >= self.longest_wait / 5 * 4 {
            self.abandoned = self.abandoned.saturating_add(1).min(2 * ABANDONED);
            self.waited = self.waited - self.waited / self.abandoned + waited / self.abandoned;
        } else {
            self.abandoned = self.abandoned.saturating_sub(1);
        }
    }

    pub fn step(&mut self, tick: &Tick) {
        if tick.now.saturating_sub(self.bound_at) > MEMORY {
            self.abandoned = 0;
        }
        self.leaving_for =
            u64::from(self.abandoned > 0) * self.leaving_for.saturating_add(tick.elapsed);
        if tick.is_binding {
            self.bound_at = tick.now;
        }
        self.longest_wait = self
            .longest_wait
            .saturating_sub(tick.elapsed)
            .max(tick.longest_wait);
    }

    /// Whether clients have begun to leave.
    pub fn is_wearing(&self) -> bool {
        self.abandoned >= FIRST_ABANDONED
    }

    pub fn is_exhausted(&self) -> bool {
        self.abandoned >= ABANDONED
    }

    /// The same as [`Self::timeout`], once any more patient clients have had time to outwait those.
    pub fn confirmed_timeout(&self) -> Micros {
        match self.leaving_for / 3 >= self.waited / 2 {
            true => self.timeout(),
            false => Micros::MAX,
        }
    }

    /// Three quarters of the wait after which clients leave, so that a refusal still reaches them.
    pub fn timeout(&self) -> Micros {
        match self.is_exhausted() && self.waited >= LEAST_PATIENCE {
            true => self.waited / 4 * 3,
            false => Micros::MAX,
        }
    }
}
