//! One shared record: a clock, then the buckets whose ids hash to it.
//!
//! Each entry carries its own expiry and eviction rank, so a set needs no policy to clean itself,
//! and buckets of any rule can share it.

use bytemuck::{Pod, Zeroable};

use super::bucket::Saved;
use crate::time::{MINUTE, Micros};

const CLOCK_BYTES: usize = size_of::<Micros>();

/// No worker stalls this long inside one callback, so a record whose clock is further ahead is damaged.
const MAX_CLOCK_LEAD: Micros = 60 * MINUTE;

/// How much a set may hold.
#[derive(Clone, Copy, Debug)]
pub struct SetCapacity {
    pub bytes: usize,
    /// What an entry counts for at least, which caps their number.
    pub min_entry_bytes: usize,
}

impl SetCapacity {
    /// A quarter stays evictable, so that a new caller always gets a bucket.
    fn for_throttled(self) -> usize {
        self.bytes / 4 * 3
    }

    fn taken_by(self, header: &EntryHeader) -> usize {
        header.entry_bytes().max(self.min_entry_bytes)
    }
}

/// How much evicting a bucket would forgive. The lowest goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(transparent)]
pub struct EvictionRank(u16);

impl EvictionRank {
    /// Never evicted.
    pub const THROTTLED: Self = Self(u16::MAX);
    const ALL_SPENT: Self = Self(u16::MAX - 1);

    pub fn by_share_spent(remaining: u32, capacity: u32) -> Self {
        let spent = u64::from(capacity.saturating_sub(remaining));
        Self((spent * u64::from(Self::ALL_SPENT.0) / u64::from(capacity.max(1))) as u16)
    }
}

/// What a full set had to give up for one entry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Overflow {
    /// Buckets forgotten before they had refilled.
    pub evicted: u64,
    /// The bucket is throttled, yet may be evicted.
    pub unprotected: bool,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct EntryHeader {
    id: u64,
    idle_at: Micros,
    rank: EvictionRank,
    state_bytes: u16,
}

impl EntryHeader {
    fn entry_bytes(&self) -> usize {
        size_of::<Self>() + usize::from(self.state_bytes)
    }

    fn is_protected(&self) -> bool {
        EvictionRank::THROTTLED == { self.rank }
    }
}

pub struct BucketSet {
    bytes: Vec<u8>,
    now: Micros,
    is_changed: bool,
}

impl BucketSet {
    pub fn open(mut bytes: Vec<u8>, now: Micros) -> Self {
        let clock = bytes.first_chunk().copied().map(Micros::from_le_bytes);
        let clock = clock.filter(|clock| clock.saturating_sub(now) <= MAX_CLOCK_LEAD);
        if clock.is_none() {
            bytes = vec![0; CLOCK_BYTES];
        }
        let now = now.max(clock.unwrap_or_default());
        Self {
            bytes,
            now,
            is_changed: false,
        }
    }

    /// Never earlier than the last write, though this worker may have read its clock before it.
    pub fn now(&self) -> Micros {
        self.now
    }

    /// `None` if there is nothing to write.
    pub fn into_changed_bytes(mut self) -> Option<Vec<u8>> {
        if let Some(clock) = self.bytes.first_chunk_mut() {
            *clock = self.now.to_le_bytes();
        }
        self.is_changed.then_some(self.bytes)
    }

    pub fn get(&self, id: u64) -> Option<Saved<&[u8]>> {
        let (header, state) = self.entries().find(|(header, _)| header.id == id)?;
        let idle_at = header.idle_at;
        Some(Saved { idle_at, state })
    }

    pub fn put(
        &mut self,
        id: u64,
        saved: Saved<&[u8]>,
        rank: EvictionRank,
        capacity: SetCapacity,
    ) -> Overflow {
        let now = self.now;
        self.is_changed = true;
        self.retain(|header| header.id != id && header.idle_at > now);
        let Ok(state_bytes) = u16::try_from(saved.state.len()) else {
            return Overflow::default();
        };
        let mut header = EntryHeader {
            id,
            idle_at: saved.idle_at,
            rank,
            state_bytes,
        };
        let needed = capacity.taken_by(&header);
        let unprotected = header.is_protected()
            && self.taken(capacity, EntryHeader::is_protected) + needed > capacity.for_throttled();
        if unprotected {
            header.rank = EvictionRank::ALL_SPENT;
        }
        let evicted = self.make_room(needed, capacity);
        self.bytes.extend_from_slice(bytemuck::bytes_of(&header));
        self.bytes.extend_from_slice(saved.state);
        Overflow {
            evicted,
            unprotected,
        }
    }

    /// Evicts the least spent, and of those the least recently charged, as they come first.
    fn make_room(&mut self, needed: usize, capacity: SetCapacity) -> u64 {
        let mut evicted = 0;
        while self.taken(capacity, |_| true) + needed > capacity.bytes {
            let candidates = self.headers().filter(|header| !header.is_protected());
            let Some(victim) = candidates.min_by_key(|header| header.rank) else {
                break;
            };
            self.retain(|header| header.id != victim.id);
            evicted += 1;
        }
        evicted
    }

    fn taken(&self, capacity: SetCapacity, counts: impl Fn(&EntryHeader) -> bool) -> usize {
        let counted = self.headers().filter(counts);
        counted.map(|header| capacity.taken_by(&header)).sum()
    }

    /// Also drops a tail that is not a whole entry.
    fn retain(&mut self, keep: impl Fn(&EntryHeader) -> bool) {
        let (mut from, mut to) = (CLOCK_BYTES, CLOCK_BYTES);
        while let Some((header, _)) = self.entry_at(from) {
            let end = from + header.entry_bytes();
            if keep(&header) {
                self.bytes.copy_within(from..end, to);
                to += header.entry_bytes();
            }
            from = end;
        }
        self.bytes.truncate(to);
    }

    fn headers(&self) -> impl Iterator<Item = EntryHeader> {
        self.entries().map(|(header, _)| header)
    }

    fn entries(&self) -> impl Iterator<Item = (EntryHeader, &[u8])> {
        let mut offset = CLOCK_BYTES;
        std::iter::from_fn(move || {
            let (header, state) = self.entry_at(offset)?;
            offset += header.entry_bytes();
            Some((header, state))
        })
    }

    fn entry_at(&self, offset: usize) -> Option<(EntryHeader, &[u8])> {
        let entry = self.bytes.get(offset..)?;
        let (header, rest) = entry.split_at_checked(size_of::<EntryHeader>())?;
        let header: EntryHeader = bytemuck::try_pod_read_unaligned(header).ok()?;
        Some((header, rest.get(..header.state_bytes.into())?))
    }
}
