//! The five algorithms. Each is a value that is loaded for one instant, changed and saved.

mod fixed_window;
mod leaky_bucket;
mod sliding_counter;
mod sliding_log;
mod token_bucket;

use smallvec::SmallVec;

use crate::policy::RateAlgorithm;
use crate::time::Micros;
use fixed_window::FixedWindow;
use leaky_bucket::LeakyBucket;
use sliding_counter::SlidingCounter;
use sliding_log::SlidingLog;
use token_bucket::TokenBucket;

/// What one caller has spent of one quota, and when that stops counting.
///
/// A bucket does not know its capacity. Spending past it is a debt, which time repays at the
/// bucket's rate.
pub trait Bucket {
    fn rate(&self) -> Rate;

    /// Switches to another rate, keeping what has been spent.
    fn set_rate(&mut self, rate: Rate);

    /// What still counts against the caller.
    fn spent(&self) -> u32;

    /// How long until `spent` has fallen to `target`, if nothing more is taken.
    fn time_until_spent(&self, target: u32) -> Micros;

    /// How long a request that is admitted now must be held.
    fn delay(&self) -> Micros {
        0
    }

    fn take(&mut self, amount: u32) -> ChargeTag;

    /// Returns `amount` of an earlier `take`, or as much of it as time has not returned already.
    fn give_back(&mut self, tag: ChargeTag, amount: u32);

    fn save(&self) -> Saved<StateBytes>;
}

/// `limit` in each `period`. Neither is 0.
///
/// A saved bucket begins with its rate, so that a policy with other figures can still read it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    pub limit: u32,
    pub period: Micros,
}

impl Rate {
    fn split_from(state: &[u8]) -> Option<(Self, &[u8])> {
        let (limit, rest) = state.split_first_chunk()?;
        let (period, rest) = rest.split_first_chunk()?;
        let (limit, period) = (u32::from_le_bytes(*limit), Micros::from_le_bytes(*period));
        (limit > 0 && period > 0).then_some((Self { limit, period }, rest))
    }

    fn periods(self, count: u32) -> Micros {
        self.period.saturating_mul(count.into())
    }

    /// How many windows after the current one a debt reaches into.
    fn windows_owed(self, spent: u32) -> u32 {
        spent.saturating_sub(1) / self.limit
    }

    /// What is left of `spent` once so many windows have each repaid the limit.
    fn repay(self, spent: u32, windows: u32) -> u32 {
        spent.saturating_sub(self.limit.saturating_mul(windows))
    }

    /// How many window ends lie between `first_end` and `now`, both included.
    fn windows_ended(self, first_end: Micros, now: Micros) -> u32 {
        now.checked_sub(first_end)
            .map_or(0, |since| to_amount(u128::from(since / self.period) + 1))
    }

    /// Where a window that ends at `ends_at` ends under a new period. It keeps its start if it
    /// grows, and has at most one new period left if it shrinks.
    fn window_end_under(self, new: Self, ends_at: Micros, now: Micros) -> Micros {
        let grown = ends_at.saturating_add(new.period.saturating_sub(self.period));
        grown.min(now.saturating_add(new.period))
    }
}

/// The instant by which an algorithm recognises one of its charges.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChargeTag(Micros);

/// Only a log's state needs the heap.
pub type StateBytes = SmallVec<[u8; 20]>;

/// A bucket at rest. The default is one that was never used.
#[derive(Clone, Copy, Debug, Default)]
pub struct Saved<S> {
    /// From this instant the bucket is as good as new, and can be forgotten.
    pub idle_at: Micros,
    pub state: S,
}

impl Saved<StateBytes> {
    fn new(idle_at: Micros, rate: Rate, own_state: &[u8]) -> Self {
        let mut state = StateBytes::from_slice(&rate.limit.to_le_bytes());
        state.extend_from_slice(&rate.period.to_le_bytes());
        state.extend_from_slice(own_state);
        Self { idle_at, state }
    }

    pub fn as_ref(&self) -> Saved<&[u8]> {
        let (idle_at, state) = (self.idle_at, self.state.as_slice());
        Saved { idle_at, state }
    }
}

impl Saved<&[u8]> {
    /// All zeroes if there is no state, or not one of this size.
    pub fn read<T: bytemuck::Pod>(&self) -> T {
        bytemuck::try_pod_read_unaligned(self.state).unwrap_or(T::zeroed())
    }
}

/// Lends out the bucket that `saved` has become by `now`, at the rate that it was saved with. An
/// idle or unreadable one is replaced by a new one with `rate_if_new`.
pub fn with_bucket<T>(
    algorithm: RateAlgorithm,
    rate_if_new: Rate,
    saved: Saved<&[u8]>,
    now: Micros,
    act: impl FnOnce(&mut dyn Bucket) -> T,
) -> T {
    let (rate, saved) = match Rate::split_from(saved.state) {
        Some((rate, state)) if saved.idle_at > now => (rate, Saved { state, ..saved }),
        _ => (rate_if_new, Saved::default()),
    };
    let bucket: &mut dyn Bucket = match algorithm {
        RateAlgorithm::TokenBucket => &mut TokenBucket::load(rate, saved, now),
        RateAlgorithm::LeakyBucket => &mut LeakyBucket::load(rate, saved, now),
        RateAlgorithm::FixedWindow => &mut FixedWindow::load(rate, saved, now),
        RateAlgorithm::SlidingWindowLog => &mut SlidingLog::load(rate, saved, now),
        RateAlgorithm::SlidingWindowCounter => &mut SlidingCounter::load(rate, saved, now),
    };
    act(bucket)
}

/// An amount times a span, which can pass 64 bits for a large monthly quota.
fn product(amount: u32, span: Micros) -> u128 {
    u128::from(amount) * u128::from(span)
}

fn to_span(wide: u128) -> Micros {
    Micros::try_from(wide).unwrap_or(Micros::MAX)
}

fn to_amount(wide: u128) -> u32 {
    u32::try_from(wide).unwrap_or(u32::MAX)
}
