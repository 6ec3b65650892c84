use std::cmp::Ordering;
use std::collections::BinaryHeap;

/// Items by when they are due. Those due together keep the order in which they were added.
pub struct Agenda<T> {
    entries: BinaryHeap<Entry<T>>,
    added: u64,
}

struct Entry<T> {
    rank: (u64, u64),
    item: T,
}

impl<T> Agenda<T> {
    pub fn new() -> Self {
        Self {
            entries: BinaryHeap::new(),
            added: 0,
        }
    }

    pub fn add(&mut self, at: u64, item: T) {
        self.added += 1;
        let rank = (at, self.added);
        self.entries.push(Entry { rank, item });
    }

    pub fn next_due(&self) -> Option<u64> {
        self.entries.peek().map(|entry| entry.rank.0)
    }

    pub fn take_due(&mut self, by: u64) -> Option<T> {
        self.next_due().filter(|&at| at <= by)?;
        self.entries.pop().map(|entry| entry.item)
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }
}

impl<T> Ord for Entry<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        other.rank.cmp(&self.rank)
    }
}

impl<T> PartialOrd for Entry<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> PartialEq for Entry<T> {
    fn eq(&self, other: &Self) -> bool {
        self.rank == other.rank
    }
}

impl<T> Eq for Entry<T> {}
