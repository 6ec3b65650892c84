//! The proxies, and the clock that they share.

use std::collections::BTreeMap;
use std::time::SystemTime;

use crate::Etcd;
use serde_json::Value;
use spillway::admin::Operation;
use spillway::admission::IDLE_TICK;
use spillway::degrade::{Position, Write};
use spillway::time::{MILLISECOND, MINUTE, Micros};
use spillway::{CallReply, RequestId};

use super::network::{Outgoing, Wire};
use super::{Exchange, Fate, Kind, Proxy, Setup};

const ONE_WAY: Micros = MILLISECOND;
/// In virtual time.
const PATIENCE: Micros = 10 * MINUTE;

enum Event {
    Tick,
    Arrival(u64, Outgoing),
    Reply(u64, CallReply),
}

pub struct Fleet {
    pub proxies: Vec<Proxy>,
    pub exchanges: Vec<Exchange>,
    /// Decides on each call, given its proxy's number.
    pub fate: Box<dyn FnMut(usize, Kind) -> Fate>,
    /// May alter each reply.
    pub noise: Box<dyn FnMut(&mut CallReply)>,
    now: Micros,
    epoch: Micros,
    /// By time and then by order of creation, each with its proxy's number.
    events: BTreeMap<(Micros, u64), (usize, Event)>,
    last_serial: u64,
    wire: Wire,
}

impl Fleet {
    /// Its proxies all start within one tick.
    pub fn new(etcd: &Etcd, size: usize, setup: &Setup) -> Self {
        // etcd's tokens expire by the real date.
        let today = SystemTime::UNIX_EPOCH
            .elapsed()
            .expect("a clock that is set");
        let mut fleet = Self {
            proxies: Vec::new(),
            exchanges: Vec::new(),
            fate: Box::new(|_, _| Fate::Answered),
            noise: Box::new(|_| {}),
            now: 0,
            epoch: today.as_micros() as Micros,
            events: BTreeMap::new(),
            last_serial: 0,
            wire: Wire::to(etcd.port()),
        };
        for _ in 0..size {
            fleet.add(setup);
        }
        fleet
    }

    /// Starts a proxy, and returns its number.
    pub fn add(&mut self, setup: &Setup) -> usize {
        let number = self.proxies.len();
        self.proxies.push(Proxy::new(number, setup, self.epoch));
        let phase = fastrand::Rng::with_seed(number as u64).u64(..IDLE_TICK);
        self.plan(phase, number, Event::Tick);
        number
    }

    pub fn now(&self) -> Micros {
        self.now
    }

    pub fn set_fate(&mut self, fate: Fate) {
        self.fate = Box::new(move |_, _| fate);
    }

    /// How many proxies have a feature in this position.
    pub fn count(&self, feature: usize, position: Position) -> usize {
        let proxies = self.proxies.iter();
        proxies
            .filter(|it| it.position(feature) == position)
            .count()
    }

    pub async fn run(&mut self, span: Micros) {
        let end = self.now + span;
        while self.events.keys().next().is_some_and(|(at, _)| *at <= end) {
            self.step().await;
        }
        self.now = end;
    }

    /// Returns how long it took, to within 10 ms.
    pub async fn run_until(&mut self, what: &str, holds: impl Fn(&Self) -> bool) -> Micros {
        let start = self.now;
        while !holds(self) {
            assert!(self.now - start < PATIENCE, "gave up waiting for {what}");
            self.run(10 * MILLISECOND).await;
        }
        self.now - start
    }

    /// Runs until every proxy has a feature in this position, and returns how long that took.
    pub async fn spread(&mut self, feature: usize, position: Position) -> Micros {
        let has_spread = |fleet: &Self| fleet.count(feature, position) == fleet.proxies.len();
        self.run_until("an order to spread", has_spread).await
    }

    pub async fn write(&mut self, proxy: usize, write: Write) -> (u16, Value) {
        self.ask(proxy, Operation::Write(write)).await
    }

    /// Makes an admin call, and returns its status and body.
    pub async fn ask(&mut self, proxy: usize, operation: Operation) -> (u16, Value) {
        self.ask_at_once([(proxy, operation)]).await.remove(0)
    }

    pub async fn ask_at_once(
        &mut self,
        operations: impl IntoIterator<Item = (usize, Operation)>,
    ) -> Vec<(u16, Value)> {
        let mut asked = Vec::new();
        for (id, (proxy, operation)) in (0 as RequestId..).zip(operations) {
            self.proxies[proxy].submit(self.now, id, operation);
            self.send_calls(proxy);
            asked.push((proxy, id));
        }
        let mut replies = Vec::new();
        for (proxy, id) in asked {
            let is_answered = |fleet: &Self| fleet.proxies[proxy].replies.contains_key(&id);
            self.run_until("an admin call's reply", is_answered).await;
            let reply = self.proxies[proxy].replies.remove(&id).expect("a reply");
            let body = serde_json::from_slice(&reply.body).expect("JSON");
            replies.push((reply.status, body));
        }
        replies
    }

    async fn step(&mut self) {
        let Some(((at, _), (proxy, event))) = self.events.pop_first() else {
            return;
        };
        self.now = at;
        match event {
            Event::Tick => {
                self.proxies[proxy].tick(at);
                self.plan(IDLE_TICK, proxy, Event::Tick);
            }
            Event::Arrival(link, call) => {
                let (delay, reply) = self.exchange(proxy, &call).await;
                self.plan(delay, proxy, Event::Reply(link, reply));
            }
            Event::Reply(link, reply) => self.proxies[proxy].receive(at, link, reply),
        }
        self.send_calls(proxy);
    }

    async fn exchange(&mut self, proxy: usize, call: &Outgoing) -> (Micros, CallReply) {
        let fate = (self.fate)(proxy, call.kind);
        let mut reply = match fate {
            Fate::Lost => CallReply::Failed,
            Fate::Answered | Fate::Unanswered => self.wire.carry(call).await,
        };
        let answer_bytes = match &reply {
            CallReply::Answered { body, .. } => body.len(),
            CallReply::TooLarge(_) | CallReply::Failed => 0,
        };
        self.exchanges.push(Exchange {
            at: self.now,
            proxy,
            kind: call.kind,
            bytes: call.body.len() + answer_bytes,
        });
        (self.noise)(&mut reply);
        match fate {
            Fate::Answered => (ONE_WAY, reply),
            Fate::Lost | Fate::Unanswered => (call.timeout, CallReply::Failed),
        }
    }

    fn send_calls(&mut self, proxy: usize) {
        for (link, call) in self.proxies[proxy].take_calls() {
            self.plan(ONE_WAY, proxy, Event::Arrival(link, call.into()));
        }
    }

    fn plan(&mut self, delay: Micros, proxy: usize, event: Event) {
        self.last_serial += 1;
        let when = (self.now + delay, self.last_serial);
        self.events.insert(when, (proxy, event));
    }
}
