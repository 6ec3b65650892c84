//! Rate limit services as their documentation and source describe them.

use std::collections::HashMap;

use spillway::fleet::quota::wire::{
    self, CurrentLimit, DescriptorStatus, Duration, Pair, RateLimitRequest, RateLimitResponse,
};
use spillway::time::{Micros, SECOND};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Server {
    /// envoyproxy/ratelimit: windows follow the clock, and a refused call counts in full.
    Envoyproxy,
    /// A window opens with its first hit, a refused call is free, and the check is apart from the
    /// update, so simultaneous calls can pass the limit.
    Limitador,
    /// The same without `--rate-limit-headers`, which is its default.
    SilentLimitador,
}

impl Server {
    pub const ALL: [Self; 3] = [Self::Envoyproxy, Self::Limitador, Self::SilentLimitador];
}

/// The limit of each descriptor.
#[derive(Clone, Copy, Debug)]
pub struct Limit {
    pub hits: u32,
    /// A whole number of seconds.
    pub period: Micros,
}

pub struct Service {
    server: Server,
    limit: Limit,
    counters: HashMap<String, Counter>,
}

#[derive(Clone, Copy, Default)]
struct Counter {
    hits: u32,
    ends_at: Micros,
}

/// Hits that have been allowed and not yet counted.
pub struct Update {
    key: String,
    hits: u32,
}

impl Service {
    pub fn new(server: Server, limit: Limit) -> Self {
        let counters = HashMap::new();
        Self {
            server,
            limit,
            counters,
        }
    }

    pub fn check(
        &mut self,
        request: &RateLimitRequest,
        now: Micros,
    ) -> (RateLimitResponse, Option<Update>) {
        let key = format!("{:?}", request.descriptors);
        let (counter, hits) = (self.counter(&key, now), request.hits_addend);
        let left = self.limit.hits.saturating_sub(counter.hits);
        let granted = hits <= left;
        let mut response = RateLimitResponse {
            overall_code: if granted { wire::OK } else { wire::OVER_LIMIT },
            ..RateLimitResponse::default()
        };
        let (update, reset) = (Update { key, hits }, counter.ends_at - now);
        match self.server {
            Server::Envoyproxy => {
                self.update(update, now);
                response.statuses = vec![self.status(left.saturating_sub(hits), reset)];
                return (response, None);
            }
            Server::Limitador => {
                let remaining = if granted { left - hits } else { left };
                response.response_headers_to_add = self.headers(remaining, reset);
            }
            Server::SilentLimitador => {}
        }
        (response, granted.then_some(update))
    }

    pub fn update(&mut self, Update { key, hits }: Update, now: Micros) {
        let mut counter = self.counter(&key, now);
        counter.hits += hits;
        self.counters.insert(key, counter);
    }

    fn counter(&self, key: &str, now: Micros) -> Counter {
        let period = self.limit.period;
        let ends_at = match self.server {
            Server::Envoyproxy => (now + 1).next_multiple_of(period),
            _ => now + period,
        };
        let open = self
            .counters
            .get(key)
            .filter(|counter| now < counter.ends_at);
        open.copied().unwrap_or(Counter { hits: 0, ends_at })
    }

    fn status(&self, limit_remaining: u32, reset: Micros) -> DescriptorStatus {
        const UNIT_SECOND: i32 = 1;
        DescriptorStatus {
            current_limit: Some(CurrentLimit {
                requests_per_unit: self.limit.hits,
                unit: UNIT_SECOND,
                unit_multiplier: Some((self.limit.period / SECOND) as u32),
            }),
            limit_remaining,
            duration_until_reset: Some(Duration {
                seconds: reset.div_ceil(SECOND) as i64,
            }),
        }
    }

    fn headers(&self, remaining: u32, reset: Micros) -> Vec<Pair> {
        let (hits, seconds) = (self.limit.hits, self.limit.period / SECOND);
        vec![
            Pair::new("X-RateLimit-Limit", format!("{hits}, {hits};w={seconds}")),
            Pair::new("X-RateLimit-Remaining", remaining.to_string()),
            Pair::new("X-RateLimit-Reset", (reset / SECOND).to_string()),
        ]
    }
}
