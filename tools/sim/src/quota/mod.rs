//! A fleet of proxies that share quotas through a model rate limit service.
//!
//! Only the stages that quotas touch run here, without pools or ticks, so a thousand proxies are
//! quick to play.

mod service;

pub use service::{Limit, Server};

use std::collections::HashMap;
use std::rc::Rc;

use fastrand::Rng;
use prost::Message;
use spillway::fleet::quota::wire::RateLimitRequest;
use spillway::fleet::quota::{QuotaVerdict, Quotas};
use spillway::policy::Policy;
use spillway::rate::Limiter;
use spillway::request::{FixedAttributes, Request};
use spillway::store::{MemoryStore, Namespace, Secret};
use spillway::telemetry::Stats;
use spillway::time::{MILLISECOND, Micros, SECOND};
use spillway::{Call, CallId, CallReply, Context, Effect, RequestId};

use crate::agenda::Agenda;
use crate::random::{exponential, lognormal, weighted};
use service::{Service, Update};

const WORKERS: usize = 4;
/// The mean time of each of a call's three legs: there, to Redis, and back.
const LEG: Micros = MILLISECOND / 2;
const POLICY: &str = r#"{
    "caller": [{"header": "x-caller"}],
    "rate_limits": [{"name": "api", "scope": "fleet", "limit": 1000000}],
    "fleet": {"rate_limit_service": {"cluster": "ratelimit", "domain": "shop"}}
}"#;

/// Poisson arrivals, each from a random caller to a random worker.
#[derive(Clone, Debug)]
pub struct Demand {
    pub per_second: f64,
    pub duration: Micros,
    pub callers: u32,
    /// How the proxies share it; evenly if empty.
    pub shares: Vec<f64>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub offered: u64,
    pub served: u64,
    /// Requests that were paused for an answer.
    pub waited: u64,
    pub calls: u64,
}

pub struct Fleet {
    policy: Rc<Policy>,
    service: Service,
    stores: Vec<MemoryStore>,
    /// `WORKERS` for each proxy in turn, made at their first request.
    workers: HashMap<usize, (Quotas, Limiter)>,
    agenda: Agenda<Event>,
    now: Micros,
    rng: Rng,
    stats: Stats,
    next_request: RequestId,
    tally: Tally,
}

enum Event {
    Check(Caller, RateLimitRequest),
    Update(Update),
    Reply(Caller, CallReply),
}

#[derive(Clone, Copy)]
struct Caller {
    worker: usize,
    call: u64,
}

impl Fleet {
    pub fn new(proxies: usize, server: Server, limit: Limit) -> Self {
        let policy = Policy::from_plugin_config(POLICY.as_bytes()).expect("a valid policy");
        Self {
            policy: Rc::new(policy),
            service: Service::new(server, limit),
            stores: (0..proxies).map(|_| MemoryStore::default()).collect(),
            workers: HashMap::new(),
            agenda: Agenda::new(),
            now: 1_000 * limit.period,
            rng: Rng::with_seed(1),
            stats: Stats::default(),
            next_request: 0,
            tally: Tally::default(),
        }
    }

    /// Goes on from where the last demand ended.
    pub fn play(&mut self, demand: &Demand) -> Tally {
        let end = self.now + demand.duration;
        let mut next = self.now as f64;
        loop {
            next += exponential(&mut self.rng) / demand.per_second * SECOND as f64;
            self.run_until(end.min(next as Micros));
            if self.now == end {
                return std::mem::take(&mut self.tally);
            }
            let proxy = weighted(&mut self.rng, &demand.shares, self.stores.len());
            let caller = self.rng.u32(..demand.callers);
            self.arrive(proxy, caller);
        }
    }

    /// So many requests of one caller at one instant, to the proxies in turn.
    pub fn burst(&mut self, requests: usize) -> Tally {
        for index in 0..requests {
            self.arrive(index % self.stores.len(), 0);
        }
        while let Some(at) = self.agenda.next_due() {
            self.run_until(at);
        }
        std::mem::take(&mut self.tally)
    }

    fn arrive(&mut self, proxy: usize, caller: u32) {
        self.next_request += 1;
        let (id, policy) = (self.next_request, Rc::clone(&self.policy));
        let (name, attributes) = (caller.to_string(), FixedAttributes::default());
        let headers = [(&b"x-caller"[..], name.as_bytes())];
        let request = Request::new(&headers, &attributes, &policy.identity);
        let worker = proxy * WORKERS + self.rng.usize(..WORKERS);
        let verdict = self.context(worker, |cx, quotas, _| quotas.charge(cx, id, &request));
        self.tally.offered += 1;
        self.tally.waited += u64::from(verdict.is_none());
        self.count(verdict);
    }

    fn run_until(&mut self, end: Micros) {
        while let Some(at) = self.agenda.next_due().filter(|&at| at <= end) {
            self.now = at;
            match self.agenda.take_due(at).expect("an event is due") {
                Event::Check(caller, request) => self.check(caller, &request),
                Event::Update(update) => self.service.update(update, at),
                Event::Reply(Caller { worker, call }, reply) => {
                    let verdicts = self.context(worker, |cx, quotas, limiter| {
                        quotas.on_reply(cx, limiter, call, &reply)
                    });
                    self.count(verdicts.into_iter().map(|(_, verdict)| verdict));
                }
            }
        }
        self.now = end;
    }

    fn check(&mut self, caller: Caller, request: &RateLimitRequest) {
        let (response, update) = self.service.check(request, self.now);
        let counted_at = self.now + self.leg();
        if let Some(update) = update {
            self.agenda.add(counted_at, Event::Update(update));
        }
        let (answered_at, body) = (counted_at + self.leg(), response.encode_to_vec());
        let reply = CallReply::Answered { status: 0, body };
        self.agenda.add(answered_at, Event::Reply(caller, reply));
    }

    fn context<T>(
        &mut self,
        worker: usize,
        act: impl FnOnce(&mut Context, &mut Quotas, &mut Limiter) -> T,
    ) -> T {
        let mut effects = Vec::new();
        let mut cx = Context {
            now: self.now,
            wall: self.now,
            store: &self.stores[worker / WORKERS],
            rng: &mut self.rng,
            stats: &mut self.stats,
            effects: &mut effects,
        };
        let (quotas, limiter) = self.workers.entry(worker).or_insert_with(|| {
            let (namespace, secret) = (Namespace::new("shop"), Secret::default());
            let quotas = Quotas::new(&mut cx, &namespace, secret, &self.policy);
            let limiter = Limiter::new(&namespace, secret, &self.policy);
            (quotas.expect("the policy has a service"), limiter)
        });
        let result = act(&mut cx, quotas, limiter);
        for effect in effects {
            if let Effect::Call(CallId::Quota(call), Call::Grpc { message, .. }) = effect {
                let request = RateLimitRequest::decode(&message[..]).expect("a request");
                let at = self.now + self.leg();
                self.agenda
                    .add(at, Event::Check(Caller { worker, call }, request));
                self.tally.calls += 1;
            }
        }
        result
    }

    fn leg(&mut self) -> Micros {
        (lognormal(&mut self.rng, 0.5) * LEG as f64) as Micros
    }

    fn count(&mut self, verdicts: impl IntoIterator<Item = QuotaVerdict>) {
        self.tally.served += verdicts.into_iter().flatten().count() as u64;
    }
}
