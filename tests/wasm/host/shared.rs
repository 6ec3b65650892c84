//! What the VMs of one Envoy process have in common.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::Root;
use super::abi::Status;

#[derive(Default)]
pub struct Shared {
    /// Virtual time since the process began.
    pub elapsed: Duration,
    pub data: SharedData,
    pub queues: Queues,
    pub metrics: Metrics,
    pub log: Vec<String>,
}

#[derive(Default)]
pub struct SharedData {
    pub records: BTreeMap<Vec<u8>, Record>,
    last_version: u32,
}

#[derive(Clone)]
pub struct Record {
    pub value: Vec<u8>,
    pub version: u32,
}

impl SharedData {
    /// Version 0 overwrites, and any version creates a key that is absent.
    pub fn set(&mut self, key: Vec<u8>, value: Vec<u8>, expected: u32) -> Result<(), Status> {
        let current = self.records.get(&key).map(|record| record.version);
        if expected != 0 && current.is_some_and(|current| current != expected) {
            return Err(Status::CasMismatch);
        }
        self.last_version += 1;
        let version = self.last_version;
        self.records.insert(key, Record { value, version });
        Ok(())
    }
}

#[derive(Default)]
pub struct Queues {
    queues: Vec<Queue>,
    /// Each waits for its worker's next turn of the event loop.
    pub wakes: VecDeque<(Root, u32)>,
}

struct Queue {
    name: Vec<u8>,
    listener: Root,
    messages: VecDeque<Vec<u8>>,
}

impl Queues {
    /// Only the root that registered last is woken. Messages already there stay.
    pub fn register(&mut self, name: &[u8], listener: Root) -> Result<u32, Status> {
        if self.resolve(name).is_err() {
            self.queues.push(Queue {
                name: name.to_vec(),
                listener,
                messages: VecDeque::new(),
            });
        }
        let token = self.resolve(name)?;
        self.queue(token)?.listener = listener;
        Ok(token)
    }

    pub fn resolve(&self, name: &[u8]) -> Result<u32, Status> {
        let index = self.queues.iter().position(|queue| queue.name == name);
        Ok(index.ok_or(Status::NotFound)? as u32 + 1)
    }

    pub fn enqueue(&mut self, token: u32, message: Vec<u8>) -> Result<(), Status> {
        let queue = self.queue(token)?;
        queue.messages.push_back(message);
        let listener = queue.listener;
        self.wakes.push_back((listener, token));
        Ok(())
    }

    pub fn dequeue(&mut self, token: u32) -> Result<Vec<u8>, Status> {
        self.queue(token)?.messages.pop_front().ok_or(Status::Empty)
    }

    fn queue(&mut self, token: u32) -> Result<&mut Queue, Status> {
        let index = (token as usize).wrapping_sub(1);
        self.queues.get_mut(index).ok_or(Status::NotFound)
    }
}

#[derive(Default)]
pub struct Metrics(Vec<Metric>);

struct Metric {
    name: String,
    kind: Kind,
    /// For a histogram, how many samples it has.
    value: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Counter,
    Gauge,
    Histogram,
}

impl Metrics {
    /// Every VM that defines a name gets the same stat.
    pub fn define(&mut self, kind: u32, name: String) -> Result<u32, Status> {
        let kinds = [Kind::Counter, Kind::Gauge, Kind::Histogram];
        let kind = *kinds.get(kind as usize).ok_or(Status::BadArgument)?;
        let known = self.0.iter().position(|metric| metric.name == name);
        let index = known.unwrap_or_else(|| {
            let value = 0;
            self.0.push(Metric { name, kind, value });
            self.0.len() - 1
        });
        assert!(self.0[index].kind == kind, "one name for two kinds of stat");
        Ok(index as u32)
    }

    pub fn record(&mut self, id: u32, value: u64) -> Result<(), Status> {
        let metric = self.0.get_mut(id as usize).ok_or(Status::NotFound)?;
        metric.value = match metric.kind {
            Kind::Counter => metric.value + value,
            Kind::Gauge => value,
            Kind::Histogram => metric.value + 1,
        };
        Ok(())
    }

    /// The sum of the stats whose names have all of `parts`, or `None` if there are none.
    pub fn sum(&self, parts: &[&str]) -> Option<u64> {
        self.0
            .iter()
            .filter(|metric| parts.iter().all(|part| metric.name.contains(part)))
            .map(|metric| metric.value)
            .reduce(u64::saturating_add)
    }
}
