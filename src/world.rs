//! What unit tests run the core in.

use crate::store::MemoryStore;
use crate::telemetry::Stats;
use crate::time::{Micros, SECOND};
use crate::{Effect, Turn};

pub struct World {
    pub now: Micros,
    pub store: MemoryStore,
    pub stats: Stats,
    pub effects: Vec<Effect>,
    rng: fastrand::Rng,
}

impl Default for World {
    fn default() -> Self {
        Self {
            now: 1_000 * SECOND,
            store: MemoryStore::default(),
            stats: Stats::default(),
            effects: Vec::new(),
            rng: fastrand::Rng::with_seed(1),
        }
    }
}

impl World {
    pub fn turn(&mut self) -> Turn<'_> {
        Turn {
            now: self.now,
            wall: self.now + 1_800_000_000 * SECOND,
            store: &self.store,
            rng: &mut self.rng,
            stats: &mut self.stats,
            effects: &mut self.effects,
        }
    }
}
