//! A histogram of log latencies that keeps their mean exact.

use bytemuck::{Pod, Zeroable};

/// The log of the shortest latency told apart, about 0.1 ms. The longest is 14 minutes.
const SHORTEST: f64 = -9.0;
pub const BIN_WIDTH: f64 = 0.25;
const BINS: usize = 64;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Latencies([f32; BINS]);

/// Of the logs of some of the latencies.
pub struct Summary {
    pub mean: f64,
    pub deviation: f64,
    pub highest: f64,
}

impl Latencies {
    /// Splits the sample between the two bins around it, by how near it is to each.
    pub fn record(&mut self, seconds: f64) {
        let place = ((seconds.ln() - SHORTEST) / BIN_WIDTH).clamp(0.0, BINS as f64 - 1.001);
        if let Some([below, above, ..]) = self.0.get_mut(place as usize..) {
            *below += 1.0 - place.fract() as f32;
            *above += place.fract() as f32;
        }
    }

    /// `count` is above 0, and at most the number recorded.
    pub fn fastest(&self, count: f64) -> Summary {
        let (mut taken, mut sum, mut squares, mut highest) = (0.0, 0.0, 0.0, SHORTEST);
        for (bin, &weight) in self.0.iter().enumerate() {
            let weight = f64::from(weight).min(count - taken);
            // Less is a rounding error, which must not pass for the highest sample.
            if weight > 1e-3 {
                highest = SHORTEST + BIN_WIDTH * bin as f64;
                taken += weight;
                sum += weight * highest;
                squares += weight * highest * highest;
            }
        }
        let mean = sum / taken;
        Summary {
            mean,
            deviation: (squares / taken - mean * mean).max(0.0).sqrt(),
            highest,
        }
    }
}
