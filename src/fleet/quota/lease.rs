//! What one proxy holds and knows of one key's fleet quota, and how much it asks for next.

use bytemuck::{Pod, Zeroable};

use super::over_limit::OverLimit;
use super::reply::{FleetWindow, QuotaReply};
use crate::time::{MILLISECOND, Micros, SECOND};

/// A batch covers at most this much of the key's demand.
const HORIZON: Micros = 500 * MILLISECOND;
/// A batch is at most what the proxy has used, divided by this. That bounds what is stranded when
/// the key goes quiet or moves to another proxy.
const USED_DIVISOR: u32 = 8;
/// Likewise for the limit and for what remains of it. envoyproxy/ratelimit burns what was left
/// when it refuses a batch, and Limitador grants simultaneous batches past its limit.
const LIMIT_DIVISOR: u32 = 16;
const REMAINING_DIVISOR: u32 = 6;
/// In requests.
const MAX_BATCH: u32 = 256;
/// How long hits are kept when the service does not tell its period.
const DEFAULT_LIFE: Micros = 10 * SECOND;

/// Amounts are hits, of which a request takes its cost. All zeroes is a key never seen.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Lease {
    /// Spent and not yet granted, because requests cost more than their estimates. Grants repay it
    /// first, and nothing is held meanwhile.
    debt: u64,
    /// Granted and not yet spent.
    held: u32,
    /// Granted lately.
    used: u32,
    /// Spent in about the last `HORIZON`.
    demand: f32,
    /// In calls that are under way, from any worker.
    asking: u32,
    /// When those calls have timed out, even if their worker is gone.
    asking_until: Micros,
    spent_at: Micros,
    /// When `held` is too old to spend.
    expires_at: Micros,
    limit: u32,
    remaining: u32,
    /// 0 until the service has told it. Until then `limit`, `remaining` and `resets_by` mean nothing.
    period: Micros,
    resets_by: Micros,
    over_limit: OverLimit,
}

/// A call for hits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Batch {
    pub hits: u32,
    /// Of the request that it was made for.
    pub cost: u32,
    pub sent_at: Micros,
}

impl Lease {
    /// When there is nothing left to remember.
    pub fn idle_at(&self) -> Micros {
        let last_news = self.asking_until.max(self.over_limit.until());
        // A debt that one window cannot take is repaid in the next.
        let debt_life = if self.has_debt() {
            self.period.saturating_mul(2)
        } else {
            0
        };
        let life = debt_life.max(DEFAULT_LIFE);
        self.expires_at.max(last_news.saturating_add(life))
    }

    pub fn has_debt(&self) -> bool {
        self.debt > 0
    }

    pub fn demand(&self) -> u32 {
        self.demand as u32
    }

    pub fn window(&self, now: Micros) -> Option<FleetWindow> {
        (self.period > 0 && now < self.resets_by).then(|| FleetWindow {
            limit: self.limit,
            period: self.period,
            remaining: (self.remaining.saturating_add(self.held)).saturating_sub(self.debt()),
            resets_within: self.resets_by - now,
        })
    }

    pub fn spend(&mut self, cost: u32, now: Micros) -> bool {
        if self.held < cost || now >= self.expires_at {
            return false;
        }
        self.held -= cost;
        let faded = now.saturating_sub(self.spent_at) as f32 / HORIZON as f32;
        self.demand = self.demand * (1.0 - faded).max(0.0) + cost as f32;
        self.spent_at = now;
        true
    }

    /// The service cannot take hits back, so the next request gets them.
    pub fn give_back(&mut self, hits: u32) {
        let repaid = hits.min(self.debt());
        self.debt -= u64::from(repaid);
        self.held = self.held.saturating_add(hits - repaid);
    }

    /// Spends hits for a request that has already passed, going into debt for what is not held.
    pub fn overdraw(&mut self, hits: u32, now: Micros) {
        self.drop_expired(now);
        let from_held = hits.min(self.held);
        self.held -= from_held;
        self.debt = self.debt.saturating_add((hits - from_held).into());
        // Keeps the lease from looking idle, even if no call can be made now.
        self.asking_until = self.asking_until.max(now);
    }

    /// Whether the service need not be asked for `cost`, because it has just refused as much.
    pub fn is_refused(&self, cost: u32, now: Micros) -> bool {
        self.over_limit.covers(cost) && now < self.over_limit.until()
    }

    /// How long `cost` will probably go on being refused, if the last answer was a refusal.
    pub fn expected_wait(&self, cost: u32, now: Micros) -> Option<Micros> {
        let end = match self.period {
            0 => self.over_limit.expected_end(),
            _ => self.resets_by.max(self.over_limit.until()),
        };
        (self.over_limit.covers(cost) && now < end).then(|| end - now)
    }

    /// Plans a call for requests that wait, which need `needed` hits in all.
    pub fn ask(&mut self, cost: u32, needed: u32, now: Micros, timeout: Micros) -> Batch {
        let wanted = needed
            .saturating_add(self.debt())
            .max(self.batch_size(cost));
        self.begin(wanted.min(self.room(cost, now)), cost, now, timeout)
    }

    /// Plans a call for the debt, or for as much of it as one batch may be.
    ///
    /// One call for all would not do: Limitador counts nothing of a batch that it refuses, so other
    /// proxies could go on spending what was left.
    pub fn ask_for_debt(&mut self, cost: u32, now: Micros, timeout: Micros) -> Option<Batch> {
        let unasked = self.debt().saturating_sub(self.asking(now));
        let least = cost.min(unasked);
        if least == 0 || self.is_refused(least, now) {
            return None;
        }
        let hits = self.room(least, now).clamp(least, unasked);
        Some(self.begin_exactly(hits, least, now, timeout))
    }

    /// Plans a call that nobody waits for, if the key is busy and running low.
    pub fn ask_ahead(&mut self, cost: u32, now: Micros, timeout: Micros) -> Option<Batch> {
        let hits = self.batch_size(cost).min(self.ceiling(cost, now));
        let is_due = hits / 2 >= cost && self.held <= hits / 3 && self.asking(now) == 0;
        is_due.then(|| self.begin(hits, cost, now, timeout))
    }

    /// `answer` is `None` if the call failed.
    pub fn on_reply(&mut self, batch: Batch, answer: Option<QuotaReply>, now: Micros) {
        self.asking = self.asking.saturating_sub(batch.hits);
        let Some(answer) = answer else { return };
        self.learn(answer.window, now);
        if answer.granted {
            self.receive(batch, now);
            return;
        }
        if !self.over_limit.covers(batch.cost) && batch.hits == batch.cost {
            self.used = self.used.min(self.demand().saturating_mul(USED_DIVISOR)) / 2;
        }
        self.over_limit.note(batch, answer.window, now);
    }

    fn receive(&mut self, batch: Batch, now: Micros) {
        self.drop_expired(now);
        self.give_back(batch.hits);
        self.used = self.used.saturating_add(batch.hits);
        self.expires_at = now.saturating_add(match self.period {
            0 => DEFAULT_LIFE,
            period => period,
        });
        // Refused requests write nothing, so their time says nothing about demand.
        if self.over_limit.end(batch) {
            self.spent_at = now;
        }
    }

    fn drop_expired(&mut self, now: Micros) {
        if now >= self.expires_at {
            self.held = 0;
        }
    }

    fn debt(&self) -> u32 {
        u32::try_from(self.debt).unwrap_or(u32::MAX)
    }

    fn learn(&mut self, window: Option<FleetWindow>, now: Micros) {
        let Some(window) = window else {
            self.period = 0;
            return;
        };
        let resets_by = now.saturating_add(window.resets_within);
        // Within one window each answer bounds the reset from above, so the least is the best.
        let is_same_window = window.remaining <= self.remaining
            && now < self.resets_by
            && resets_by.saturating_sub(self.resets_by) < SECOND;
        if !is_same_window || resets_by < self.resets_by {
            self.resets_by = resets_by;
        }
        (self.limit, self.remaining, self.period) = (window.limit, window.remaining, window.period);
    }

    /// How many hits are worth holding.
    fn batch_size(&self, cost: u32) -> u32 {
        let earned = self.used.div_ceil(USED_DIVISOR);
        (self.demand().min(earned)).min(MAX_BATCH.saturating_mul(cost))
    }

    /// The most that all calls under way may ask for together.
    fn ceiling(&self, cost: u32, now: Micros) -> u32 {
        let of_limit = self.limit.div_ceil(LIMIT_DIVISOR);
        let by_quota = match self.period {
            0 => self.used.saturating_add(self.debt()).div_ceil(USED_DIVISOR),
            _ if now >= self.resets_by => of_limit,
            _ => of_limit.min(self.remaining.div_ceil(REMAINING_DIVISOR)),
        };
        by_quota.min(self.over_limit.ceiling(cost, now))
    }

    /// The most that one more call may ask for.
    fn room(&self, cost: u32, now: Micros) -> u32 {
        self.ceiling(cost, now).saturating_sub(self.asking(now))
    }

    fn asking(&self, now: Micros) -> u32 {
        if now < self.asking_until {
            self.asking
        } else {
            0
        }
    }

    /// Asks for whole requests' worth, and for at least one.
    fn begin(&mut self, hits: u32, cost: u32, now: Micros, timeout: Micros) -> Batch {
        self.begin_exactly((hits / cost.max(1)).max(1) * cost, cost, now, timeout)
    }

    fn begin_exactly(&mut self, hits: u32, cost: u32, now: Micros, timeout: Micros) -> Batch {
        self.asking = self.asking(now).saturating_add(hits);
        self.asking_until = now.saturating_add(timeout);
        Batch {
            hits,
            cost,
            sent_at: now,
        }
    }
}
