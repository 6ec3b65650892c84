//! Were like requests slower with more in flight? A log-rank test, which takes requests with no
//! answer as they are and assumes nothing about the shape of latencies.

use super::super::sample::Observation;

/// A caller with this share of either cohort is compared only with itself. The queue favours light
/// callers, so a heavy one's share depends on the limit, and its requests may differ from theirs.
const HEAVY_CALLER: f64 = 0.3;

/// The answers compared, those of the cohort with fewer in flight, and its share of them by chance.
#[derive(Clone, Copy, Debug, Default)]
struct Tally {
    answers: f64,
    observed: f64,
    expected: f64,
}

/// How two cohorts fit a service whose latency follows the number in flight, and one whose does not.
#[derive(Clone, Copy, Debug, Default)]
pub struct Comparison {
    healthy: Tally,
    full: Tally,
    compared: f64,
}

impl Comparison {
    /// Only the quickest requests are compared, up to this share of both cohorts together.
    pub fn new(compared: f64) -> Self {
        Self {
            compared,
            ..Self::default()
        }
    }

    /// Adds one endpoint. In a full service, `more` would be slower than `fewer` by `factor`.
    pub fn add(&mut self, more: &[Observation], fewer: &[Observation], factor: f64) {
        let mut heavy = heavy_callers(more);
        heavy.extend(heavy_callers(fewer));
        heavy.sort_unstable();
        heavy.dedup();
        for stratum in heavy.iter().map(Some).chain([None]) {
            let is_in = |it: &&Observation| heavy.iter().find(|&&c| c == it.caller) == stratum;
            for (tally, factor) in [(&mut self.healthy, 1.0), (&mut self.full, factor)] {
                let more = more.iter().filter(is_in);
                let fewer = fewer.iter().filter(is_in);
                let more = more.map(|it| (it.seconds / factor, it.is_answer, false));
                tally.add(
                    self.compared,
                    more.chain(fewer.map(|it| (it.seconds, it.is_answer, true))),
                );
            }
        }
    }

    /// The log of the odds that it gives for a full service.
    pub fn evidence(&self) -> f64 {
        let against_healthy = self.healthy.deviations().max(0.0);
        let against_full = self.full.deviations().min(0.0);
        (against_healthy.powi(2) - against_full.powi(2)) / 2.0
    }
}

impl Tally {
    /// Each is a time, whether that is an answer's, and whether it had fewer in flight.
    fn add(&mut self, compared: f64, observations: impl Iterator<Item = (f64, bool, bool)>) {
        let mut observations: Vec<_> = observations.collect();
        observations.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let mut at_risk = observations.len() as f64;
        let mut with_fewer = observations.iter().filter(|it| it.2).count() as f64;
        let mut slower = 1.0;
        for (_, is_answer, has_fewer) in observations {
            if slower < 1.0 - compared || with_fewer == 0.0 || with_fewer == at_risk {
                return;
            }
            if is_answer {
                self.answers += 1.0;
                self.observed += f64::from(has_fewer);
                self.expected += with_fewer / at_risk;
                slower -= slower / at_risk;
            }
            at_risk -= 1.0;
            with_fewer -= f64::from(has_fewer);
        }
    }

    /// The signed root of the likelihood ratio. The usual variance would let two or three early
    /// answers of a small cohort prove anything, and so would no correction for continuity.
    fn deviations(self) -> f64 {
        let excess = self.observed - self.expected;
        if excess.abs() <= 0.5 {
            return 0.0;
        }
        let observed = self.observed - 0.5_f64.copysign(excess);
        let term = |observed: f64, expected: f64| observed * (observed / expected).ln();
        let others = term(self.answers - observed, self.answers - self.expected);
        (2.0 * (term(observed, self.expected) + others))
            .sqrt()
            .copysign(excess)
    }
}

fn heavy_callers(observations: &[Observation]) -> Vec<u16> {
    let mut callers: Vec<u16> = observations.iter().map(|it| it.caller).collect();
    callers.sort_unstable();
    // In a small cohort, chance makes callers look heavy.
    let count = HEAVY_CALLER * callers.len() as f64;
    let is_heavy = |run: &&[u16]| run.len() as f64 >= count + count.sqrt();
    let runs = callers.chunk_by(|a, b| a == b).filter(is_heavy);
    runs.filter_map(|run| run.first().copied()).collect()
}
