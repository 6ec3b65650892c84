//! Clients that time out in the service, but too few for a drain.
//!
//! Proxies that share a thrashing service can each take its latency for a slowdown, since no cut of
//! their own lowers it. But all of them see the losses. So all cut on that signal, which makes it
//! one experiment. If latency does not follow even then, the load is not the cause.

use bytemuck::{Pod, Zeroable};

use super::super::baseline::Baseline;
use super::super::reading::Reading;

/// The share of losses is a mean over about this many requests.
const MEMORY: f64 = 50.0;
/// No round counts as more, since the losses of a small one are mostly chance.
const MOST_OF_A_ROUND: f64 = 0.06;
/// The share from which there is a cut, and so much more for the deepest.
const SHARES: (f64, f64) = (0.005, 0.025);
/// The log of the deepest cut in a round.
const DEEPEST_CUT: f64 = 0.4;
/// Only a latency this far from being as good as ever can be the cause.
const STRAINED: f64 = 0.3;
/// The cuts go on for as long as each so much of them lowers the latency by so much.
const PROOF: (f64, f64) = (0.45, 0.2);

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Losses {
    /// Over the usual.
    share: f64,
    /// The sum of the cuts since latency last fell, and that latency.
    unproven: f64,
    latency: f64,
}

impl Losses {
    /// Takes in a round, and gives the log of the factor to cut the limit by, if any. Losses that
    /// the cuts do not help go into the baseline.
    pub fn cut(&mut self, reading: &Reading, baseline: &mut Baseline) -> Option<f64> {
        let weight = reading.samples / (reading.samples + MEMORY);
        self.share += weight * (reading.extra_loss.min(MOST_OF_A_ROUND) - self.share);
        let depth = DEEPEST_CUT * ((self.share - SHARES.0) / SHARES.1).min(1.0);
        if depth <= 0.0 || baseline.is_near(reading, STRAINED) {
            return None;
        }
        if self.unproven == 0.0 || reading.latency < self.latency - PROOF.1 {
            (self.unproven, self.latency) = (0.0, reading.latency);
        }
        if self.unproven > PROOF.0 {
            baseline.lost += self.share;
            *self = Self::zeroed();
            return None;
        }
        self.unproven += depth;
        Some(-depth)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Rounds that lose 4% at these latencies, after a calm at a latency of 0. Gives the number of
    /// cuts before the first round without one, and the share of losses that is then usual.
    fn cuts(latencies: impl IntoIterator<Item = f64>) -> (usize, f64) {
        let round = |latency, extra_loss| Reading {
            latency,
            extra_loss,
            samples: 200.0,
            ..Reading::zeroed()
        };
        let (mut losses, mut baseline) = (Losses::zeroed(), Baseline::of(&round(0.0, 0.0)));
        let cut = |latency| losses.cut(&round(latency, 0.04), &mut baseline);
        (latencies.into_iter().map_while(cut).count(), baseline.lost)
    }

    #[test]
    fn cuts_go_on_while_latency_follows_them() {
        assert_eq!(cuts([2.5, 2.2, 1.9, 1.6, 1.3, 1.0]), (6, 0.0));
    }

    #[test]
    fn losses_that_cuts_do_not_help_become_usual() {
        let (count, usual) = cuts([2.5; 6]);
        assert!(count == 2 && usual > 0.03, "{count} {usual}");
    }

    #[test]
    fn losses_at_the_usual_latency_are_not_put_down_to_load() {
        assert_eq!(cuts([0.1; 6]), (0, 0.0));
    }
}
