//! What the requests beside a dear flow experienced.

use super::super::sample::{Distribution, Samples};
use super::suspect::Suspect;
use crate::control::Tick;

/// The requests of a round that are not the dear flow's.
pub struct Others {
    /// The latency of their quick ones: over their calm median, and in seconds.
    pub slowdown: f64,
    pub latency: f64,
    /// Whether those are more than lower bounds.
    pub is_known: bool,
    /// Whether far more of them came than in the calm, which may itself have slowed them.
    pub is_surging: bool,
    /// Whether the service answered nothing for most of the round, which says nothing of the dear flow.
    pub had_pause: bool,
}

impl Others {
    /// Whether a whole round has had none of them.
    pub fn are_absent(samples: &Samples, suspect: &Suspect, tick: &Tick) -> bool {
        let is_dear = suspect.matcher(samples);
        has_lasted(samples, tick) && samples.cohort.observations(tick.now).all(|it| is_dear(&it))
    }

    /// `None` until the round has lasted, and has enough of them. It waits for their answers until
    /// they are so slow that they can be called blocked.
    pub fn of_finished_round(
        samples: &Samples,
        suspect: &Suspect,
        blocked_from: f64,
        tick: &Tick,
    ) -> Option<Self> {
        let (p, cohort, baseline) = (tick.parameters, &samples.cohort, &samples.baseline);
        if !has_lasted(samples, tick) {
            return None;
        }
        let (all, is_dear) = (cohort.observations(tick.now), suspect.matcher(samples));
        let others = all.clone().filter(|it| !is_dear(it));
        let known = samples.endpoints.those(|_, it| it.is_known(p));
        let judged = others.clone().filter(|it| known.contains(it.endpoint));
        let share = others.count() as f64 / all.count() as f64;
        let slowdowns = samples.endpoints.slowdowns(known, judged.clone());
        let round = Self {
            slowdown: slowdowns.quantile(p.quick_share),
            latency: Distribution::of(judged.clone()).quantile(p.quick_share),
            is_known: slowdowns.known() >= p.quick_share,
            had_pause: cohort.traffic.longest_silence > p.pause_share * cohort.traffic.seconds,
            is_surging: share * cohort.start_rate() > p.test_rise * baseline.calm_rate(),
        };
        let is_telling = round.is_known || round.slowdown > blocked_from;
        (is_telling && judged.count() as f64 >= p.bulkhead_requests).then_some(round)
    }
}

fn has_lasted(samples: &Samples, tick: &Tick) -> bool {
    let p = tick.parameters;
    let length = (p.bulkhead_latencies * samples.baseline.calm_latency()).max(p.least_wait);
    samples.cohort.traffic.seconds >= length
}
