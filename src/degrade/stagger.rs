//! The proxies of a fleet see the same load and the same expiries. Were they all to restore a
//! feature in the same instant, that could be the next overload.

use crate::time::{Micros, SECOND};

const SHORTEST_SPREAD: Micros = 2 * SECOND;
const LONGEST_SPREAD: Micros = 30 * SECOND;

/// A proxy's share of the longest delay. The default is none, for a proxy on its own.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stagger(u16);

impl Stagger {
    /// `place` is random, and the same for all of a proxy's workers.
    pub fn at(place: u16) -> Self {
        Self(place)
    }

    /// How long after the end of a hold or a TTL this proxy acts on it.
    pub(super) fn delay(self, span: Micros) -> Micros {
        let spread = (span / 4).clamp(SHORTEST_SPREAD, LONGEST_SPREAD);
        spread * Micros::from(self.0) / Micros::from(u16::MAX)
    }
}
