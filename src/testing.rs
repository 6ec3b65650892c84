//! What unit tests run the core in.

use crate::policy::Policy;
use crate::request::{Attribute, FixedAttributes, Header, Request};
use crate::store::{MemoryStore, Namespace};
use crate::telemetry::{Pending, Stats};
use crate::time::{Micros, SECOND};
use crate::{Context, Effect};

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
    pub fn context(&mut self) -> Context<'_> {
        Context {
            now: self.now,
            wall: self.now + 1_800_000_000 * SECOND,
            store: &self.store,
            rng: &mut self.rng,
            stats: &mut self.stats,
            effects: &mut self.effects,
        }
    }

    pub fn namespace() -> Namespace {
        Namespace::new("test")
    }

    pub fn log(&self) -> Vec<&str> {
        let lines = self.effects.iter().filter_map(|effect| match effect {
            Effect::Log(_, line) => Some(line.as_str()),
            _ => None,
        });
        lines.collect()
    }

    /// The value that a gauge with this label was given since the stats were last flushed.
    pub fn gauge(&mut self, name: &str, label: &str) -> Option<u64> {
        let mut found = None;
        self.stats.flush(|series| {
            if let Pending::Gauge(value) = series.pending
                && series.name == name
                && series.labels.iter().any(|(_, value)| value == label)
            {
                found = value;
            }
        });
        found
    }
}

/// Calls `act` with a request from 10.0.0.1.
pub fn with_request<T>(
    policy: &Policy,
    headers: &[(&str, &str)],
    act: impl FnOnce(&Request) -> T,
) -> T {
    let as_bytes = headers
        .iter()
        .map(|(name, value)| (name.as_bytes(), value.as_bytes()));
    let headers: Vec<Header> = as_bytes.collect();
    let attributes = FixedAttributes::default().with(Attribute::SourceAddress, "10.0.0.1:5000");
    act(&Request::new(&headers, &attributes, &policy.identity))
}
