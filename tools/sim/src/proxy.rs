//! One Envoy: its shared data, its threads, and the part of the host that the core relies on.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use fastrand::Rng;
use spillway::admission::{Action, Event, IDLE_TICK};
use spillway::driver::{Driver, Host};
use spillway::fleet::etcd::Profile;
use spillway::policy::Policy;
use spillway::pool::ResponseHead;
use spillway::request::{Attribute, Attributes};
use spillway::store::{MemoryStore, Namespace, Store, Version};
use spillway::telemetry::{Pending, Series};
use spillway::time::{Micros, SECOND};
use spillway::{Call, CallId, RequestId, Topic};

use crate::world::Head;

/// The monotonic clock at the start of a run. A real one never starts at 0.
const BOOT: Micros = 1_000 * SECOND;

/// A callback.
pub enum Input {
    Request(RequestId, Head),
    /// The body of a forwarded request has ended.
    RequestEnd(RequestId),
    /// With the status.
    Response(RequestId, u16),
    /// With whether the client got a whole response.
    Done(RequestId, bool),
    /// Of the timer with this number, which may have been replaced since.
    Tick(u64),
    Wake(Topic),
}

/// What a thread asks of the world.
pub enum Output {
    Decided(RequestId, Action),
    Wake {
        thread: usize,
        topic: Topic,
    },
    Timer {
        thread: usize,
        timer: u64,
        after: Micros,
    },
}

/// A stat's name and labels.
type StatKey = (&'static str, Vec<(&'static str, String)>);

pub struct Proxy {
    policy: Rc<Policy>,
    store: MemoryStore,
    threads: Vec<Thread>,
    /// The thread that listens for each mailbox's wakes.
    mailboxes: RefCell<BTreeMap<u32, usize>>,
    stats: RefCell<BTreeMap<StatKey, u64>>,
    rng: RefCell<Rng>,
    now: Micros,
    /// The wall clock at the start of the run.
    pub epoch: Micros,
    pub outputs: RefCell<VecDeque<Output>>,
    pub lost_races: Cell<u64>,
    pub log: RefCell<Vec<(Micros, String)>>,
}

struct Thread {
    inbox: RefCell<VecDeque<Input>>,
    stalled_until: Micros,
    /// Borrowed for as long as a callback runs.
    driver: RefCell<Option<Driver>>,
    /// The number of its timer, and the period.
    timer: Cell<(u64, Micros)>,
}

impl Proxy {
    pub fn new(policy: Rc<Policy>, threads: usize, epoch: Micros, mut rng: Rng) -> Self {
        let timers = (0..threads).map(|thread| Output::Timer {
            thread,
            timer: 0,
            after: rng.u64(1..IDLE_TICK),
        });
        let outputs = RefCell::new(timers.collect());
        let thread = |_| Thread {
            inbox: RefCell::default(),
            stalled_until: 0,
            driver: RefCell::default(),
            timer: Cell::new((0, IDLE_TICK)),
        };
        Self {
            policy,
            store: MemoryStore::default(),
            threads: (0..threads).map(thread).collect(),
            mailboxes: RefCell::default(),
            stats: RefCell::default(),
            rng: RefCell::new(rng),
            now: 0,
            epoch,
            outputs,
            lost_races: Cell::new(0),
            log: RefCell::default(),
        }
    }

    pub fn post(&self, thread: usize, input: Input) {
        self.threads[thread].inbox.borrow_mut().push_back(input);
    }

    /// Runs every callback that has been posted to a thread that is not stalled.
    pub fn run(&mut self, now: Micros) {
        self.now = now;
        while self.run_one() {}
    }

    /// The new VM knows none of the old one's requests.
    pub fn trap(&mut self, thread: usize) {
        *self.threads[thread].driver.get_mut() = None;
    }

    pub fn stall(&mut self, thread: usize, until: Micros) {
        self.threads[thread].stalled_until = until;
    }

    /// The sum of the counters or gauges with this name and at least these labels.
    pub fn stat(&self, name: &str, labels: &[(&str, &str)]) -> u64 {
        let stats = self.stats.borrow();
        let matching = stats.iter().filter(|((other, all), _)| {
            let has = |label: &(&str, &str)| all.iter().any(|(k, v)| (*k, v.as_str()) == *label);
            *other == name && labels.iter().all(has)
        });
        matching.map(|(_, value)| value).sum()
    }

    fn run_one(&self) -> bool {
        let count = self.threads.len();
        let first = self.rng.borrow_mut().usize(..count);
        let next = (first..count).chain(0..first).find_map(|index| {
            let thread = &self.threads[index];
            let is_free =
                thread.stalled_until <= self.now && thread.driver.try_borrow_mut().is_ok();
            let input = is_free.then(|| thread.inbox.borrow_mut().pop_front())??;
            Some((index, input))
        });
        next.map(|(thread, input)| self.call_back(thread, input))
            .is_some()
    }

    fn call_back(&self, thread: usize, input: Input) {
        let host = &mut ThreadHost {
            proxy: self,
            thread,
        };
        let mut driver = self.threads[thread].driver.borrow_mut();
        let driver = driver.get_or_insert_with(|| {
            let (policy, seed) = (Rc::clone(&self.policy), self.rng.borrow_mut().u64(..));
            Driver::new(host, policy, Namespace::new("simulated"), seed)
        });
        match input {
            Input::Request(id, head) => {
                let headers = head.headers();
                let headers: Vec<_> = headers.map(|(k, v)| (k.as_bytes(), v.as_bytes())).collect();
                let decision =
                    driver.on_request(host, id, &headers, head.attributes(), head.has_body);
                let action = decision.map_or(Action::Pass(Vec::new()), |it| it.action);
                self.emit(Output::Decided(id, action));
            }
            Input::RequestEnd(id) => drop(driver.on_event(host, id, Event::BodyEnded)),
            Input::Response(id, status) => {
                let exchange = Exchange { is_whole: true };
                driver.on_event(host, id, Event::ResponseHeaders(&Status(status), &exchange));
            }
            Input::Done(id, is_whole) => {
                driver.on_event(host, id, Event::Done(&Exchange { is_whole }));
            }
            Input::Tick(number) => {
                let timer = &self.threads[thread].timer;
                if timer.get().0 == number {
                    driver.on_tick(host);
                    host.set_tick(timer.get().1);
                }
            }
            Input::Wake(topic) => {
                for (id, decision) in driver.on_wake(host, topic) {
                    self.emit(Output::Decided(id, decision.action));
                }
            }
        }
    }

    fn emit(&self, output: Output) {
        self.outputs.borrow_mut().push_back(output);
    }
}

struct ThreadHost<'a> {
    proxy: &'a Proxy,
    thread: usize,
}

impl Host for ThreadHost<'_> {
    fn now(&self) -> Micros {
        BOOT + self.proxy.now
    }

    fn wall(&self) -> Micros {
        self.proxy.epoch + self.proxy.now
    }

    fn store(&self) -> &dyn Store {
        self.proxy
    }

    fn profile(&self) -> Profile {
        Profile::new("simulated", |_| None)
    }

    /// A simulated service is told only of the marks that the filter sets.
    fn remove_request_header(&mut self, _name: &str) {}

    fn listen(&mut self, mailbox: u32) {
        let mailboxes = &self.proxy.mailboxes;
        mailboxes.borrow_mut().insert(mailbox, self.thread);
    }

    fn wake(&mut self, mailbox: u32, topic: Topic) {
        if let Some(&thread) = self.proxy.mailboxes.borrow().get(&mailbox) {
            self.proxy.emit(Output::Wake { thread, topic });
        }
    }

    fn set_tick(&mut self, period: Micros) {
        let timer = &self.proxy.threads[self.thread].timer;
        timer.set((timer.get().0 + 1, period));
        self.proxy.emit(Output::Timer {
            thread: self.thread,
            timer: timer.get().0,
            after: period,
        });
    }

    /// No service that the filter calls is simulated.
    fn call(&mut self, _id: CallId, _call: &Call) -> bool {
        false
    }

    fn publish(&mut self, series: &mut Series) {
        let mut stats = self.proxy.stats.borrow_mut();
        let key = || (series.name, series.labels.clone());
        match series.pending {
            Pending::Counter(sum) => *stats.entry(key()).or_default() += sum,
            Pending::Gauge(Some(value)) => drop(stats.insert(key(), value)),
            _ => {}
        }
    }

    fn log(&mut self, _level: spillway::LogLevel, line: &str) {
        let entry = (self.proxy.now, line.to_owned());
        self.proxy.log.borrow_mut().push(entry);
    }
}

/// Shared data in which another thread's callback can come between a read and its write.
impl Store for Proxy {
    fn read(&self, key: &str) -> Option<(Vec<u8>, Version)> {
        self.store.read(key)
    }

    fn write(&self, key: &str, value: &[u8], expected: Option<Version>) -> bool {
        let is_overtaken = self.rng.borrow_mut().bool();
        if is_overtaken {
            self.run_one();
        }
        let has_won = self.store.write(key, value, expected);
        self.lost_races
            .set(self.lost_races.get() + u64::from(!has_won));
        has_won
    }
}

struct Status(u16);

impl ResponseHead for Status {
    fn header(&self, name: &str) -> Option<Vec<u8>> {
        (name == ":status").then(|| self.0.to_string().into_bytes())
    }

    fn names(&self) -> Vec<String> {
        vec![":status".to_owned()]
    }
}

struct Exchange {
    is_whole: bool,
}

impl Attributes for Exchange {
    fn get(&self, attribute: Attribute) -> Option<Vec<u8>> {
        let flags = u64::from(!self.is_whole);
        (attribute == Attribute::ResponseFlags).then(|| flags.to_le_bytes().to_vec())
    }
}
