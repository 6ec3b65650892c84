//! Is there an endpoint or a caller whose requests cost far more than the rest, and hold many slots?
//!
//! A queue in the service adds the same wait to all requests. So a request's own cost shows in its
//! lag: how long it goes on after one that started later has been answered.

use bytemuck::{Pod, Zeroable};

use super::super::sample::{Cohort, EndpointSet, Observation, Samples};
use crate::control::{Label, Tick};
use crate::time::as_seconds;

/// All zeroes is none.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Suspect {
    /// One of the two is 0, which stands for any.
    endpoint: u32,
    caller: u32,
    /// In seconds.
    pub latency: f64,
    pub in_flight: f64,
}

impl Suspect {
    pub fn find(samples: &Samples, cohort: &Cohort, tick: &Tick) -> Option<Self> {
        let lags = lags(cohort, tick);
        let found =
            dear_endpoint(samples, &lags, tick).or_else(|| dear_caller(samples, &lags, tick));
        let least = tick.parameters.dear_share * f64::from(tick.in_flight);
        found.filter(|it| it.in_flight >= least.max(samples.baseline.usual_in_flight()))
    }

    /// Those that its requests may go to.
    pub fn endpoints(&self, samples: &Samples) -> EndpointSet {
        match self.caller {
            0 => EndpointSet::only(samples.endpoints.find(self.endpoint)),
            _ => EndpointSet::ALL,
        }
    }

    /// As a pattern.
    pub fn label(&self) -> Label {
        Label {
            endpoint: self.endpoint,
            caller: self.caller as u16,
            ..Label::default()
        }
    }

    /// Tells its requests from the others.
    pub fn matcher(&self, samples: &Samples) -> impl Fn(&Observation) -> bool + Clone + use<> {
        let (endpoint, caller) = (samples.endpoints.find(self.endpoint), self.label().caller);
        move |it| match caller {
            0 => it.endpoint == endpoint,
            caller => it.caller == caller,
        }
    }
}

/// The cohort's requests, each with its lag in seconds if a later one has been answered. The lag of
/// one that is still in flight is a lower bound.
fn lags(cohort: &Cohort, tick: &Tick) -> Vec<(Observation, Option<f64>)> {
    let mut all = Vec::from_iter(cohort.observations(tick.now));
    all.sort_unstable_by(|a, b| b.start.total_cmp(&a.start));
    let mut first_answer = f64::INFINITY;
    let lag = |it: Observation| {
        let end = it.start + it.seconds;
        let lag = first_answer.is_finite().then_some(end - first_answer);
        if it.is_answer {
            first_answer = first_answer.min(end);
        }
        (it, lag)
    };
    all.into_iter().map(lag).collect()
}

/// The median lag of a flow's requests, if that is far over the calm latency and the others' median,
/// and over `tail_factor` times nine tenths of theirs.
fn dear_lag(
    samples: &Samples,
    lags: &[(Observation, Option<f64>)],
    tick: &Tick,
    tail_factor: f64,
    is_own: impl Fn(&Observation) -> bool,
) -> Option<f64> {
    let (p, calm) = (tick.parameters, samples.baseline.calm_latency());
    let sorted = |own: bool| {
        let of_flow = lags.iter().filter(|(it, _)| is_own(it) == own);
        let mut lags = Vec::from_iter(of_flow.filter_map(|(_, lag)| *lag));
        lags.sort_unstable_by(f64::total_cmp);
        lags
    };
    let own = sorted(true);
    // At least half of them are as long as this, and no fewer than it takes to rule out chance.
    let long = (own.len() / 2).max(p.dear_requests as usize);
    let lag = *own
        .get(own.len().checked_sub(long)?)
        .filter(|&&it| it > p.dear_factor * calm)?;
    let others = sorted(false);
    let (usual, tail) = (
        others.get(others.len() / 2)?,
        others.get(others.len() * 9 / 10)?,
    );
    (others.len() >= long && lag > (p.dear_factor * usual).max(tail_factor * tail)).then_some(lag)
}

/// Only one that has grown, since a steady one is no cause.
fn dear_endpoint(
    samples: &Samples,
    lags: &[(Observation, Option<f64>)],
    tick: &Tick,
) -> Option<Suspect> {
    let (p, endpoints) = (tick.parameters, samples.endpoints.iter());
    let answered = endpoints.clone().map(|(_, it)| it.answered_start).max()?;
    // The first stands for many.
    let candidates = endpoints
        .skip(1)
        .filter(|(_, it)| it.hash != 0)
        .filter_map(|(index, it)| {
            // It may have taken every worker before the cohort began.
            let overtaken = Some(as_seconds(it.unanswered_for(p, answered)));
            let overtaken =
                overtaken.filter(|&lag| lag > p.dear_factor * samples.baseline.calm_latency());
            let lag = overtaken
                .or_else(|| dear_lag(samples, lags, tick, 1.0, |it| it.endpoint == index))?;
            let latency = it.present_latency(p, tick.now).max(lag);
            // In a slowdown of the whole service, the slowest endpoint has grown no more than the rest.
            let rest = samples
                .endpoints
                .those(|other, it| other != index && it.is_known(p));
            let slowdowns = samples
                .endpoints
                .slowdowns(rest, lags.iter().map(|(it, _)| *it));
            it.has_grown(p, lag / slowdowns.quantile(p.quick_share).max(1.0))
                .then(|| Suspect {
                    endpoint: it.hash,
                    caller: 0,
                    latency,
                    in_flight: it
                        .in_flight_at(latency)
                        .min(tick.in_flight.saturating_add(tick.uncounted).into()),
                })
        });
    candidates.max_by(|a, b| a.in_flight.total_cmp(&b.in_flight))
}

/// Nothing is known of a caller's calm, so a pause must be ruled out otherwise, and its lag must be
/// far past the others' tail. In a slowdown every lag grows.
fn dear_caller(
    samples: &Samples,
    lags: &[(Observation, Option<f64>)],
    tick: &Tick,
) -> Option<Suspect> {
    let mut named = Vec::from_iter(lags.iter().map(|(it, _)| *it).filter(|it| it.caller != 0));
    named.sort_unstable_by_key(|it| it.caller);
    let slot_time = |own: &[Observation]| own.iter().map(|it| it.seconds).sum::<f64>();
    let callers = named.chunk_by(|a, b| a.caller == b.caller);
    let own = callers.max_by(|a, b| slot_time(a).total_cmp(&slot_time(b)))?;
    let caller = own.first()?.caller;
    let lag = dear_lag(samples, lags, tick, tick.parameters.dear_factor, |it| {
        it.caller == caller
    })?;
    let latency = lag.max(slot_time(own) / own.len() as f64);
    (samples.cohort.traffic.longest_silence < latency).then(|| Suspect {
        endpoint: 0,
        caller: caller.into(),
        latency,
        in_flight: slot_time(own) / slot_time(&named) * f64::from(tick.in_flight),
    })
}
