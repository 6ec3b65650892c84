//! A pool's latency and failures over the last few seconds, for triggers and the dashboard.

use bytemuck::{Pod, Zeroable};

use super::{Ending, Report};
use crate::time::{Micros, SECOND};

/// All zero while the pool is idle.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Health {
    pub latency_p95: Micros,
    pub latency_p99: Micros,
    pub shed_ratio: f64,
    pub error_ratio: f64,
    /// How many requests the shed ratio rests on, and how many the other figures do.
    pub arrived: f64,
    pub ended: f64,
    /// The latency that the slowest few requests all reached.
    pub slowest_few: Micros,
}

/// A figure is chance unless it rests on this many requests, and `FEW` of them were bad.
const ENOUGH: f32 = 20.0;
const FEW: f64 = 5.0;

/// The figures that a trigger may act on.
impl Health {
    pub fn confirmed_shed_ratio(&self) -> Option<f64> {
        confirmed(self.shed_ratio, self.arrived)
    }

    pub fn confirmed_error_ratio(&self) -> Option<f64> {
        confirmed(self.error_ratio, self.ended)
    }

    /// For one of the percentiles, which among 20 requests is only the slowest one.
    pub fn confirmed_latency(&self, percentile: Micros) -> Option<Micros> {
        is_enough(self.ended).then(|| percentile.min(self.slowest_few))
    }
}

fn confirmed(ratio: f64, requests: f64) -> Option<f64> {
    (is_enough(requests) && (ratio * requests).round() >= FEW).then_some(ratio)
}

fn is_enough(requests: f64) -> bool {
    requests.round() >= ENOUGH.into()
}

/// Health covers the period in progress and the one before it.
const PERIOD: Micros = 2 * SECOND;
/// After so many periods with no request, the earlier ones say nothing of the next.
const IDLE_PERIODS: u64 = 5;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Recent {
    period: u64,
    /// The last period in which a request arrived or ended.
    active_period: u64,
    current: Counts,
    previous: Counts,
    /// Requests of the quiet periods before those, to make up enough where they hold too few.
    earlier: Counts,
}

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
struct Counts {
    arrived: f32,
    shed: f32,
    ended: f32,
    failed: f32,
    latencies: Histogram,
}

impl Recent {
    pub fn absorb(&mut self, report: &Report) {
        self.advance(report.at);
        let counts = &mut self.current;
        counts.arrived += report.arrived as f32;
        counts.shed += report.shed as f32;
        for sample in report.telling_samples() {
            let has_failed = matches!(
                sample.ending,
                Ending::Failed | Ending::Overloaded | Ending::TimedOut
            );
            counts.ended += 1.0;
            counts.failed += f32::from(has_failed);
            counts.latencies.record(sample.latency);
        }
        if counts.arrived + counts.shed + counts.ended > 0.0 {
            self.active_period = self.period;
        }
    }

    pub fn health(mut self, now: Micros) -> Health {
        self.advance(now);
        if self.period.saturating_sub(self.active_period) > 1 {
            return Health::default();
        }
        let mut counts = self.current;
        counts.add(&self.previous, 1.0, 1.0);
        counts.fill_from(&self.earlier);
        let ended = f64::from(counts.ended);
        Health {
            latency_p95: counts.latencies.at_rank(0.95 * ended),
            latency_p99: counts.latencies.at_rank(0.99 * ended),
            shed_ratio: ratio(counts.shed, counts.arrived),
            error_ratio: ratio(counts.failed, counts.ended),
            arrived: counts.arrived.max(counts.shed).into(),
            ended,
            slowest_few: counts.latencies.at_rank(ended - FEW + 0.5),
        }
    }

    fn advance(&mut self, now: Micros) {
        let period = now / PERIOD;
        for _ in 0..period.saturating_sub(self.period).min(2) {
            let mut leaving =
                std::mem::replace(&mut self.previous, std::mem::take(&mut self.current));
            // A busy period has had its say, and must not fire a trigger again at the next request.
            if leaving.arrived.max(leaving.ended) >= ENOUGH {
                self.earlier = Counts::default();
            } else {
                leaving.fill_from(&self.earlier);
                self.earlier = leaving;
            }
        }
        self.period = self.period.max(period);
        if self.period.saturating_sub(self.active_period) > IDLE_PERIODS {
            self.earlier = Counts::default();
        }
    }
}

/// A waiter can be shed in a later period than it arrived in, so `part` may exceed `whole`.
fn ratio(part: f32, whole: f32) -> f64 {
    f64::from(part) / f64::from(whole.max(part).max(1.0))
}

impl Counts {
    /// Adds as much of `older` as it takes to have enough requests.
    fn fill_from(&mut self, older: &Self) {
        let share = |have: f32, there: f32| ((ENOUGH - have) / there.max(1.0)).clamp(0.0, 1.0);
        self.add(
            older,
            share(self.arrived, older.arrived),
            share(self.ended, older.ended),
        );
    }

    /// Adds these shares of the other's arrivals and of its endings.
    fn add(&mut self, other: &Self, arrivals: f32, endings: f32) {
        self.arrived += arrivals * other.arrived;
        self.shed += arrivals * other.shed;
        self.ended += endings * other.ended;
        self.failed += endings * other.failed;
        for (sum, count) in self.latencies.0.iter_mut().zip(other.latencies.0) {
            *sum += endings * count;
        }
    }
}

/// Four buckets to each doubling, from 128 µs to over two minutes.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct Histogram([f32; BUCKETS]);

const BUCKETS: usize = 80;
const FIRST_OCTAVE: u32 = 7;

impl Default for Histogram {
    fn default() -> Self {
        Self::zeroed()
    }
}

impl Histogram {
    fn record(&mut self, latency: Micros) {
        let latency = latency.clamp(Self::lower_edge(0), Self::lower_edge(BUCKETS - 1));
        let octave = latency.ilog2();
        let quarter = (latency >> (octave - 2)) as u32 & 3;
        let bucket = (octave - FIRST_OCTAVE) * 4 + quarter;
        if let Some(count) = self.0.get_mut(bucket as usize) {
            *count += 1.0;
        }
    }

    const fn lower_edge(bucket: usize) -> Micros {
        (4 + bucket as u64 % 4) << (bucket as u32 / 4 + FIRST_OCTAVE - 2)
    }

    /// The latency that `rank` samples are below, interpolated within its bucket; 0 with no samples.
    fn at_rank(&self, rank: f64) -> Micros {
        let counts = self.0.iter().map(|&count| f64::from(count));
        let mut rank = rank.max(0.0);
        for (bucket, count) in counts.enumerate() {
            if count > 0.0 && rank <= count {
                let (low, high) = (Self::lower_edge(bucket), Self::lower_edge(bucket + 1));
                return low + ((high - low) as f64 * rank / count) as Micros;
            }
            rank -= count;
        }
        0
    }
}
