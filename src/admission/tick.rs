//! What no request asks for: timers, steering the pools, and recovery while the proxy is idle.

use super::Worker;
use super::pool::Pool;
use crate::store::BEAT_INTERVAL;
use crate::time::{MILLISECOND, Micros, SECOND};
use crate::{Context, Effect};

/// The tick while requests come and go. It is also the precision of queue timeouts.
const BUSY_TICK: Micros = 20 * MILLISECOND;
/// The tick of the leader, and of a worker with requests that only stay.
pub const IDLE_TICK: Micros = 100 * MILLISECOND;
/// A worker ticks only to stay on the membership once it has had no request for this long.
const DOZE_AFTER: Micros = 2 * SECOND;

/// The host's one repeating timer.
pub struct Ticker {
    period: Micros,
    next: Micros,
    /// Of the last tick.
    lateness: Micros,
    pools: Cadence,
    duties: Cadence,
}

/// Keeps a job to its own pace when a leaky bucket makes ticks come faster.
struct Cadence {
    interval: Micros,
    last: Micros,
}

impl Cadence {
    fn is_due(&mut self, now: Micros) -> bool {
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

    fn after_tick(&mut self, cx: &mut Context, delay: Micros) {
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

impl Worker {
    pub fn on_tick(&mut self, cx: &mut Context) {
        self.ticker.lateness = cx.now.saturating_sub(self.ticker.next);
        if self.membership.is_beat_due(cx.now) {
            self.catch_up(cx);
        }
        self.fire_timers(cx);
        self.signals.share(cx);
        if let Some(tally) = &mut self.tally {
            tally.share(cx);
        }
        let mut is_busy = true;
        if self.ticker.pools.is_due(cx.now) {
            is_busy = self.pools.iter_mut().any(|pool| pool.is_busy());
            self.steer_pools(cx, |pool, now| pool.is_due(now));
            self.callers.retry_writes(cx, &self.membership);
        }
        if self.membership.is_leader() && self.ticker.duties.is_due(cx.now) {
            self.lead(cx);
        }
        // The last wake may have gone to a worker that took the mailbox during a stall.
        self.is_wake_coming = false;
        self.wake_for_outbox(cx);
        let pace = if is_busy {
            BUSY_TICK
        } else {
            self.idle_pace(cx.now)
        };
        let delay = self
            .holds
            .first()
            .map_or(pace, |(until, _)| pace.min(until.saturating_sub(cx.now)));
        self.ticker.after_tick(cx, delay);
    }

    fn idle_pace(&mut self, now: Micros) -> Micros {
        let may_doze = !self.membership.is_leader()
            && self.membership.quiet_for(now) > DOZE_AFTER
            && self.pools.iter_mut().all(|pool| pool.is_asleep());
        if may_doze { BEAT_INTERVAL } else { IDLE_TICK }
    }

    /// Reads again what other workers may have changed.
    pub(super) fn catch_up(&mut self, cx: &mut Context) {
        let was_in_charge = self.membership.is_in_charge();
        self.membership.refresh(cx);
        self.board.refresh(cx, &self.policy);
        if self.membership.is_leader() {
            self.pools.refresh(cx, self.membership.me());
        }
        if self.membership.is_in_charge() && !was_in_charge {
            self.steer_pools(cx, |pool, _| !pool.is_asleep());
        }
    }

    /// Gives a pool that was asleep limits that fit this policy, before a request meets them.
    pub(super) fn wake_pool(&mut self, cx: &mut Context, index: u32) {
        if let Some(pool) = self.pools.get_mut(index).filter(|pool| pool.is_asleep()) {
            pool.steer(cx, &self.membership, self.ticker.lateness);
        }
    }

    fn fire_timers(&mut self, cx: &mut Context) {
        let now = cx.now;
        while let Some(&(_, id)) = self.holds.first().filter(|(until, _)| *until <= now) {
            self.holds.pop_first();
            self.post(cx, id);
        }
        // A little early, so that streams do not each need a tick of their own.
        while let Some((_, id)) = self.releases.pop_front_if(|(at, _)| *at <= now + IDLE_TICK) {
            self.release_early(cx, id);
        }
    }

    fn steer_pools(&mut self, cx: &mut Context, is_due: impl Fn(&Pool, Micros) -> bool) {
        for index in self.pools.indexes() {
            if let Some(pool) = self
                .pools
                .get_mut(index)
                .filter(|pool| is_due(pool, cx.now))
            {
                pool.steer(cx, &self.membership, self.ticker.lateness);
                self.collect_verdicts(cx, index);
                self.notice(cx, index, 0);
            }
        }
    }

    /// Visits a few pools in turn, which may have no worker of this policy: a dead worker leaves
    /// its gauges standing, and the waiters of an old policy must get the new one's limit.
    fn sweep(&mut self, cx: &mut Context) {
        for index in self.pools.sweep() {
            if let Some(pool) = self.pools.get_mut(index) {
                pool.look(cx);
                if pool.is_asleep() && pool.is_occupied() {
                    pool.steer(cx, &self.membership, self.ticker.lateness);
                }
                self.board
                    .set_brownout_gauge(cx, &self.policy, &pool.view());
            }
        }
    }

    /// What a proxy does once, whichever worker has the traffic.
    fn lead(&mut self, cx: &mut Context) {
        self.sweep(cx);
        self.signals.lead(cx, &self.policy);
        if let Some(etcd) = &mut self.etcd {
            etcd.lead(cx);
        }
        let names = self.board.watched_pools(&self.policy);
        if names.iter().any(|name| self.pools.index_of(name).is_none()) {
            self.pools.refresh(cx, self.membership.me());
        }
        let watched: Vec<_> = names
            .iter()
            .filter_map(|name| self.pools.index_of(name))
            .collect();
        for &index in &watched {
            if let Some(pool) = self.pools.get_mut(index) {
                pool.look(cx);
            }
        }
        let views: Vec<_> = watched
            .iter()
            .filter_map(|&index| self.pools.get(index))
            .map(Pool::view)
            .collect();
        if self.board.step(cx, &self.policy, &views) {
            self.membership.wake_others(cx);
        }
    }
}
