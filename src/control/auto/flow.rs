//! Traffic from step to step, for what cannot wait until a round ends.

use bytemuck::{Pod, Zeroable};

use crate::control::{Ending, Sample, Tick};
use crate::time::as_seconds;

/// The pace is a mean over about this many requests.
const PACE_SAMPLES: f64 = 50.0;
/// No request counts toward it as more than this many typical latencies.
const PACE_OUTLIER: f64 = 30.0;
/// New traffic gets this many times the slots that it would need of a healthy service.
const NEW_TRAFFIC_ROOM: f64 = 1.4;
/// A fast service also gets room for this many seconds of arrivals, to ride out a pause.
const PAUSE_SECONDS: f64 = 0.01;
/// Traffic has surged when it is this many times the usual, and so many deviations more.
const SURGE: f64 = 1.3;
const SURGE_DEVIATIONS: f64 = 2.5;
/// A calm limit is never lower, so that a small burst does not wait.
pub const LEAST_HEADROOM: f64 = 10.0;

/// Rates are kept as the number in flight that they mean at the usual latency, by Little's law.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Flow {
    /// The number in flight while all was well, and their mean latency in seconds.
    pub usual: f64,
    pub usual_latency: f64,
    /// The rates at which requests have arrived and ended over the last usual latency.
    pub arriving: f64,
    pub ending: f64,
    /// The mean latency of late, in seconds.
    pub pace: f64,
    paced: f64,
    /// About the longest latency among the last thousand answers, in seconds.
    pub longest: f64,
    /// For how many seconds requests have waited while none ended.
    pub silence: f64,
    ends_this_step: f64,
}

impl Flow {
    pub fn end(&mut self, sample: &Sample, typical_seconds: f64) {
        self.ends_this_step += 1.0;
        let held = as_seconds(sample.held).min(PACE_OUTLIER * typical_seconds.max(self.pace));
        self.paced = (self.paced + 1.0).min(PACE_SAMPLES);
        self.pace += (held - self.pace) / self.paced;
        if sample.ending == Ending::Served {
            self.longest = (0.999 * self.longest).max(as_seconds(sample.held));
        }
    }

    pub fn pass(&mut self, tick: &Tick) {
        let seconds = as_seconds(tick.elapsed);
        let ends = std::mem::take(&mut self.ends_this_step);
        let latencies = (seconds / self.usual_latency.max(1e-6)).max(1e-9);
        let kept = (-latencies).exp();
        // The step's events were spread over it, so they too have faded a little.
        let fresh = (1.0 - kept) / latencies;
        self.arriving = self.arriving * kept + f64::from(tick.arrived) * fresh;
        self.ending = self.ending * kept + ends * fresh;
        let is_silent = tick.is_binding && ends == 0.0;
        self.silence = if is_silent {
            self.silence + seconds
        } else {
            0.0
        };
    }

    /// For longer than slow requests explain.
    pub fn is_unusually_silent(&self) -> bool {
        self.silence > 2.0 * self.longest
    }

    pub fn break_silence(&mut self) {
        self.silence = 0.0;
    }

    /// Requests a second, while all was well.
    pub fn usual_rate(&self) -> f64 {
        self.usual / self.usual_latency.max(1e-6)
    }

    /// So little, quick traffic may be health checks alone, which say nothing about real requests.
    pub fn is_trickle(&self) -> bool {
        self.usual < 0.1 && self.usual_rate() < 2.0
    }

    pub fn is_surging(&self) -> bool {
        self.arriving > surge_from(self.usual, SURGE_DEVIATIONS)
    }

    /// The limit of a calm pool. It follows arrivals at once, so it binds only when requests take
    /// longer than usual.
    pub fn headroom(&self) -> f64 {
        let usual = with_margin(self.usual) + PAUSE_SECONDS * self.usual_rate();
        let new = NEW_TRAFFIC_ROOM * self.arriving + 2.0 * self.arriving.sqrt();
        usual.max(new).max(LEAST_HEADROOM)
    }
}

/// The count at which arrivals are a surge, and not a chance swing around the expected one.
pub fn surge_from(expected: f64, deviations: f64) -> f64 {
    SURGE * expected + deviations * expected.sqrt()
}

/// Over twice a mean number in flight, and room for its chance swings.
pub fn with_margin(in_flight: f64) -> f64 {
    2.3 * in_flight + 2.5 * in_flight.sqrt() + 2.0
}
