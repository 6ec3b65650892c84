//! Additive increase and multiplicative decrease, around a latency that the operator chose.

use std::ops::RangeInclusive;

use bytemuck::{Pod, Zeroable};

use super::{Occupancy, Report};
use crate::time::Micros;

pub(super) const START: u32 = 20;
const BACKOFF: f64 = 0.9;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Aimd {
    round_began: Micros,
    latency_sum: Micros,
    answered: u64,
    pushed_back: u32,
    limit: u32,
}

impl Aimd {
    pub fn absorb(&mut self, report: &Report) {
        self.latency_sum = self.latency_sum.saturating_add(report.latency_sum);
        self.answered = self.answered.saturating_add(report.answered.into());
        self.pushed_back = self.pushed_back.saturating_add(report.pushed_back);
    }

    pub fn step(
        &mut self,
        bounds: RangeInclusive<u32>,
        target: Micros,
        now: Micros,
        occupancy: Occupancy,
    ) -> u32 {
        let mut limit = if self.limit == 0 { START } else { self.limit };
        // One change per round trip, because a change shows no sooner.
        if let Some(latency) = self.latency_sum.checked_div(self.answered)
            && now.saturating_sub(self.round_began) >= latency
        {
            if latency > target || self.pushed_back > 0 {
                limit = (f64::from(limit) * BACKOFF) as u32;
            } else if occupancy.in_flight >= limit / 2 {
                limit = limit.saturating_add(1);
            }
            *self = Self {
                round_began: now,
                ..Self::zeroed()
            };
        }
        self.limit = limit.min(*bounds.end()).max(*bounds.start());
        self.limit
    }
}
