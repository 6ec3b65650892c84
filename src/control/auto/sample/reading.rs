//! A cohort's latency as one figure, with its error.

use bytemuck::{Pod, Zeroable};

use super::Distribution;

/// The typical latency is the mean log between these shares of the requests. The quickest may do no
/// real work, and the tail is noise that is not worth waiting for.
const TYPICAL: (f64, f64) = (0.2, 0.75);
/// The distance between those quantiles of a normal distribution, in deviations.
const TYPICAL_DEVIATIONS: f64 = 1.52;
/// Requests that outlast the answered ones by this factor are slow by nature, and are left out.
const BY_NATURE: f64 = 12.0;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Reading {
    /// How many were in flight when its requests started.
    pub in_flight: f64,
    /// The log of their typical latency over the calm's, and the standard deviation of such logs.
    pub log_latency: f64,
    pub deviation: f64,
    pub answers: f64,
}

impl Reading {
    /// `None` with no answer. Until [`Self::is_ready`], its latency may be too low.
    pub fn of(latencies: &Distribution, in_flight: f64) -> Option<Self> {
        let scale = if Self::has_stragglers(latencies) {
            latencies.known()
        } else {
            1.0
        };
        let (from, to) = (TYPICAL.0 * scale, TYPICAL.1 * scale);
        (latencies.answers() > 0.0).then(|| Self {
            in_flight,
            log_latency: latencies.mean_log(from, to),
            deviation: (latencies.quantile(to) / latencies.quantile(from)).ln()
                / TYPICAL_DEVIATIONS,
            answers: latencies.answers(),
        })
    }

    /// Whether no request still in flight can change the reading much.
    pub fn is_ready(latencies: &Distribution) -> bool {
        latencies.known() >= TYPICAL.1 || Self::has_stragglers(latencies)
    }

    fn has_stragglers(latencies: &Distribution) -> bool {
        let answered = latencies.quantile(TYPICAL.1 * latencies.known());
        latencies.known() < TYPICAL.1 && latencies.quantile(1.0) > BY_NATURE * answered
    }
}
