//! For how long have requests gone to the service with none answered quickly?

use bytemuck::{Pod, Zeroable};

use super::Endpoint;
use crate::control::{Parameters, Sample};
use crate::time::{Micros, as_seconds};

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Stall {
    /// Requests that have started since the last quick answer, up to as many as rule out chance.
    starts: f64,
    /// When the last of those started. Time in the proxy's own queue is thus left out.
    since: Micros,
    /// The latest start of a request that was answered quickly.
    pub quick_start: Micros,
}

impl Stall {
    pub fn start(&mut self, p: &Parameters, at: Micros) {
        if self.starts < p.stall_requests {
            (self.starts, self.since) = (self.starts + 1.0, at);
        }
    }

    pub fn answer(&mut self, p: &Parameters, endpoint: &Endpoint, sample: &Sample) {
        // A dear request may be quick for its kind, but says nothing of those that came long after.
        let is_recent = sample.start.at.saturating_add(sample.held / 2) >= self.since
            || self.starts < p.stall_requests;
        if is_recent
            && endpoint.is_known(p)
            && as_seconds(sample.held) < p.bulkhead_calm * endpoint.calm_median()
        {
            (self.starts, self.quick_start) = (0.0, self.quick_start.max(sample.start.at));
        }
    }

    pub fn seconds(&self, p: &Parameters, now: Micros) -> f64 {
        f64::from(self.starts >= p.stall_requests) * as_seconds(now.saturating_sub(self.since))
    }
}
