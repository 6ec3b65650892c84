//! Rules out most texts that are not in a set, without a look at the set.

/// A bit for each member, picked by its length and its last byte.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sieve([u32; 8]);

impl Sieve {
    pub fn of<'a>(members: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut sieve = Self::default();
        for (word, bit) in members.map(place) {
            if let Some(word) = sieve.0.get_mut(word) {
                *word |= bit;
            }
        }
        sieve
    }

    /// Never false for a member.
    #[inline(always)]
    pub fn may_hold(&self, text: &[u8]) -> bool {
        let (word, bit) = place(text);
        self.0.get(word).is_some_and(|word| word & bit != 0)
    }
}

/// Inlined, so that it is worked out at compile time for a constant text.
#[inline(always)]
fn place(text: &[u8]) -> (usize, u32) {
    let last = usize::from(text.last().copied().unwrap_or_default());
    (text.len() % 8, 1 << ((last + text.len() / 8) % 32))
}
