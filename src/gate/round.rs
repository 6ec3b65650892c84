//! Fairness among callers, across workers: within a class, each waiting caller is served once a
//! round. Only the set of callers served in this round is shared, so its size is fixed.

use bytemuck::{Pod, Zeroable};

const WORDS: usize = 16;
/// A stream of one-time callers would never end a round. Stopping here keeps under 5% the chance
/// that a caller is mistaken for served, which costs it one round.
const MOST_SERVED: u32 = 128;

/// A Bloom filter of the callers that have had their turn.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Round {
    pub number: u32,
    served: u32,
    bits: [u64; WORDS],
}

impl Round {
    pub fn has_served(&self, caller: u64) -> bool {
        self.positions(caller)
            .all(|(word, bit)| self.bits.get(word).is_some_and(|word| word & bit != 0))
    }

    pub fn serve(&mut self, caller: u64) {
        if self.served >= MOST_SERVED {
            self.restart();
        }
        self.served += 1;
        for (word, bit) in self.positions(caller) {
            if let Some(word) = self.bits.get_mut(word) {
                *word |= bit;
            }
        }
    }

    pub fn restart(&mut self) {
        if self.served > 0 {
            *self = Self {
                number: self.number.wrapping_add(1),
                ..Self::zeroed()
            };
        }
    }

    /// Salted with the round's number, so that two callers do not collide round after round.
    fn positions(&self, caller: u64) -> impl Iterator<Item = (usize, u64)> + use<> {
        let hash = fastrand::Rng::with_seed(caller ^ u64::from(self.number)).u64(..);
        [hash, hash >> 32]
            .into_iter()
            .map(|half| ((half >> 6) as usize % WORDS, 1 << (half % 64)))
    }
}
