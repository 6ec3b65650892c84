//! When a load's requests arrive, and what they look like.

use std::rc::Rc;

use fastrand::Rng;
use spillway::request::FixedAttributes;
use spillway::time::Micros;

use crate::random::{exponential, weighted};
use crate::scenario::{Load, Scenario, Seconds, micros};

/// A request's headers and attributes.
pub struct Head {
    pub headers: Vec<(String, String)>,
    pub attributes: FixedAttributes,
}

/// Heads are kept for this many callers of a load, and built anew for the rest.
const KEPT_HEADS: u32 = 256;

pub struct Clients {
    pub load: Load,
    index: usize,
    upstream: String,
    rng: Rng,
    heads: Vec<Rc<Head>>,
    /// The last arrival, the index of the next rate to take effect, and what is left of a burst.
    clock: Seconds,
    next_rate: usize,
    burst: u32,
}

impl Clients {
    pub fn new(scenario: &Scenario, index: usize, rng: Rng) -> Self {
        let load = scenario.loads[index].clone();
        let kept = load.callers.min(KEPT_HEADS);
        let mut clients = Self {
            upstream: scenario.services[load.service].name.clone(),
            load,
            index,
            rng,
            heads: Vec::new(),
            clock: 0.0,
            next_rate: 0,
            burst: 0,
        };
        clients.heads = (0..kept).map(|caller| clients.head(caller, 1)).collect();
        clients
    }

    pub fn next_arrival(&mut self) -> Option<Micros> {
        while self.burst == 0 {
            let (past, future) = self.load.rates.split_at(self.next_rate);
            let per_second = past.last().map_or(0.0, |rate| rate.per_second);
            self.clock += exponential(&mut self.rng) / per_second;
            match future.first() {
                Some(rate) if rate.at <= self.clock => {
                    (self.clock, self.burst) = (rate.at, rate.burst);
                    self.next_rate += 1;
                }
                _ => return self.clock.is_finite().then(|| micros(self.clock)),
            }
        }
        self.burst -= 1;
        Some(micros(self.clock))
    }

    pub fn pick_caller(&mut self) -> u32 {
        self.rng.u32(..self.load.callers.max(1))
    }

    /// A proxy, and a thread in it.
    pub fn pick_route(&mut self, scenario: &Scenario) -> (usize, usize) {
        let proxy = weighted(&mut self.rng, &self.load.proxy_weights, scenario.proxies);
        let thread = weighted(&mut self.rng, &self.load.thread_weights, scenario.threads);
        (proxy, thread)
    }

    /// `attempt` counts from 1.
    pub fn head(&self, caller: u32, attempt: u32) -> Rc<Head> {
        if let Some(head) = self.heads.get(caller as usize).filter(|_| attempt == 1) {
            return Rc::clone(head);
        }
        let load = &self.load;
        let mut headers = vec![
            (":method".to_owned(), load.method.clone()),
            (":path".to_owned(), load.path.clone()),
            (":authority".to_owned(), self.upstream.clone()),
        ];
        let named = load.headers.iter();
        headers.extend(named.map(|(name, value)| (name.to_lowercase(), value.clone())));
        if let Some(name) = &load.caller_header {
            headers.push((name.to_lowercase(), format!("{}-{caller}", load.name)));
        }
        if attempt > 1 {
            headers.push(("x-envoy-attempt-count".into(), attempt.to_string()));
        }
        let [_, high, middle, low] = caller.to_be_bytes();
        let address = format!("{}.{high}.{middle}.{low}:40000", 10 + self.index % 200);
        let attributes = FixedAttributes::default()
            .with("source.address", address)
            .with("xds.cluster_name", self.upstream.as_str());
        Rc::new(Head {
            headers,
            attributes,
        })
    }
}
