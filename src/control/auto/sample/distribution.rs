//! The distribution of latencies when some requests have no answer yet: the Kaplan-Meier estimate.

use super::Observation;

pub struct Distribution {
    /// Each answer's latency in seconds, with the share of requests that are as quick, in order.
    steps: Vec<(f64, f64)>,
    /// The longest time observed. The rest of the requests are slower than this.
    longest: f64,
}

impl Distribution {
    pub fn of(observations: impl Iterator<Item = Observation>) -> Self {
        let mut observations: Vec<_> = observations.collect();
        observations.sort_unstable_by(|a, b| a.seconds.total_cmp(&b.seconds));
        let mut slower = 1.0;
        let at_risk = (1..=observations.len()).rev();
        let answers = observations
            .iter()
            .zip(at_risk)
            .filter(|(it, _)| it.is_answer);
        let steps = answers.map(|(answer, at_risk)| {
            slower -= slower / at_risk as f64;
            (answer.seconds, 1.0 - slower)
        });
        Self {
            steps: steps.collect(),
            longest: observations.last().map_or(0.0, |last| last.seconds),
        }
    }

    pub fn answers(&self) -> f64 {
        self.steps.len() as f64
    }

    /// The share of requests whose latency is known.
    pub fn known(&self) -> f64 {
        self.steps.last().map_or(0.0, |&(_, share)| share)
    }

    /// The latency that this share of requests stay within. Past [`Self::known`] it is a lower bound.
    pub fn quantile(&self, share: f64) -> f64 {
        let step = self.steps.iter().find(|step| step.1 >= share);
        step.map_or(self.longest, |&(seconds, _)| seconds)
    }

    /// The mean log of the latencies between two quantiles.
    pub fn mean_log(&self, from: f64, to: f64) -> f64 {
        let steps = self.steps.iter().copied().chain([(self.longest, 1.0)]);
        let (sum, _) = steps.fold((0.0, from), |(sum, covered), (seconds, share)| {
            let reached = share.min(to).max(covered);
            (sum + (reached - covered) * seconds.ln(), reached)
        });
        sum / (to - from)
    }
}
