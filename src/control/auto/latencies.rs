//! A histogram of log latencies that keeps their mean exact.

use bytemuck::{Pod, Zeroable};

/// The log of the shortest latency told apart, about 0.1 ms. The longest is 16 minutes.
const SHORTEST: f64 = -9.0;
const BIN_WIDTH: f64 = 0.125;
const BINS: usize = 128;
/// Less weight is a rounding error, which must not pass for a sample.
const ROUNDING: f64 = 1e-3;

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
        self.fastest_capped(count, f64::MAX)
    }

    /// The same, with no log counted as more than `cap`.
    pub fn fastest_capped(&self, count: f64, cap: f64) -> Summary {
        let (mut taken, mut sum, mut squares, mut highest) = (0.0, 0.0, 0.0, SHORTEST);
        for (bin, &whole) in self.0.iter().enumerate() {
            let weight = f64::from(whole).min(count - taken);
            if weight > ROUNDING {
                // A bin is taken as evenly filled. Otherwise latencies that are all alike would
                // seem to move in steps, and a small rise would read as none or as twice its size.
                let lowest = SHORTEST + BIN_WIDTH * (bin as f64 - 0.5);
                highest = lowest + BIN_WIDTH * weight / f64::from(whole);
                let value = lowest.midpoint(highest).min(cap);
                taken += weight;
                sum += weight * value;
                squares += weight * value * value;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_rise_of_latencies_that_are_nearly_alike_reads_as_its_size() {
        let median = |seconds: f64| {
            let mut latencies = Latencies::zeroed();
            (-50..=50).for_each(|step| latencies.record(seconds * (f64::from(step) / 500.0).exp()));
            latencies.fastest(50.5).highest
        };
        for milliseconds in 100..130 {
            let seconds = f64::from(milliseconds) / 1e3;
            let rise = median(1.1 * seconds) - median(seconds);
            assert!((0.08..0.11).contains(&rise), "{rise} from {seconds}");
        }
    }
}
