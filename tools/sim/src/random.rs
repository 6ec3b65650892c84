//! The distributions that the models draw from.

use std::f64::consts::TAU;

use fastrand::Rng;

pub fn exponential(rng: &mut Rng) -> f64 {
    -(1.0 - rng.f64()).ln()
}

/// With a mean of 1.
pub fn lognormal(rng: &mut Rng, sigma: f64) -> f64 {
    let normal = (2.0 * exponential(rng)).sqrt() * (TAU * rng.f64()).cos();
    (sigma * normal - sigma * sigma / 2.0).exp()
}

/// Each order of magnitude between the bounds is as likely as another.
pub fn log_uniform(rng: &mut Rng, low: f64, high: f64) -> f64 {
    low * (high / low).powf(rng.f64())
}

/// An index below `count`, by `weights` if there are any.
pub fn weighted(rng: &mut Rng, weights: &[f64], count: usize) -> usize {
    if weights.is_empty() {
        return rng.usize(..count);
    }
    let weights = &weights[..weights.len().min(count)];
    let mut rest = rng.f64() * weights.iter().sum::<f64>();
    let hit = weights.iter().position(|weight| {
        rest -= weight;
        rest < 0.0
    });
    hit.unwrap_or(0)
}
