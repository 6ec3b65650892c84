mod algorithms;
mod costs;
mod edits;
mod models;
mod races;
mod rules;
mod table;

use super::{Limiter, Receipt, Throttle};
use crate::Context;
use crate::policy::Policy;
use crate::policy::testing::policy;
use crate::request::{Attribute, FixedAttributes, Request};
use crate::store::{Namespace, Secret};
use crate::telemetry::Pending;
use crate::testing::World;

pub type Headers<'a> = &'a [(&'a str, &'a str)];

const ALGORITHMS: [&str; 5] = [
    "token_bucket",
    "leaky_bucket",
    "fixed_window",
    "sliding_window_log",
    "sliding_window_counter",
];

/// A worker's limiter, whose callers are named by `x-caller`.
pub struct Guard {
    pub policy: Policy,
    pub limiter: Limiter,
}

impl Guard {
    pub fn new(yaml: &str) -> Self {
        let policy = policy(&format!("caller: [{{header: x-caller}}]\n{yaml}"));
        let limiter = Limiter::new(&Namespace::new("shop"), Secret([1, 2]), &policy);
        Self { policy, limiter }
    }

    /// One rule with these fields.
    pub fn of_rule(fields: &str) -> Self {
        Self::new(&format!("rate_limits: [{{name: api, {fields}}}]"))
    }

    /// One rule that admits `count` at one instant, and that many a minute.
    fn admitting(count: u32, algorithm: &str, more: &str) -> Self {
        let burst = count - u32::from(algorithm == "leaky_bucket");
        Self::of_rule(&format!(
            "algorithm: {algorithm}, limit: {count}, burst: {burst}, period: 1m, {more}"
        ))
    }

    pub fn charge(&mut self, cx: &mut Context, headers: Headers) -> Result<Receipt, Throttle> {
        let Self { policy, limiter } = self;
        with_request(policy, headers, |request| {
            limiter.charge(cx, policy, request)
        })
    }

    pub fn call(&mut self, world: &mut World, caller: &str) -> Result<Receipt, Throttle> {
        self.charge(&mut world.context(), &[("x-caller", caller)])
    }

    /// How many pass, of so many at one instant.
    fn passed(&mut self, world: &mut World, headers: Headers, sent: usize) -> usize {
        let passes = |_: &usize| self.charge(&mut world.context(), headers).is_ok();
        (0..sent).filter(passes).count()
    }
}

/// The made-up header `peer` gives the client's address.
pub fn with_request<T>(policy: &Policy, headers: Headers, act: impl FnOnce(&Request) -> T) -> T {
    let peer = headers.iter().find(|(name, _)| *name == "peer");
    let peer = peer.map_or("10.0.0.1:5000", |(_, address)| address);
    let attributes = FixedAttributes::default().with(Attribute::SourceAddress, peer);
    let headers: Vec<_> = headers
        .iter()
        .map(|(name, value)| (name.as_bytes(), value.as_bytes()))
        .collect();
    act(&Request::new(&headers, &attributes, &policy.identity))
}

/// The sum of the counters of this name, which clears all stats.
pub fn take_count(world: &mut World, name: &str) -> u64 {
    let mut sum = 0;
    world.stats.flush(|series| match series.pending {
        Pending::Counter(count) if series.name == name => sum += count,
        _ => {}
    });
    sum
}
