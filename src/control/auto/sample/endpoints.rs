//! The latency of each endpoint, in the calm and of late.

use bytemuck::{Pod, Zeroable};

use super::{Distribution, Observation};
use crate::control::{Ending, Parameters, Sample};
use crate::time::{Micros, SECOND, as_seconds};

/// The first place is shared by all endpoints that have none of their own.
pub const ENDPOINTS: usize = 16;
/// An endpoint with no request for this long gives its place to a new one.
const IDLE_AFTER: Micros = 10 * SECOND;
/// Its calm is a mean over about this many answers.
const CALM_ANSWERS: f32 = 64.0;
/// A client that waits this many times as long as others is of another kind.
const PATIENT_FACTOR: f64 = 1.2;
/// Seconds that its rates are means over.
const RATE_SECONDS: (f64, f64) = (1.0, 3.0);
const MOST_SKEW: f64 = 4.0;
/// The share of the way to the mean. All of it would suit a queue, and none a service that shares its cores.
const PADDING: f32 = 0.8;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Endpoint {
    /// Of its method and path, which may hold a secret.
    pub hash: u32,
    /// In the calm: the log of its median latency in seconds, its mean, and the answers behind them.
    log_median: f32,
    mean: f32,
    calm_answers: f32,
    /// About the lower quartile of its latest latencies, in seconds; 0 before the first.
    recent: f64,
    /// The mean of the same.
    recent_mean: f64,
    /// The evidence that it is slower than in the calm, as a cumulative sum that stays over 0.
    pub slowdown_evidence: f64,
    seen_at: Micros,
    /// The latest start of a request that was answered.
    pub answered_start: Micros,
    /// Requests that have started since its last answer, and the start of the first of them.
    unanswered: u64,
    unanswered_start: Micros,
    /// Starts a second: of late, and in the calm.
    rate: f32,
    calm_rate: f32,
    /// Requests that started after `answered_start` and were lost, and the start of the first of them.
    pub losses: u64,
    pub lost_start: Micros,
    /// No request that started earlier counts as a loss.
    counted_from: Micros,
    /// The most seconds that their clients waited. 0 once another has been answered after longer.
    pub patience: f64,
}

impl Endpoint {
    pub fn is_young(&self, p: &Parameters) -> bool {
        f64::from(self.calm_answers) < p.young_answers
    }

    pub fn is_known(&self, p: &Parameters) -> bool {
        f64::from(self.calm_answers) >= p.first_answers
    }

    /// In seconds.
    pub fn calm_median(&self) -> f64 {
        f64::from(self.log_median).exp()
    }

    /// In seconds.
    pub fn recent_latency(&self) -> f64 {
        self.recent
    }

    pub fn recent_mean(&self) -> f64 {
        self.recent_mean
    }

    /// Its mean latency over its median.
    pub fn skew(&self) -> f64 {
        (f64::from(self.mean) / self.calm_median()).max(1.0)
    }

    /// A larger skew comes from long polls or cache misses, which no test needs to outlast.
    pub fn bounded_skew(&self) -> f64 {
        self.skew().min(MOST_SKEW)
    }

    /// Answers that take longer, in seconds, are slow.
    pub fn slow_from(&self, p: &Parameters) -> f64 {
        self.calm_median() * p.slow_margin.exp()
    }

    /// How long before `instant` its requests began to go unanswered; 0 unless several have.
    pub fn unanswered_for(&self, p: &Parameters, instant: Micros) -> Micros {
        let are_several = self.unanswered as f64 >= p.dear_requests;
        u64::from(are_several) * instant.saturating_sub(self.unanswered_start)
    }

    /// In seconds, and no less than its unanswered requests show.
    pub fn present_latency(&self, p: &Parameters, now: Micros) -> f64 {
        self.recent.max(as_seconds(self.unanswered_for(p, now)))
    }

    pub fn in_flight_at(&self, latency: f64) -> f64 {
        (latency * f64::from(self.rate)).max(self.unanswered as f64)
    }

    /// Whether its rate, or else this latency, is far over the calm's.
    pub fn has_grown(&self, p: &Parameters, latency: f64) -> bool {
        let is_slower = self.is_known(p) && latency > p.grown_factor * f64::from(self.mean);
        is_slower || f64::from(self.rate) > p.grown_factor * f64::from(self.calm_rate)
    }

    /// Whether more of its requests start than did in the calm.
    pub fn is_surging(&self, p: &Parameters) -> bool {
        f64::from(self.rate) > p.surge_factor * f64::from(self.calm_rate)
    }

    pub fn start(&mut self, at: Micros) {
        if self.unanswered == 0 {
            self.unanswered_start = at;
        }
        self.unanswered = self.unanswered.saturating_add(1);
        self.rate += (1.0 / RATE_SECONDS.0) as f32;
    }

    pub fn step(&mut self, seconds: f64, is_calm: bool) {
        self.rate *= (-seconds / RATE_SECONDS.0).exp() as f32;
        if is_calm {
            self.calm_rate +=
                (self.rate - self.calm_rate) * (seconds / RATE_SECONDS.1).min(1.0) as f32;
        }
    }

    pub fn end(&mut self, p: &Parameters, sample: &Sample) {
        let (seconds, started_at) = (as_seconds(sample.held), sample.start.at);
        let is_slow = self.mean > 0.0 && seconds > self.slow_from(p);
        let evidence = match sample.ending {
            Ending::Served => {
                let (quicker, slower) = (p.quicker_weight, p.slower_weight);
                let weight = if seconds < self.recent {
                    quicker
                } else {
                    slower
                };
                self.recent = match self.recent {
                    0.0 => seconds,
                    recent => recent * (seconds / recent).powf(weight),
                };
                self.recent_mean += (seconds - self.recent_mean) * p.mean_weight;
                self.answered_start = self.answered_start.max(started_at);
                if started_at >= self.unanswered_start {
                    self.unanswered = 0;
                }
                if seconds > PATIENT_FACTOR * self.patience {
                    (self.losses, self.patience) = (0, 0.0);
                } else if started_at >= self.lost_start {
                    self.losses = 0;
                }
                if is_slow {
                    p.slow_evidence
                } else {
                    -p.quick_evidence
                }
            }
            // A client that leaves before most answers come says nothing of the service. Nor does one
            // that waited in the queue, unless the service then took far longer than it does for others.
            ending if ending.is_lost() => {
                let patience = seconds + as_seconds(sample.waited);
                if started_at > self.answered_start.max(self.counted_from)
                    && patience > self.recent
                    && (sample.is_lost_in_service()
                        || seconds > p.contrast_factor * self.slow_from(p).max(self.recent))
                {
                    if self.losses == 0 {
                        (self.lost_start, self.patience) = (started_at, 0.0);
                    }
                    self.patience = self.patience.max(patience);
                    self.losses = self.losses.saturating_add(1);
                }
                p.slow_evidence * f64::from(is_slow)
            }
            _ => 0.0,
        };
        self.slowdown_evidence = (self.slowdown_evidence + evidence)
            .min(p.join_evidence)
            .max(0.0);
    }

    /// Takes an answer of the calm. Once it has enough, it takes only those that `is_kept`.
    pub fn learn(&mut self, sample: &Sample, is_kept: bool) {
        if !is_kept && self.calm_answers >= CALM_ANSWERS {
            return;
        }
        let seconds = as_seconds(sample.held) as f32;
        self.calm_answers = (self.calm_answers + 1.0).min(CALM_ANSWERS);
        self.mean += (seconds - self.mean) / self.calm_answers;
        // Steps of a bounded size make it a median, which a rare slow kind of work does not move.
        let step = seconds.ln() - self.log_median;
        self.log_median += match self.calm_answers {
            ..=1.0 => step,
            answers => step.signum() * step.abs().min(2.0 / answers),
        };
    }

    /// Only requests that start from `now` on can count as losses.
    pub fn forget_losses(&mut self, now: Micros) {
        (self.losses, self.counted_from) = (0, now);
    }

    /// Its latency is no sign of a queue, so the next answers set its calm afresh.
    pub fn forget_calm(&mut self) {
        if self.recent > 0.0 {
            let skew = self.skew();
            self.log_median = self.log_median.max(self.recent.ln() as f32);
            self.mean = (skew * self.calm_median()) as f32;
        }
        (self.calm_answers, self.slowdown_evidence) = (self.calm_answers.min(2.0), 0.0);
    }
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Endpoints([Endpoint; ENDPOINTS]);

impl Endpoints {
    /// The place of the endpoint with this hash.
    pub fn find(&self, hash: u32) -> usize {
        self.0.iter().position(|it| it.hash == hash).unwrap_or(0)
    }

    /// The same for a request that starts at `now`. A new endpoint gets an idle place among `free`.
    pub fn visit(&mut self, hash: u32, now: Micros, free: EndpointSet) -> usize {
        let is_idle =
            |it: &Endpoint| it.seen_at == 0 || now.saturating_sub(it.seen_at) > IDLE_AFTER;
        let mut index = self.find(hash);
        let own = self.0.iter_mut().enumerate().skip(1);
        let own = own.filter(|(place, _)| free.contains(*place));
        if index == 0
            && let Some((place, idle)) = own.min_by_key(|(_, it)| it.seen_at)
            && is_idle(idle)
        {
            *idle = Endpoint {
                hash,
                ..Endpoint::zeroed()
            };
            index = place;
        }
        if let Some(endpoint) = self.get_mut(index) {
            endpoint.seen_at = now;
        }
        index
    }

    /// Of the observations of these endpoints, in units of each one's calm median.
    pub fn slowdowns(
        &self,
        set: EndpointSet,
        observations: impl Iterator<Item = Observation>,
    ) -> Distribution {
        self.relative(set, observations, 0.0)
    }

    /// The same, but with a cheap endpoint's requests padded towards the mean of them all. A short wait
    /// behind a dear request multiplies their latency, and would pass for a great loss of throughput.
    pub fn pooled_slowdowns(
        &self,
        set: EndpointSet,
        observations: impl Iterator<Item = Observation>,
    ) -> Distribution {
        let sum = |of: fn(&Endpoint) -> f32| self.among(set).map(|(_, it)| of(it)).sum::<f32>();
        let mean = sum(|it| it.calm_rate * it.mean) / sum(|it| it.calm_rate);
        self.relative(set, observations, mean)
    }

    fn relative(
        &self,
        set: EndpointSet,
        observations: impl Iterator<Item = Observation>,
        padded_to: f32,
    ) -> Distribution {
        let padding = |it: &Endpoint| f64::from(PADDING * (padded_to - it.mean)).max(0.0);
        let units = self.0.map(|it| (it.calm_median(), padding(&it)));
        let included = observations.filter(|it| set.contains(it.endpoint));
        Distribution::of(included.map(|it| {
            let (median, padding) = units.get(it.endpoint).unwrap_or(&(1.0, 0.0));
            Observation {
                seconds: (it.seconds + padding) / (median + padding),
                ..it
            }
        }))
    }

    pub fn get_mut(&mut self, index: usize) -> Option<&mut Endpoint> {
        self.0.get_mut(index)
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &Endpoint)> + Clone {
        self.0.iter().enumerate()
    }

    pub fn among(&self, set: EndpointSet) -> impl Iterator<Item = (usize, &Endpoint)> + Clone {
        self.iter().filter(move |(index, _)| set.contains(*index))
    }

    pub fn among_mut(&mut self, set: EndpointSet) -> impl Iterator<Item = &mut Endpoint> {
        let all = self.0.iter_mut().enumerate();
        all.filter_map(move |(index, it)| set.contains(index).then_some(it))
    }

    pub fn in_use(&self) -> EndpointSet {
        self.those(|_, it| it.seen_at > 0)
    }

    pub fn those(&self, test: impl Fn(usize, &Endpoint) -> bool) -> EndpointSet {
        let bits = self
            .iter()
            .map(|(index, it)| u32::from(test(index, it)) << index);
        EndpointSet(bits.sum())
    }
}

/// Places in the table of endpoints.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct EndpointSet(u32);

impl EndpointSet {
    pub const ALL: Self = Self(u32::MAX);

    pub fn only(index: usize) -> Self {
        Self(1 << (index % ENDPOINTS))
    }

    pub fn iter(self) -> impl Iterator<Item = usize> {
        (0..ENDPOINTS).filter(move |&index| self.contains(index))
    }

    pub fn contains(self, index: usize) -> bool {
        index < ENDPOINTS && self.0 >> index & 1 == 1
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}
