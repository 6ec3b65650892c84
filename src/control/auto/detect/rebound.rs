//! Do the refused come straight back?
//!
//! Closed-loop clients do, so their refusals keep a queue standing that would not grow without them.
//! There are only so many of them, and they are better off waiting.

use bytemuck::{Pod, Zeroable};

use crate::control::Tick;
use crate::time::{Micros, SECOND, as_seconds};

/// Seconds that the rate of arrivals is a mean over. No proof comes sooner after an overload begins.
const RATE_SECONDS: f64 = 0.2;
/// After so long with no refusal, arrivals are the clients' own again.
const QUIET: Micros = SECOND;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Rebound {
    /// Arrivals a second: of late, and before the refusals began.
    rate: f64,
    unrefused: f64,
    refused_at: Micros,
    /// The slots that such clients were last found to need, and until when that holds. No other rebound
    /// counts meanwhile, since clients that do run out of patience need their refusals.
    slots: f64,
    holds_until: Micros,
}

impl Rebound {
    /// Says whether arrivals have leapt with the refusals of a pool that `is_proven` full.
    pub fn step(&mut self, tick: &Tick, is_proven: bool) -> bool {
        let (p, kept) = (
            tick.parameters,
            (-as_seconds(tick.elapsed) / RATE_SECONDS).exp(),
        );
        if tick.now.saturating_sub(self.refused_at) > QUIET || !is_proven {
            self.unrefused = self.rate.max(1.0 / RATE_SECONDS);
        }
        self.rate = kept * self.rate + f64::from(tick.arrived) / RATE_SECONDS;
        if tick.has_lost {
            self.refused_at = tick.now;
        }
        let has_leapt = is_proven
            && self.rate > p.rebound_factor * self.unrefused
            && tick.now.saturating_sub(self.refused_at) <= QUIET
            && tick.now >= self.holds_until;
        if has_leapt {
            let span = (p.rebound_seconds * SECOND as f64) as Micros;
            self.holds_until = tick.now.saturating_add(span);
        }
        // The refused are on their way back, so the demand shows only a little later.
        self.slots = match tick.now < self.holds_until {
            true if tick.now.saturating_sub(self.refused_at) <= QUIET && !is_proven => {
                self.slots.max(p.test_rise * f64::from(tick.demand()))
            }
            true => self.slots,
            false => 0.0,
        };
        has_leapt
    }

    /// The least limit of an open pool.
    pub fn slots(&self) -> f64 {
        self.slots
    }
}
