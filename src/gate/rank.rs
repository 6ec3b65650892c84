//! The order of service within a class: least slot time, then cohort, then arrival.

use bytemuck::{Pod, Zeroable};

use super::Waiter;
use super::usage::{COHORT_SPAN, Flow, Usage};
use crate::time::Micros;

/// Steps to a unit of usage.
const RESOLUTION: f32 = (1 << 16) as f32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Discipline {
    /// Oldest first, since all will be served.
    #[default]
    Burst,
    /// By cohort and then newest first, since some will not.
    Standing,
}

/// The lowest is served first, and the highest is dropped first.
pub type Rank = (u64, u64);

/// What a waiter's rank follows from.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Candidate {
    pub flow: Flow,
    cohort: u32,
    pub since: Micros,
    is_retry: u32,
    /// The usage that its flow's waiters ahead of it will have added by its turn.
    pub projected: f32,
}

impl Candidate {
    pub fn of(waiter: &Waiter) -> Self {
        Self {
            flow: waiter.flow,
            cohort: waiter.cohort,
            since: waiter.since,
            is_retry: waiter.is_retry.into(),
            projected: 0.0,
        }
    }

    pub fn rank(&self, usage: &Usage, discipline: Discipline) -> Rank {
        let is_standing = discipline == Discipline::Standing;
        let retry = f32::from(self.is_retry != 0) * COHORT_SPAN;
        let score = usage.used_by(self.flow, is_standing) + retry;
        match discipline {
            Discipline::Burst => (((score + self.projected) * RESOLUTION) as u64, self.since),
            Discipline::Standing => {
                let cohort = self.cohort as f32 / u32::MAX as f32 * COHORT_SPAN;
                (((score + cohort) * RESOLUTION) as u64, !self.since)
            }
        }
    }
}
