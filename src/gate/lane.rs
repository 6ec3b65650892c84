//! One worker's waiters of one class: who goes next, and who is dropped first.

use std::collections::{BTreeMap, BTreeSet};

use bytemuck::Zeroable;
use hashbrown::HashMap;

use super::Waiter;
use super::rank::{Candidate, Discipline, Rank};
use super::usage::Usage;
use crate::time::{MILLISECOND, Micros};

/// Usage changes all the time, and ranking costs about a microsecond a waiter. So a lane is ranked
/// afresh after this long, and after this much longer for each waiter.
const RANKS_LAST: (Micros, Micros) = (10 * MILLISECOND, 20);

struct Entry {
    waiter: Waiter,
    projected: f32,
    rank: Rank,
}

/// Waiters are known by a number, which is higher for later arrivals.
#[derive(Default)]
pub struct Lane {
    entries: BTreeMap<u64, Entry>,
    by_rank: BTreeSet<(Rank, u64)>,
    by_size: BTreeSet<(u32, u64)>,
    ranker: Ranker,
    pub bytes: u64,
}

/// The shared state as of when the lane was last ranked. All of its waiters are ranked by the same.
struct Ranker {
    at: Micros,
    usage: Box<Usage>,
    discipline: Discipline,
    limit: u32,
    /// The waiters ranked since, by caller and by their endpoint's place.
    ahead: HashMap<(u32, usize), u32>,
}

impl Default for Ranker {
    fn default() -> Self {
        Self {
            at: 0,
            usage: Box::new(Usage::zeroed()),
            discipline: Discipline::default(),
            limit: 1,
            ahead: HashMap::new(),
        }
    }
}

impl Ranker {
    /// Call in order of arrival.
    fn rank(&mut self, waiter: Waiter) -> Entry {
        let mut candidate = Candidate::of(&waiter);
        if self.discipline == Discipline::Burst {
            let flow = waiter.flow;
            let key = (flow.caller, self.usage.endpoint_place(flow.endpoint));
            let ahead = self.ahead.entry(key).or_default();
            let price = self.usage.relative_price(flow);
            candidate.projected = *ahead as f32 * price / self.limit.max(1) as f32;
            *ahead += u32::from(!waiter.is_retry);
        }
        Entry {
            waiter,
            projected: candidate.projected,
            rank: candidate.rank(&self.usage, self.discipline),
        }
    }
}

impl Lane {
    pub fn waiting(&self) -> u32 {
        self.entries.len() as u32
    }

    pub fn push(&mut self, number: u64, waiter: Waiter) {
        let entry = self.ranker.rank(waiter);
        self.by_rank.insert((entry.rank, number));
        self.by_size.insert((waiter.bytes, number));
        self.bytes += u64::from(waiter.bytes);
        self.entries.insert(number, entry);
    }

    pub fn remove(&mut self, number: u64) -> Option<Waiter> {
        let Entry { waiter, rank, .. } = self.entries.remove(&number)?;
        self.by_rank.remove(&(rank, number));
        self.by_size.remove(&(waiter.bytes, number));
        self.bytes -= u64::from(waiter.bytes);
        if self.entries.is_empty() {
            self.ranker.ahead.clear();
        }
        Some(waiter)
    }

    /// Catches up with the shared state, if it is time to.
    pub fn follow(&mut self, usage: &Usage, discipline: Discipline, limit: u32, now: Micros) {
        let (ranker, lasts) = (&mut self.ranker, RANKS_LAST.1 * self.entries.len() as u64);
        let is_fresh = now.saturating_sub(ranker.at) < RANKS_LAST.0 + lasts;
        if self.entries.is_empty() || (is_fresh && discipline == ranker.discipline) {
            return;
        }
        (ranker.at, ranker.discipline, ranker.limit) = (now, discipline, limit);
        *ranker.usage = *usage;
        ranker.ahead.clear();
        let rank = |(&number, entry): (&u64, &mut Entry)| {
            *entry = ranker.rank(entry.waiter);
            (entry.rank, number)
        };
        self.by_rank = self.entries.iter_mut().map(rank).collect();
    }

    /// Oldest first.
    pub fn iter(&self) -> impl Iterator<Item = (u64, &Waiter)> {
        (self.entries.iter()).map(|(&number, entry)| (number, &entry.waiter))
    }

    /// The next to be served. Nothing of its flow is ahead of it.
    pub fn first(&self) -> Option<(u64, Candidate)> {
        let &(_, number) = self.by_rank.first()?;
        Some((number, Candidate::of(&self.entries.get(&number)?.waiter)))
    }

    /// The next to be dropped.
    pub fn last(&self) -> Option<(u64, Candidate)> {
        let &(_, number) = self.by_rank.last()?;
        let entry = self.entries.get(&number)?;
        let mut candidate = Candidate::of(&entry.waiter);
        candidate.projected = entry.projected;
        Some((number, candidate))
    }

    /// The newest of those with the most bytes, and its bytes.
    pub fn largest(&self) -> Option<(u64, u32)> {
        self.by_size.last().map(|&(bytes, number)| (number, bytes))
    }
}
