//! The five algorithms. Each is a value that is loaded for one instant, changed and saved.

mod fixed_window;
mod leaky_bucket;
mod sliding_counter;
mod sliding_log;
mod token_bucket;

use smallvec::SmallVec;

use crate::policy::{Quota, RateAlgorithm};
use crate::time::Micros;
use fixed_window::FixedWindow;
use leaky_bucket::LeakyBucket;
use sliding_counter::SlidingCounter;
use sliding_log::SlidingLog;
use token_bucket::TokenBucket;

/// What one caller has spent of one quota. Amounts are in the quota's units, of which a request
/// takes `cost`.
pub trait Bucket {
    /// The most that `remaining` can be.
    fn capacity(&self) -> u32;

    fn remaining(&self) -> u32;

    /// How long until `amount` remains, which is above `remaining` and at most `capacity`.
    fn wait_for(&self, amount: u32) -> Micros;

    /// How long a request that is admitted now must be held.
    fn delay(&self) -> Micros {
        0
    }

    /// Spends the quota's cost, which must remain.
    fn take(&mut self) -> Mark;

    /// Undoes as much of an earlier `take` as time has not undone already.
    fn give_back(&mut self, mark: Mark);

    fn save(&self) -> Saved<State>;
}

/// The instant by which an algorithm recognises one of its charges.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark(Micros);

/// Only a log's state needs the heap.
pub type State = SmallVec<[u8; 8]>;

/// A bucket at rest. The default is one that was never used.
#[derive(Clone, Copy, Debug, Default)]
pub struct Saved<S> {
    /// From this instant the bucket is as good as new, and can be forgotten.
    pub idle_at: Micros,
    pub state: S,
}

impl Saved<State> {
    fn new(idle_at: Micros, state: impl bytemuck::Pod) -> Self {
        let state = State::from_slice(bytemuck::bytes_of(&state));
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

/// Lends out the bucket that `saved` has become by `now`.
pub fn with_bucket<T>(
    algorithm: RateAlgorithm,
    quota: Quota,
    saved: Saved<&[u8]>,
    now: Micros,
    act: impl FnOnce(&mut dyn Bucket) -> T,
) -> T {
    let saved = if saved.idle_at > now {
        saved
    } else {
        Saved::default()
    };
    let bucket: &mut dyn Bucket = match algorithm {
        RateAlgorithm::TokenBucket => &mut TokenBucket::load(quota, saved, now),
        RateAlgorithm::LeakyBucket => &mut LeakyBucket::load(quota, saved, now),
        RateAlgorithm::FixedWindow => &mut FixedWindow::load(quota, saved, now),
        RateAlgorithm::SlidingWindowLog => &mut SlidingLog::load(quota, saved, now),
        RateAlgorithm::SlidingWindowCounter => &mut SlidingCounter::load(quota, saved, now),
    };
    act(bucket)
}

/// An amount times a span, which can pass 64 bits for a large monthly quota.
fn product(amount: u32, span: Micros) -> u128 {
    u128::from(amount) * u128::from(span)
}

fn saturate(wide: u128) -> u64 {
    u64::try_from(wide).unwrap_or(u64::MAX)
}

/// What is left of `whole` after `spent`.
fn left_of(whole: u32, spent: u128) -> u32 {
    whole.saturating_sub(u32::try_from(spent).unwrap_or(u32::MAX))
}
