//! Each algorithm as its textbook states it, worked out afresh from every admitted request.

use crate::policy::{Quota, RateAlgorithm};
use crate::time::Micros;

#[derive(Clone)]
pub struct Model {
    pub algorithm: RateAlgorithm,
    pub quota: Quota,
    pub admitted: Vec<Micros>,
}

impl Model {
    pub fn admits(&self, now: Micros) -> bool {
        let Quota {
            limit,
            period,
            burst,
            cost,
        } = self.quota;
        let spent = match self.algorithm {
            RateAlgorithm::TokenBucket => return self.tokens(now) >= scaled(cost, period),
            RateAlgorithm::LeakyBucket => return self.work_ahead(now) <= scaled(burst, period),
            RateAlgorithm::FixedWindow => self.spent_since(self.window_start(now)),
            RateAlgorithm::SlidingWindowLog => self.spent_since(now + 1 - period),
            RateAlgorithm::SlidingWindowCounter => self.estimate(now),
        };
        spent + u64::from(cost) <= limit.into()
    }

    /// When a request that is admitted now leaves, if not at once.
    pub fn departure(&self, now: Micros) -> Option<Micros> {
        let delay = self.work_ahead(now).div_ceil(self.quota.limit.into()) as Micros;
        (self.algorithm == RateAlgorithm::LeakyBucket && delay > 0).then_some(now + delay)
    }

    /// Times the period, to stay whole.
    fn tokens(&self, now: Micros) -> u128 {
        let Quota {
            limit,
            period,
            burst,
            cost,
        } = self.quota;
        let refill = |tokens: u128, span| (tokens + scaled(limit, span)).min(scaled(burst, period));
        let (mut tokens, mut last) = (scaled(burst, period), 0);
        for &at in &self.admitted {
            tokens = refill(tokens, at - last) - scaled(cost, period);
            last = at;
        }
        refill(tokens, now - last)
    }

    /// How long until the outlet is free, times the limit.
    fn work_ahead(&self, now: Micros) -> u128 {
        let Quota {
            limit,
            period,
            cost,
            ..
        } = self.quota;
        let leave = |free: u128, &at| free.max(scaled(limit, at)) + scaled(cost, period);
        self.admitted
            .iter()
            .fold(0, leave)
            .saturating_sub(scaled(limit, now))
    }

    fn window_start(&self, now: Micros) -> Micros {
        let open = |start, at| {
            if at - start < self.quota.period {
                start
            } else {
                at
            }
        };
        self.admitted.iter().copied().chain([now]).fold(0, open)
    }

    fn estimate(&self, now: Micros) -> u64 {
        let period = self.quota.period;
        let follow = |start: Micros, at: Micros| match (at - start) / period {
            0 => start,
            1 => start + period,
            _ => at,
        };
        let start = self.admitted.iter().copied().chain([now]).fold(0, follow);
        let current = self.spent_since(start);
        let previous = self.spent_since(start - period) - current;
        let overlap = period - (now - start);
        current + (u128::from(previous) * u128::from(overlap) / u128::from(period)) as u64
    }

    fn spent_since(&self, start: Micros) -> u64 {
        let since = self.admitted.iter().filter(|&&at| at >= start);
        since.count() as u64 * u64::from(self.quota.cost)
    }
}

fn scaled(amount: u32, span: Micros) -> u128 {
    u128::from(amount) * u128::from(span)
}
