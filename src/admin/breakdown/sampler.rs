//! Picks the requests that a worker follows: all of them, until traffic is heavy.

use crate::Context;
use crate::time::{Micros, SECOND};

/// Requests a second up to which all are followed, and about how many are above it.
const BUDGET: f32 = 400.0;
/// Endpoints are hashed into strata, each with a budget of its own. So a rare endpoint is not lost
/// beside a busy one.
const STRATA: usize = 32;
const STRATUM_BUDGET: f32 = BUDGET / STRATA as f32;

#[derive(Default)]
pub struct Sampler {
    second: Micros,
    all: Rate,
    strata: [Rate; STRATA],
}

/// Arrivals in this second and in the one before.
#[derive(Clone, Copy, Default)]
struct Rate(u32, u32);

impl Rate {
    /// Counts one more, and gives the rate.
    fn count(&mut self) -> f32 {
        self.0 = self.0.saturating_add(1);
        self.0.max(self.1) as f32
    }
}

impl Sampler {
    /// `None` if the request is left out. Otherwise how many requests it stands for.
    pub fn draw(&mut self, cx: &mut Context, endpoint: u32) -> Option<f32> {
        let second = cx.now / SECOND;
        if second != self.second {
            let is_next = second == self.second + 1;
            for rate in self.strata.iter_mut().chain([&mut self.all]) {
                *rate = Rate(0, rate.0 * u32::from(is_next));
            }
            self.second = second;
        }
        let stratum = self.strata.get_mut(endpoint as usize % STRATA)?;
        let weight = (self.all.count() / BUDGET).min(stratum.count() / STRATUM_BUDGET);
        (weight <= 1.0 || cx.rng.f32() * weight < 1.0).then_some(weight.max(1.0))
    }
}
