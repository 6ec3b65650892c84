//! One hypothesis about the service, and the arithmetic of weighing it.

use bytemuck::{Pod, Zeroable};

/// Errors follow Student's t with this many degrees of freedom, so that one odd round cannot
/// disprove the truth. It is odd, which makes the density a whole power.
const FREEDOM: i32 = 11;
/// No hypothesis is ever ruled out, and no chance gets so small that arithmetic on it is slow.
const LEAST_CHANCE: f64 = 1e-18;

/// How likely a shape and a knee are, and what the idle latency must be if they are true.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Hypothesis {
    pub chance: f32,
    /// A log latency, with its variance.
    pub idle: f32,
    pub variance: f32,
}

impl Hypothesis {
    /// After a measurement of the idle latency, as in a Kalman filter.
    pub fn given(self, idle: f32, noise: f32) -> Self {
        let (miss, spread) = (idle - self.idle, self.variance + noise);
        let gain = self.variance / (self.variance + noise * surprise(miss, spread));
        Self {
            chance: self.chance * density(miss, spread),
            idle: self.idle + gain * miss,
            variance: (1.0 - gain) * self.variance,
        }
    }

    /// After the idle latency has moved by about `step`.
    pub fn shifted(self, (step, variance): (f32, f32)) -> Self {
        Self {
            chance: self.chance,
            idle: self.idle + step,
            variance: self.variance + variance,
        }
    }

    /// One hypothesis with the chance, the mean and the variance of several weighted ones together.
    pub fn blend(parts: impl IntoIterator<Item = (Self, f32)>) -> Self {
        let (mut chance, mut sum, mut squares) = (0.0, 0.0, 0.0);
        for (part, weight) in parts {
            let (weight, idle) = (f64::from(part.chance * weight), f64::from(part.idle));
            chance += weight;
            sum += weight * idle;
            squares += weight * (idle * idle + f64::from(part.variance));
        }
        let chance = LEAST_CHANCE.max(chance);
        let idle = sum / chance;
        Self {
            chance: chance as f32,
            idle: idle as f32,
            variance: (squares / chance - idle * idle).max(0.0) as f32,
        }
    }
}

/// How likely an error is, up to a constant factor.
pub fn density(miss: f32, variance: f32) -> f32 {
    (surprise(miss, variance).powi((FREEDOM + 1) / 2) * variance.sqrt()).recip()
}

fn surprise(miss: f32, variance: f32) -> f32 {
    1.0 + miss * miss / (FREEDOM as f32 * variance)
}

/// Spreads each hypothesis over its neighbours, with a standard deviation of so many places.
pub fn blur(row: &mut [Hypothesis], deviation: f32) {
    // A pass each way makes a two-sided geometric kernel. This ratio gives it that deviation.
    let variance = deviation * deviation;
    let ratio = (1.0 + variance - (1.0 + 2.0 * variance).sqrt()) / variance;
    let pass = |last: Hypothesis, next: &mut Hypothesis| {
        *next = Hypothesis::blend([(last, ratio), (*next, 1.0 - ratio)]);
        *next
    };
    row.iter_mut().fold(Hypothesis::zeroed(), pass);
    row.iter_mut().rfold(Hypothesis::zeroed(), pass);
}
