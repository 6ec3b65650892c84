//! A queue in the service adds the same wait to quick and slow requests, which brings the logs of
//! their latencies closer together. A service that slows down stretches all alike, which does not.
//! So the spread tells the two apart, with no experiment.

use super::shape::Shape;

/// Waiting narrows the spread by between this share of the latency's rise, and all of it.
const LEAST_SHARE: f32 = 0.55;
/// More narrowing than an account explains is put down to chance, up to this many errors.
const SLACK: f32 = 0.6;

/// The log of the calm's spread over a round's.
#[derive(Clone, Copy, Debug)]
pub struct Narrowing {
    pub amount: f32,
    pub error: f32,
    /// The most that is sure to show, since waits are uneven too.
    pub most_expected: f32,
}

impl Narrowing {
    pub const UNKNOWN: Self = Self {
        amount: 0.0,
        error: f32::MAX,
        most_expected: 0.0,
    };

    /// The factor on the chance of an account. In it, load has raised the latency by `rise`, and
    /// the idle latency is `slowdown` over the calm's.
    ///
    /// A slowdown may be a delay that adds to each request just as a wait does. Every narrowing
    /// up to its size therefore fits fully, and the spread never speaks against a healthy service.
    pub fn fit(self, shape: Shape, rise: f32, slowdown: f32) -> f32 {
        // A wait that only makes up for quicker work would explain any narrowing, at no cost.
        let wait = f32::from(shape.queues()) * (rise + slowdown.min(0.0)).max(0.0);
        let least = (LEAST_SHARE * wait).min(self.most_expected);
        let most = wait + slowdown.max(0.0) + SLACK * self.error;
        let miss = (least - self.amount).max(self.amount - most).max(0.0) / self.error;
        // Student's t, with five degrees of freedom.
        (1.0 + miss * miss / 5.0).powi(-3)
    }
}
