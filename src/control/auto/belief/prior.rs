//! What is believed before the first round, from the calm alone.

use super::guess::Guess;
use super::shape::Shape;

/// The odds that other proxies share the service.
const SHARED_ODDS: f32 = 2.5;
/// They fall with the square of a share under this level, about two slots. A quiet service that
/// slows down would otherwise pass for one that others have filled.
const SMALL_SHARE: f32 = 0.7;
/// Most services are sized for their usual traffic: the log of its share of their capacity, and the
/// deviation of that.
const USUAL_UTILISATION: (f32, f32) = (-0.6, 0.24);
/// The weight of a knee that fits this, and of one that is near but does not. A far knee keeps a
/// weight of 1, since it is what a healthy service has.
const SIZING_WEIGHTS: (f32, f32) = (2.6, 0.44);
const FAR_UTILISATION: f32 = -1.2;
/// A request finds the usual number in flight and adds itself. Among other proxies it adds only
/// this much to the level of each, and chance swings shrink likewise.
const SHARED_PART: f32 = 0.25;
/// The calm's latency is taken this many Poisson deviations to each side of the usual level.
const SWING: f32 = 0.92;
/// A shape is right to about these shares of its rise there, and of the further rise in a burst.
const MISFIT: (f32, f32) = (0.15, 0.14);

/// The service while demand was met.
#[derive(Clone, Copy, Debug)]
pub struct Calm {
    pub in_flight: f32,
    /// The log of the typical latency, and its standard error.
    pub latency: f32,
    pub error: f32,
    /// The typical latency over the mean one.
    pub typical_share: f32,
    pub knee: Expectation,
}

/// Where the knee is expected: a level, and how far below and above it the chance falls by e.
#[derive(Clone, Copy, Debug)]
pub struct Expectation {
    pub level: f32,
    pub below: f32,
    pub above: f32,
    /// The usual traffic is all that is known, and the service is likely sized for it.
    pub is_from_traffic: bool,
}

/// The factor on the chance of a new knee that is a proxy's share.
pub fn share_weight(knee: f32) -> f32 {
    (2.0 * (knee - SMALL_SHARE)).min(0.0).exp()
}

impl Calm {
    /// The guesses for a shape and a knee: alone, and shared.
    pub fn guesses(&self, (shape, chance): (Shape, f32), knee: f32) -> (Guess, Guess) {
        let Expectation {
            level,
            below,
            above,
            ..
        } = self.knee;
        let nearness = ((knee - level) / below).min((level - knee) / above).exp();
        let chance = chance * nearness * self.sizing_weight(shape, knee);
        let guess = |own_part: f32, chance: f32| {
            let found = self.in_flight + own_part;
            let swing = SWING * (own_part / found).sqrt();
            let rise_at = |swings: f32| shape.rise(found.ln() + swings * swing, knee);
            let rise = rise_at(-1.0).midpoint(rise_at(1.0));
            let misfit = (MISFIT.0 * rise).hypot(MISFIT.1 * (rise_at(2.0) - rise));
            Guess {
                chance,
                idle: self.latency - rise,
                variance: self.error.powi(2) + misfit.powi(2),
            }
        };
        let shared_odds = SHARED_ODDS * share_weight(knee);
        (guess(1.0, chance), guess(SHARED_PART, shared_odds * chance))
    }

    fn sizing_weight(&self, shape: Shape, knee: f32) -> f32 {
        let utilisation = shape.utilisation(self.in_flight.max(0.1).ln().min(knee), knee);
        if !self.knee.is_from_traffic || utilisation < FAR_UTILISATION {
            return 1.0;
        }
        let ((usual, deviation), (fitting, near)) = (USUAL_UTILISATION, SIZING_WEIGHTS);
        near + fitting * (-((utilisation - usual) / deviation).powi(2) / 2.0).exp()
    }
}
