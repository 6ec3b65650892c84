//! The limit that is most worth trying next, for a proxy that has the service to itself.
//!
//! A limit is worth what it serves now, and what the best limit will serve once its latency has
//! been seen: the knowledge gradient. So experiments are bold while likely accounts call for
//! different limits, and stop when no outcome could change the choice.

use super::guess::density;
use super::row::knees;
use super::shape::Shape;
use super::{Belief, NEGLIGIBLE};

/// The limits to choose from, as factors on the held one, which is in the middle.
const FACTORS: [f64; CHOICES] = [0.55, 0.7, 0.83, 0.93, 1.0, 1.07, 1.18, 1.35, 1.65];
const CHOICES: usize = 9;
/// The latency that a limit may show is sorted into so many outcomes, within so many deviations.
const OUTCOMES: usize = 10;
const REACH: f32 = 2.2;

/// An account of the service, and what it says of each choice.
struct Forecast {
    chance: f32,
    /// Of the latency that a round would show.
    variance: f32,
    latencies: [f32; CHOICES],
    /// Over that of the held limit.
    worths: [f32; CHOICES],
}

impl Belief {
    /// In whole slots. `error` is that of the latency which it will show, and `horizon` is how many
    /// times longer than the experiment its lesson will be of use.
    pub fn best_experiment(&self, held: f64, error: f64, horizon: f64) -> f64 {
        let limits = choices(held);
        let forecasts = self.forecasts(held, limits, error);
        let mut best = (held, f32::MIN);
        for (choice, limit) in limits.into_iter().enumerate() {
            let now = expect(&forecasts, &|forecast| pick(forecast.worths, choice));
            let worth = now + horizon as f32 * worth_after(&forecasts, choice);
            if worth > best.1 {
                best = (limit, worth);
            }
        }
        best.0
    }

    /// Their chances add up to 1.
    fn forecasts(&self, held: f64, limits: [f64; CHOICES], error: f64) -> Vec<Forecast> {
        let (held, levels) = (held.ln() as f32, limits.map(|limit| limit.ln() as f32));
        let mut forecasts = Vec::new();
        for (row, (shape, _)) in self.rows.iter().zip(Shape::all(self.typical_share)) {
            for (knee, guess) in knees().zip(&row.alone) {
                if guess.chance > NEGLIGIBLE {
                    let worth = shape.worth_alone(held, knee);
                    forecasts.push(Forecast {
                        chance: guess.chance,
                        variance: guess.variance + (error * error) as f32,
                        latencies: levels.map(|level| guess.idle + shape.rise(level, knee)),
                        worths: levels.map(|level| shape.worth_alone(level, knee) - worth),
                    });
                }
            }
        }
        let total = expect(&forecasts, &|_| 1.0);
        for forecast in &mut forecasts {
            forecast.chance /= total;
        }
        forecasts
    }
}

/// With few slots the factors would round to the same, so they are at least a slot apart.
fn choices(held: f64) -> [f64; CHOICES] {
    let mut places = -((CHOICES / 2 + 1) as f64);
    FACTORS.map(|factor| {
        places += 1.0;
        let step = ((factor - 1.0) * held).abs().round().max(places.abs());
        (held.round() + step.copysign(places)).max(1.0)
    })
}

/// The expected worth of the best limit, once the latency of this one has been seen.
fn worth_after(forecasts: &[Forecast], choice: usize) -> f32 {
    let latency = |forecast: &Forecast| pick(forecast.latencies, choice);
    let mean = expect(forecasts, &latency);
    let variance = expect(forecasts, &|it| (latency(it) - mean).powi(2) + it.variance);
    let width = 2.0 * REACH * variance.sqrt() / OUTCOMES as f32;

    let mut outcomes = [[0.0; CHOICES]; OUTCOMES];
    for forecast in forecasts {
        let mut miss = mean - latency(forecast) - width * (OUTCOMES + 1) as f32 / 2.0;
        let odds = [(); OUTCOMES].map(|()| {
            miss += width;
            density(miss, forecast.variance)
        });
        let chance = forecast.chance / odds.iter().sum::<f32>().max(f32::MIN_POSITIVE);
        for (worths, odds) in outcomes.iter_mut().zip(odds) {
            for (sum, worth) in worths.iter_mut().zip(forecast.worths) {
                *sum += chance * odds * worth;
            }
        }
    }
    let best = |worths: &[f32; CHOICES]| worths.iter().copied().fold(f32::MIN, f32::max);
    outcomes.iter().map(best).sum()
}

fn expect(forecasts: &[Forecast], term: &dyn Fn(&Forecast) -> f32) -> f32 {
    forecasts.iter().map(|it| it.chance * term(it)).sum()
}

fn pick(values: [f32; CHOICES], choice: usize) -> f32 {
    values.get(choice).copied().unwrap_or_default()
}
