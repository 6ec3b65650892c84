//! One Envoy: its shared data, its threads, and the part of the host that the core relies on.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use fastrand::Rng;
use spillway::admission::{Action, IDLE_TICK, ResponseHead, Worker};
use spillway::policy::Policy;
use spillway::request::Request;
use spillway::store::{MemoryStore, Namespace, Store, Version};
use spillway::telemetry::{Pending, Stats};
use spillway::time::{Micros, SECOND};
use spillway::{CallId, CallReply, Context, Effect, RequestId, Topic};

use crate::world::Head;

/// The monotonic clock at the start of a run. A real one never starts at 0.
const BOOT: Micros = 1_000 * SECOND;
/// How many paused requests the real filter handles in one wake.
const WAKE_BATCH: usize = 32;

/// A callback.
pub enum Input {
    Request(RequestId, Head),
    /// The body of a forwarded request has ended.
    RequestEnd(RequestId),
    /// With the status, and the replica that the request went to.
    Response(RequestId, u16, usize),
    /// With the replica, if the request was forwarded.
    Done(RequestId, Option<usize>),
    /// Of the timer with this number, which may have been replaced since.
    Tick(u64),
    Wake(Topic),
    CallReply(CallId, CallReply),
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
    Call {
        thread: usize,
        id: CallId,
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
    vm: RefCell<Vm>,
}

struct Vm {
    worker: Option<Worker>,
    rng: Rng,
    stats: Stats,
    timer: u64,
    period: Micros,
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
            vm: RefCell::new(Vm {
                worker: None,
                rng: rng.fork(),
                stats: Stats::default(),
                timer: 0,
                period: IDLE_TICK,
            }),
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
        self.threads[thread].vm.get_mut().worker = None;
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

    /// Runs one turn of a thread's worker, and carries out its effects.
    fn with_worker<T>(&self, thread: usize, act: impl FnOnce(&mut Worker, &mut Context) -> T) -> T {
        let vm = &mut *self.threads[thread].vm.borrow_mut();
        let mut effects = Vec::new();
        let mut cx = Context {
            now: BOOT + self.now,
            wall: self.epoch + self.now,
            store: self,
            rng: &mut vm.rng,
            stats: &mut vm.stats,
            effects: &mut effects,
        };
        let worker = vm.worker.get_or_insert_with(|| {
            let namespace = Namespace::new("simulated");
            Worker::join(&mut cx, Rc::clone(&self.policy), namespace, BOOT)
                .expect("too few threads race for one to lose every time")
        });
        let result = act(worker, &mut cx);
        for effect in effects {
            self.carry_out(thread, vm, effect);
        }
        result
    }

    fn run_one(&self) -> bool {
        let count = self.threads.len();
        let first = self.rng.borrow_mut().usize(..count);
        let next = (first..count).chain(0..first).find_map(|index| {
            let thread = &self.threads[index];
            let is_free = thread.stalled_until <= self.now && thread.vm.try_borrow_mut().is_ok();
            let input = is_free.then(|| thread.inbox.borrow_mut().pop_front())??;
            Some((index, input))
        });
        next.map(|(thread, input)| self.call_back(thread, input))
            .is_some()
    }

    fn call_back(&self, thread: usize, input: Input) {
        match input {
            Input::Request(id, head) => {
                let headers = head.headers();
                let headers: Vec<_> = headers.map(|(k, v)| (k.as_bytes(), v.as_bytes())).collect();
                let request = Request::new(&headers, head.attributes(), &self.policy.identity)
                    .with_body(head.has_body);
                let decision =
                    self.with_worker(thread, |worker, cx| worker.on_request(cx, id, &request));
                self.emit(Output::Decided(id, decision.action));
            }
            Input::RequestEnd(id) => {
                self.with_worker(thread, |worker, cx| worker.on_request_end(cx, id))
            }
            Input::Response(id, status, _replica) => {
                self.with_worker(thread, |worker, cx| {
                    worker.on_response(cx, id, &Status(status))
                });
            }
            Input::Done(id, _replica) => {
                self.with_worker(thread, |worker, cx| worker.on_done(cx, id))
            }
            Input::Tick(timer) => self.tick(thread, timer),
            Input::Wake(topic) => {
                let decided =
                    self.with_worker(thread, |worker, cx| worker.on_wake(cx, topic, WAKE_BATCH));
                for (id, decision) in decided {
                    self.emit(Output::Decided(id, decision.action));
                }
            }
            Input::CallReply(id, reply) => {
                self.with_worker(thread, |worker, cx| worker.on_call_reply(cx, id, reply));
            }
        }
    }

    fn tick(&self, thread: usize, timer: u64) {
        let vm = &self.threads[thread].vm;
        if vm.borrow().timer != timer {
            return;
        }
        self.with_worker(thread, Worker::on_tick);
        let mut vm = vm.borrow_mut();
        let after = vm.period;
        self.set_timer(thread, &mut vm, after);
        let mut stats = self.stats.borrow_mut();
        vm.stats.flush(|series| {
            let key = || (series.name, series.labels.clone());
            match series.pending {
                Pending::Counter(sum) => *stats.entry(key()).or_default() += sum,
                Pending::Gauge(Some(value)) => drop(stats.insert(key(), value)),
                _ => {}
            }
        });
    }

    fn set_timer(&self, thread: usize, vm: &mut Vm, after: Micros) {
        vm.timer += 1;
        vm.period = after;
        let timer = vm.timer;
        self.emit(Output::Timer {
            thread,
            timer,
            after,
        });
    }

    fn carry_out(&self, thread: usize, vm: &mut Vm, effect: Effect) {
        match effect {
            Effect::Listen { mailbox } => drop(self.mailboxes.borrow_mut().insert(mailbox, thread)),
            Effect::Wake { mailbox, topic } => {
                if let Some(&thread) = self.mailboxes.borrow().get(&mailbox) {
                    self.emit(Output::Wake { thread, topic });
                }
            }
            Effect::TickIn(period) => self.set_timer(thread, vm, period),
            Effect::Call(id, _) => self.emit(Output::Call { thread, id }),
            Effect::Log(_, line) => self.log.borrow_mut().push((self.now, line)),
        }
    }

    fn emit(&self, output: Output) {
        self.outputs.borrow_mut().push_back(output);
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
}
