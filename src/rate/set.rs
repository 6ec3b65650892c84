//! One shared record: a clock, then the buckets whose ids hash to it.
//!
//! An entry says for itself when it may be forgotten and how much that would forgive, so buckets
//! of any rule, and of policies long gone, share a set.

use bytemuck::{Pod, Zeroable};

use super::bucket::Saved;
use crate::time::{MINUTE, Micros};

const CLOCK_BYTES: usize = size_of::<Micros>();

/// No worker stalls this long inside one callback, so a clock further ahead is not a clock.
const MAX_CLOCK_LEAD: Micros = 60 * MINUTE;

/// How much a set may hold.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    pub bytes: usize,
    /// What an entry counts for at least, which caps their number.
    pub min_entry_bytes: usize,
}

impl Room {
    /// The last quarter always turns over, so that a new caller is neither refused nor unlimited.
    fn for_throttled(self) -> usize {
        self.bytes / 4 * 3
    }

    fn taken_by(self, head: &Head) -> usize {
        head.entry_bytes().max(self.min_entry_bytes)
    }
}

/// How much evicting a bucket would forgive. The lowest goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(transparent)]
pub struct Rank(u16);

impl Rank {
    /// Never evicted.
    pub const THROTTLED: Self = Self(u16::MAX);
    const ALL_SPENT: Self = Self(u16::MAX - 1);

    pub fn by_share_spent(remaining: u32, capacity: u32) -> Self {
        let spent = u64::from(capacity.saturating_sub(remaining));
        Self((spent * u64::from(Self::ALL_SPENT.0) / u64::from(capacity.max(1))) as u16)
    }
}

/// What a lack of room cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Crowding {
    /// Buckets forgotten before they had refilled.
    pub evicted: u64,
    /// The bucket is throttled, yet may be evicted.
    pub unprotected: bool,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Head {
    id: u64,
    idle_at: Micros,
    rank: Rank,
    state_bytes: u16,
}

impl Head {
    fn entry_bytes(&self) -> usize {
        size_of::<Self>() + usize::from(self.state_bytes)
    }

    fn is_protected(&self) -> bool {
        Rank::THROTTLED == { self.rank }
    }
}

pub struct Set {
    bytes: Vec<u8>,
    now: Micros,
}

impl Set {
    pub fn open(mut bytes: Vec<u8>, now: Micros) -> Self {
        let clock = bytes.first_chunk().copied().map(Micros::from_le_bytes);
        let clock = clock.filter(|clock| clock.saturating_sub(now) <= MAX_CLOCK_LEAD);
        if clock.is_none() {
            bytes = vec![0; CLOCK_BYTES];
        }
        let now = now.max(clock.unwrap_or_default());
        Self { bytes, now }
    }

    /// Never earlier than the last write, though this worker may have read its clock before it.
    pub fn now(&self) -> Micros {
        self.now
    }

    pub fn into_bytes(mut self) -> Vec<u8> {
        if let Some(clock) = self.bytes.first_chunk_mut() {
            *clock = self.now.to_le_bytes();
        }
        self.bytes
    }

    pub fn get(&self, id: u64) -> Option<Saved<&[u8]>> {
        let (head, state) = self.entries().find(|(head, _)| head.id == id)?;
        let idle_at = head.idle_at;
        Some(Saved { idle_at, state })
    }

    pub fn put(&mut self, id: u64, saved: Saved<&[u8]>, rank: Rank, room: Room) -> Crowding {
        let now = self.now;
        self.retain(|head| head.id != id && head.idle_at > now);
        let Ok(state_bytes) = u16::try_from(saved.state.len()) else {
            return Crowding::default();
        };
        let mut head = Head {
            id,
            idle_at: saved.idle_at,
            rank,
            state_bytes,
        };
        let needed = room.taken_by(&head);
        let unprotected = head.is_protected()
            && self.taken(room, Head::is_protected) + needed > room.for_throttled();
        if unprotected {
            head.rank = Rank::ALL_SPENT;
        }
        let evicted = self.make_room(needed, room);
        self.bytes.extend_from_slice(bytemuck::bytes_of(&head));
        self.bytes.extend_from_slice(saved.state);
        Crowding {
            evicted,
            unprotected,
        }
    }

    /// Evicts the least spent, and of those the least recently charged, as they come first.
    fn make_room(&mut self, needed: usize, room: Room) -> u64 {
        let mut evicted = 0;
        while self.taken(room, |_| true) + needed > room.bytes {
            let candidates = self.heads().filter(|head| !head.is_protected());
            let Some(victim) = candidates.min_by_key(|head| head.rank) else {
                break;
            };
            self.retain(|head| head.id != victim.id);
            evicted += 1;
        }
        evicted
    }

    fn taken(&self, room: Room, counts: impl Fn(&Head) -> bool) -> usize {
        let counted = self.heads().filter(counts);
        counted.map(|head| room.taken_by(&head)).sum()
    }

    /// Also drops a tail that is not a whole entry.
    fn retain(&mut self, keep: impl Fn(&Head) -> bool) {
        let (mut from, mut to) = (CLOCK_BYTES, CLOCK_BYTES);
        while let Some((head, _)) = self.entry_at(from) {
            let end = from + head.entry_bytes();
            if keep(&head) {
                self.bytes.copy_within(from..end, to);
                to += head.entry_bytes();
            }
            from = end;
        }
        self.bytes.truncate(to);
    }

    fn heads(&self) -> impl Iterator<Item = Head> {
        self.entries().map(|(head, _)| head)
    }

    fn entries(&self) -> impl Iterator<Item = (Head, &[u8])> {
        let mut offset = CLOCK_BYTES;
        std::iter::from_fn(move || {
            let (head, state) = self.entry_at(offset)?;
            offset += head.entry_bytes();
            Some((head, state))
        })
    }

    fn entry_at(&self, offset: usize) -> Option<(Head, &[u8])> {
        let entry = self.bytes.get(offset..)?;
        let (head, rest) = entry.split_at_checked(size_of::<Head>())?;
        let head: Head = bytemuck::try_pod_read_unaligned(head).ok()?;
        Some((head, rest.get(..head.state_bytes.into())?))
    }
}
