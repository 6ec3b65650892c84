//! What `/status` counts: each pool's outcomes, and the most throttled callers.
//!
//! Envoy's stats cannot be read back for a whole proxy, and must not hold callers, so workers add
//! up their counts here.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use crate::Context;
use crate::request::Caller;
use crate::store::{self, Namespace, Secret, Store};
use crate::time::{MILLISECOND, MINUTE, Micros};

const SHARE_INTERVAL: Micros = 75 * MILLISECOND;
/// The callers that a worker notes between two shares. A heavy one is sure to be among the first.
const NOTED_CALLERS: usize = 256;
const KEPT_CALLERS: usize = 64;

const OUTCOMES: [&str; 11] = [
    "served",
    "browned_out",
    "killed",
    "throttled",
    "shed",
    "abandoned",
    "would_brown_out",
    "would_kill",
    "would_throttle",
    "would_queue",
    "would_shed",
];

type Counts = [u64; OUTCOMES.len()];

/// The whole proxy's most throttled callers.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Ranking {
    /// When the proxy began to count, on the wall clock.
    pub since: Option<Micros>,
    pub callers: Vec<Throttled>,
    minute: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Throttled {
    pub caller: String,
    pub rule: String,
    this_minute: u64,
    last_minute: u64,
}

impl Throttled {
    pub fn count(&self) -> u64 {
        self.this_minute.saturating_add(self.last_minute)
    }
}

impl Ranking {
    fn decode(bytes: &[u8], now: Micros) -> Self {
        let mut ranking: Self = serde_json::from_slice(bytes).unwrap_or_default();
        let passed = (now / MINUTE).saturating_sub(ranking.minute);
        ranking.minute += passed;
        for _ in 0..passed.min(2) {
            for it in &mut ranking.callers {
                it.last_minute = std::mem::take(&mut it.this_minute);
            }
        }
        ranking.trim();
        ranking
    }

    fn add(&mut self, new: &Throttled) {
        let mut known = self.callers.iter_mut();
        match known.find(|known| known.caller == new.caller && known.rule == new.rule) {
            Some(known) => known.this_minute = known.this_minute.saturating_add(new.this_minute),
            None => self.callers.push(new.clone()),
        }
    }

    fn trim(&mut self) {
        self.callers.retain(|it| it.count() > 0);
        self.callers.sort_unstable_by_key(|it| Reverse(it.count()));
        self.callers.truncate(KEPT_CALLERS);
    }
}

/// One worker's counts that it has not shared yet.
pub struct Counters {
    namespace: Namespace,
    secret: Secret,
    /// By the pool's index, which is the same in every worker.
    outcomes: RefCell<HashMap<u32, Counts>>,
    /// By the caller's id and the rule's index.
    throttled: HashMap<(u64, usize), Throttled>,
    shared_at: Option<Micros>,
}

impl Counters {
    pub fn new(namespace: &Namespace, secret: Secret) -> Self {
        Self {
            namespace: namespace.clone(),
            secret,
            outcomes: RefCell::default(),
            throttled: HashMap::new(),
            shared_at: None,
        }
    }

    pub fn count(&self, pool: u32, outcome: &str) {
        if let Ok(mut pools) = self.outcomes.try_borrow_mut() {
            let mut counts = OUTCOMES.iter().zip(pools.entry(pool).or_default());
            if let Some((_, count)) = counts.find(|(name, _)| **name == outcome) {
                *count += 1;
            }
        }
    }

    pub fn count_throttled(&mut self, caller: &Caller, rule_index: usize, rule: &str) {
        let key = (caller.id(self.secret), rule_index);
        if let Some(known) = self.throttled.get_mut(&key) {
            known.this_minute += 1;
        } else if self.throttled.len() < NOTED_CALLERS {
            let first = Throttled {
                caller: caller.label(),
                rule: rule.to_owned(),
                this_minute: 1,
                last_minute: 0,
            };
            self.throttled.insert(key, first);
        }
    }

    /// Call on every tick. What loses every race is kept for the next one.
    pub fn share(&mut self, cx: &Context) {
        if (self.shared_at).is_some_and(|at| cx.now.saturating_sub(at) < SHARE_INTERVAL) {
            return;
        }
        let is_first = self.shared_at.replace(cx.now).is_none();
        if is_first || !self.throttled.is_empty() {
            self.share_callers(cx);
        }
        self.outcomes.get_mut().retain(|pool, new| {
            let key = outcomes_key(&self.namespace, *pool);
            let shared = store::update(cx.store, &key, |bytes| {
                let mut sums = decode_counts(bytes);
                for (sum, count) in sums.iter_mut().zip(*new) {
                    *sum = sum.saturating_add(count);
                }
                (Some(bytemuck::bytes_of(&sums).to_vec()), ())
            });
            shared.is_err()
        });
    }

    fn share_callers(&mut self, cx: &Context) {
        let shared = store::update(cx.store, &self.ranking_key(), |bytes| {
            let mut ranking = Ranking::decode(bytes, cx.now);
            ranking.since.get_or_insert(cx.wall);
            self.throttled.values().for_each(|new| ranking.add(new));
            ranking.trim();
            (serde_json::to_vec(&ranking).ok(), ())
        });
        if shared.is_ok() {
            self.throttled.clear();
        }
    }

    pub(super) fn ranking(&self, store: &dyn Store, now: Micros) -> Ranking {
        let (bytes, _) = store.read(&self.ranking_key()).unwrap_or_default();
        Ranking::decode(&bytes, now)
    }

    /// Each outcome that the pool has had, with its count.
    pub(super) fn outcomes(&self, store: &dyn Store, pool: u32) -> BTreeMap<String, u64> {
        let record = store.read(&outcomes_key(&self.namespace, pool));
        let counts = decode_counts(&record.unwrap_or_default().0);
        let named = OUTCOMES.into_iter().zip(counts);
        let seen = named.filter(|(_, count)| *count > 0);
        seen.map(|(name, count)| (name.to_owned(), count)).collect()
    }

    fn ranking_key(&self) -> String {
        self.namespace.key("throttled.1", "")
    }
}

fn outcomes_key(namespace: &Namespace, pool: u32) -> String {
    namespace.key("outcomes.1", pool)
}

fn decode_counts(bytes: &[u8]) -> Counts {
    bytemuck::try_pod_read_unaligned(bytes).unwrap_or_default()
}
