//! Maps by the ids that Envoy gives to its contexts.

use std::hash::{BuildHasherDefault, Hasher};

pub type IdMap<T> = hashbrown::HashMap<u32, T, BuildHasherDefault<IdHasher>>;

pub const fn id_map<T>() -> IdMap<T> {
    IdMap::with_hasher(BuildHasherDefault::new())
}

/// Envoy counts its ids up and no client can choose one, so one multiplication spreads them.
#[derive(Default)]
pub struct IdHasher(u64);

impl Hasher for IdHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u32(byte.into()));
    }

    fn write_u32(&mut self, id: u32) {
        self.0 = (self.0 ^ u64::from(id)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
