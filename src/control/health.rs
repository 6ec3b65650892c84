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
}

/// Health covers the period in progress and the one before it.
const PERIOD: Micros = 2 * SECOND;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Recent {
    period: u64,
    current: Tally,
    previous: Tally,
}

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
struct Tally {
    arrived: u32,
    shed: u32,
    ended: u32,
    failed: u32,
    latencies: Histogram,
}

impl Recent {
    pub fn absorb(&mut self, report: &Report) {
        self.advance(report.at);
        let tally = &mut self.current;
        tally.arrived = tally.arrived.saturating_add(report.arrived);
        tally.shed = tally.shed.saturating_add(report.shed);
        for sample in report.telling_samples() {
            let has_failed = matches!(
                sample.ending,
                Ending::Failed | Ending::Overloaded | Ending::TimedOut
            );
            tally.ended = tally.ended.saturating_add(1);
            tally.failed = tally.failed.saturating_add(has_failed.into());
            tally.latencies.record(sample.latency);
        }
    }

    pub fn health(mut self, now: Micros) -> Health {
        self.advance(now);
        let mut tally = self.current;
        tally.add(&self.previous);
        Health {
            latency_p95: tally.latencies.quantile(0.95),
            latency_p99: tally.latencies.quantile(0.99),
            shed_ratio: ratio(tally.shed, tally.arrived),
            error_ratio: ratio(tally.failed, tally.ended),
        }
    }

    fn advance(&mut self, now: Micros) {
        let period = now / PERIOD;
        self.previous = match period.saturating_sub(self.period) {
            0 => return,
            1 => self.current,
            _ => Tally::default(),
        };
        self.current = Tally::default();
        self.period = period;
    }
}

/// A waiter can be shed in a later period than it arrived in, so `part` may exceed `whole`.
fn ratio(part: u32, whole: u32) -> f64 {
    f64::from(part) / f64::from(whole.max(part).max(1))
}

impl Tally {
    fn add(&mut self, other: &Self) {
        self.arrived = self.arrived.saturating_add(other.arrived);
        self.shed = self.shed.saturating_add(other.shed);
        self.ended = self.ended.saturating_add(other.ended);
        self.failed = self.failed.saturating_add(other.failed);
        for (sum, count) in self.latencies.0.iter_mut().zip(other.latencies.0) {
            *sum = sum.saturating_add(count);
        }
    }
}

/// Four buckets to each doubling, from 128 µs to over two minutes.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct Histogram([u32; BUCKETS]);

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
            *count = count.saturating_add(1);
        }
    }

    const fn lower_edge(bucket: usize) -> Micros {
        (4 + bucket as u64 % 4) << (bucket as u32 / 4 + FIRST_OCTAVE - 2)
    }

    /// Interpolated within its bucket; 0 with no samples.
    fn quantile(&self, share: f64) -> Micros {
        let counts = self.0.iter().map(|&count| f64::from(count));
        let mut rank = counts.clone().sum::<f64>() * share;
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
