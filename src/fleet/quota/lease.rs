//! What one proxy holds and knows of one key's fleet quota, and how much it asks for next.

use bytemuck::{Pod, Zeroable};

use super::answer::{Answer, Window};
use super::refusal::Refusal;
use crate::time::{MILLISECOND, Micros, SECOND};

/// A batch covers at most this much of the key's demand.
const HORIZON: Micros = 500 * MILLISECOND;
/// A batch is at most one part in so many of what the proxy has used, which bounds what is
/// stranded when the key goes quiet or moves to another proxy.
const PARTS_OF_USED: u32 = 8;
/// The same for the limit and for what remains of it. envoyproxy/ratelimit burns what was left
/// when it refuses a batch, and Limitador grants simultaneous batches past its limit.
const PARTS_OF_LIMIT: u32 = 16;
const PARTS_OF_REMAINING: u32 = 6;
/// In requests.
const MAX_BATCH: u32 = 256;
/// How long hits are kept when the service does not tell its period.
const DEFAULT_LIFE: Micros = 10 * SECOND;

/// Amounts are hits, of which a request takes its cost. All zeroes is a key never seen.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Lease {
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
    /// 0 until the service has told it, and then the other three mean nothing.
    period: Micros,
    resets_by: Micros,
    refusal: Refusal,
}

/// A call for hits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ask {
    pub hits: u32,
    /// Of the request that it was made for.
    pub cost: u32,
    pub sent_at: Micros,
}

impl Lease {
    /// When there is nothing left to remember.
    pub fn idle_at(&self) -> Micros {
        let last_news = self.asking_until.max(self.refusal.until());
        self.expires_at.max(last_news.saturating_add(DEFAULT_LIFE))
    }

    pub fn demand(&self) -> u32 {
        self.demand as u32
    }

    pub fn window(&self, now: Micros) -> Option<Window> {
        (self.period > 0 && now < self.resets_by).then(|| Window {
            limit: self.limit,
            period: self.period,
            remaining: self.remaining.saturating_add(self.held),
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
    pub fn give_back(&mut self, cost: u32) {
        self.held = self.held.saturating_add(cost);
    }

    /// Whether the service need not be asked for `cost`, because it has just refused as much.
    pub fn is_refused(&self, cost: u32, now: Micros) -> bool {
        self.refusal.covers(cost) && now < self.refusal.until()
    }

    /// How long `cost` will probably go on being refused, if the last answer was a refusal.
    pub fn expected_wait(&self, cost: u32, now: Micros) -> Option<Micros> {
        let end = match self.period {
            0 => self.refusal.expected_end(),
            _ => self.resets_by.max(self.refusal.until()),
        };
        (self.refusal.covers(cost) && now < end).then(|| end - now)
    }

    /// Plans a call for requests that wait, which need `needed` hits in all.
    pub fn ask(&mut self, cost: u32, needed: u32, now: Micros, timeout: Micros) -> Ask {
        let wanted = needed.max(self.batch(cost));
        let room = self.ceiling(cost, now).saturating_sub(self.asking(now));
        self.begin(wanted.min(room), cost, now, timeout)
    }

    /// Plans a call that nobody waits for, if the key is busy and running low.
    pub fn ask_ahead(&mut self, cost: u32, now: Micros, timeout: Micros) -> Option<Ask> {
        let hits = self.batch(cost).min(self.ceiling(cost, now));
        let is_due = hits / 2 >= cost && self.held <= hits / 3 && self.asking(now) == 0;
        is_due.then(|| self.begin(hits, cost, now, timeout))
    }

    /// `answer` is `None` if the call failed.
    pub fn settle(&mut self, ask: Ask, answer: Option<Answer>, now: Micros) {
        self.asking = self.asking.saturating_sub(ask.hits);
        let Some(answer) = answer else { return };
        self.learn(answer.window, now);
        if answer.granted {
            self.receive(ask, now);
            return;
        }
        if !self.refusal.covers(ask.cost) && ask.hits == ask.cost {
            self.used = self.used.min(self.demand().saturating_mul(PARTS_OF_USED)) / 2;
        }
        self.refusal.note(ask, answer.window, now);
    }

    fn receive(&mut self, ask: Ask, now: Micros) {
        let kept = if now < self.expires_at { self.held } else { 0 };
        self.held = kept.saturating_add(ask.hits);
        self.used = self.used.saturating_add(ask.hits);
        self.expires_at = now.saturating_add(match self.period {
            0 => DEFAULT_LIFE,
            period => period,
        });
        // Refused requests write nothing, so their time says nothing about demand.
        if self.refusal.end(ask) {
            self.spent_at = now;
        }
    }

    fn learn(&mut self, window: Option<Window>, now: Micros) {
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

    /// What is worth having in hand.
    fn batch(&self, cost: u32) -> u32 {
        let earned = self.used.div_ceil(PARTS_OF_USED);
        (self.demand().min(earned)).min(MAX_BATCH.saturating_mul(cost))
    }

    /// The most that all calls under way may ask for together.
    fn ceiling(&self, cost: u32, now: Micros) -> u32 {
        let of_limit = self.limit.div_ceil(PARTS_OF_LIMIT);
        let by_quota = match self.period {
            0 => self.used.div_ceil(PARTS_OF_USED),
            _ if now >= self.resets_by => of_limit,
            _ => of_limit.min(self.remaining.div_ceil(PARTS_OF_REMAINING)),
        };
        by_quota.min(self.refusal.ceiling(cost, now))
    }

    fn asking(&self, now: Micros) -> u32 {
        if now < self.asking_until {
            self.asking
        } else {
            0
        }
    }

    fn begin(&mut self, hits: u32, cost: u32, now: Micros, timeout: Micros) -> Ask {
        let hits = (hits / cost.max(1)).max(1) * cost;
        self.asking = self.asking(now).saturating_add(hits);
        self.asking_until = now.saturating_add(timeout);
        Ask {
            hits,
            cost,
            sent_at: now,
        }
    }
}
