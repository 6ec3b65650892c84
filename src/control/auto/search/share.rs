//! The step of a proxy among others.
//!
//! They all see one latency, and each has its own noisy idea of what that should be. A step in
//! proportion to the difference lets their errors cancel in the total. But by itself it would
//! hand the whole service to the most hopeful of them, so each also gives way as it serves more of
//! its demand. Under a load balancer, that is the same share for all when the split is fair.

use super::super::Auto;
use super::super::reading::Reading;

/// The share of the overshoot that one step takes back.
const GAIN: f64 = 0.55;
/// The share of its demand that a proxy is drawn to, and how hard. The pull is weak, since the
/// true share depends on the size of the overload.
const FAIR_SHARE: (f64, f64) = (0.4, 0.07);
/// One that serves over this share while latency is well over the calm's gives way this much harder.
const GREED: (f64, f64) = (0.66, 0.3);
const WELL_OVER: f64 = 0.5;
/// A surge leaves the service as it was. So one that holds under this many times its usual number
/// while latency is good has lost its share to the others, and takes it back this hard.
const CLAIM: (f64, f64) = (1.3, 0.3);
/// Few overloads leave less than this share of the demand. So a limit under it is likelier to have
/// been misled by chance, and rises this hard if there may be room.
const TINY_SHARE: (f64, f64) = (0.15, 0.4);

impl Auto {
    /// The log of the factor on the held limit.
    pub(super) fn step_among_others(&self, reading: &Reading) -> f64 {
        let held = self.search.held;
        let over = |share: f64| (held / self.search.needed()).min(1.0).ln() - share.ln();
        let strain = (self.baseline.excess(reading) / WELL_OVER).clamp(0.0, 1.0);
        let unfairness = FAIR_SHARE.1 * over(FAIR_SHARE.0).max(-1.0);
        let greed = GREED.1 * strain * over(GREED.0).max(0.0);
        let shortfall = (CLAIM.0 * self.flow.usual / held).ln().clamp(0.0, 1.0);
        let has_surged = self.search.onset.has_surged.is_set();
        let claim = f64::from(has_surged) * CLAIM.1 * (1.0 - strain) * shortfall;
        let starvation = (-over(TINY_SHARE.0)).clamp(0.0, 1.0);
        let doubt = TINY_SHARE.1 * starvation * self.belief.chance_of_knee_above(held);
        claim + doubt - (GAIN * self.belief.overshoot(held) + unfairness + greed)
    }
}
