//! The host's one repeating timer.

use crate::membership::SILENCE_LIMIT;
use crate::time::{MILLISECOND, Micros, SECOND};
use crate::{Context, Effect};

/// The tick while requests come and go. It is also the precision of queue timeouts.
pub const BUSY_TICK: Micros = 20 * MILLISECOND;
/// The tick of the leader, and of a worker with requests that only stay.
pub const IDLE_TICK: Micros = 100 * MILLISECOND;
/// A worker ticks only to stay on the membership once it has had no request for this long.
pub const DOZE_AFTER: Micros = 2 * SECOND;
/// Its tick then. It can miss one before the others take it for dead.
pub const DOZING_TICK: Micros = SILENCE_LIMIT * 2 / 5;

pub struct Ticker {
    period: Micros,
    next: Micros,
    /// Of the last tick.
    pub lateness: Micros,
    pub pools: Cadence,
    pub duties: Cadence,
}

/// Keeps a job to its own pace when a leaky bucket makes ticks come faster.
pub struct Cadence {
    interval: Micros,
    last: Micros,
}

impl Cadence {
    pub fn is_due(&mut self, now: Micros) -> bool {
        // Timers may fire a little early, which must not cost a whole interval.
        let is_due = now.saturating_sub(self.last) >= self.interval * 3 / 4;
        if is_due {
            self.last = now;
        }
        is_due
    }
}

impl Ticker {
    pub fn start(cx: &mut Context) -> Self {
        let cadence = |interval| Cadence { interval, last: 0 };
        let mut ticker = Self {
            period: 0,
            next: 0,
            lateness: 0,
            pools: cadence(BUSY_TICK),
            duties: cadence(IDLE_TICK),
        };
        ticker.set(cx, IDLE_TICK);
        ticker
    }

    pub fn hurry(&mut self, cx: &mut Context) {
        self.tick_by(cx, cx.now + BUSY_TICK);
    }

    pub fn tick_by(&mut self, cx: &mut Context, at: Micros) {
        if at < self.next {
            self.set(cx, at.saturating_sub(cx.now));
        }
    }

    pub fn before_tick(&mut self, now: Micros) {
        self.lateness = now.saturating_sub(self.next);
    }

    pub fn after_tick(&mut self, cx: &mut Context, delay: Micros) {
        if delay == self.period {
            self.next = cx.now + delay;
        } else {
            self.set(cx, delay);
        }
    }

    fn set(&mut self, cx: &mut Context, delay: Micros) {
        // The host counts whole milliseconds, and takes 0 to mean never.
        self.period = delay.max(1).next_multiple_of(MILLISECOND);
        self.next = cx.now + delay;
        cx.effects.push(Effect::TickIn(self.period));
    }
}
