//! Random draws and quantiles.

use fastrand::Rng;

/// A draw with mean 1.
pub fn exponential(rng: &mut Rng) -> f64 {
    -(1.0 - rng.f64()).ln()
}

/// A draw with mean 1, whose logarithm has the deviation `sigma`.
pub fn lognormal(rng: &mut Rng, sigma: f64) -> f64 {
    let normal = (2.0 * exponential(rng)).sqrt() * (std::f64::consts::TAU * rng.f64()).cos();
    (sigma * normal - sigma * sigma / 2.0).exp()
}

/// The smallest value that `share` of all values do not exceed. NaN when there are none.
pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    let rank = (share * values.len() as f64).ceil() as usize;
    let value = values.get(rank.saturating_sub(1));
    value.copied().unwrap_or(f64::NAN)
}
