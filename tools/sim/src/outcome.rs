//! What came of a run.

use serde::Serialize;
use spillway::time::{MILLISECOND, Micros};

use crate::scenario::Seconds;
use crate::statistics::quantile;

/// How an attempt ended, as its client saw it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Served,
    /// Served in brownout, or without a feature.
    Degraded,
    Throttled,
    Shed,
    Killed,
    /// The service's own error, or the route's timeout.
    Failed,
    /// No response within the deadline.
    Late,
}

impl Fate {
    pub fn is_good(self) -> bool {
        matches!(self, Self::Served | Self::Degraded)
    }
}

/// What the filter asked the service to leave out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marks {
    pub brownout: bool,
    pub soft_kill: bool,
}

impl Marks {
    /// From the headers of a forwarded request, whose names are asked for in lower case.
    pub fn of(has_header: impl Fn(&str) -> bool) -> Self {
        Self {
            brownout: has_header("x-brownout"),
            soft_kill: has_header("x-feature-disabled"),
        }
    }

    pub fn any(self) -> bool {
        self.brownout || self.soft_kill
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.brownout |= other.brownout;
        self.soft_kill |= other.soft_kill;
    }
}

/// One attempt at a request. Instants count from the start of the run.
#[derive(Clone, Debug)]
pub struct Record {
    pub load: usize,
    pub caller: u32,
    pub proxy: usize,
    pub thread: usize,
    /// Which of its task's calls it is. Counts from 1.
    pub call: u32,
    /// Counts from 1.
    pub attempt: u32,
    /// When the first attempt at the first call was sent.
    pub due: Micros,
    pub sent: Micros,
    /// When it went on to the service.
    pub forwarded: Option<Micros>,
    /// When the response began, or the client left.
    pub ended: Micros,
    pub fate: Fate,
    /// Those of its task's earlier calls and of its self-calls too.
    pub marks: Marks,
    /// The work that the service took on for it, for its self-calls and for its task's earlier calls.
    pub work: Seconds,
    /// It went to a replica that a change singles out, or was drawn to hang or to be rejected.
    pub met_fault: bool,
    /// The value of `X-Shed`.
    pub shed_reason: Option<String>,
}

/// Requests, by how their last attempt ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Tally {
    pub offered: u64,
    /// With a 200 within the deadline. `degraded` is a part of it.
    pub served: u64,
    pub degraded: u64,
    /// The parts of `degraded`. A request can be in both.
    pub browned_out: u64,
    pub soft_killed: u64,
    pub throttled: u64,
    pub shed: u64,
    pub killed: u64,
    pub failed: u64,
    pub late: u64,
    /// Those of `failed` and `late` that [met a fault](Record::met_fault).
    pub lost_to_faults: u64,
    /// What the service did for those served.
    pub useful_work: Seconds,
    /// Of those served, from when the first attempt was due.
    #[serde(skip)]
    latencies_ms: Vec<f32>,
}

impl Tally {
    pub fn count(&mut self, record: &Record) {
        self.offered += 1;
        self.degraded += u64::from(record.fate == Fate::Degraded);
        *match record.fate {
            Fate::Served | Fate::Degraded => &mut self.served,
            Fate::Throttled => &mut self.throttled,
            Fate::Shed => &mut self.shed,
            Fate::Killed => &mut self.killed,
            Fate::Failed => &mut self.failed,
            Fate::Late => &mut self.late,
        } += 1;
        if record.fate.is_good() {
            self.browned_out += u64::from(record.marks.brownout);
            self.soft_killed += u64::from(record.marks.soft_kill);
            self.useful_work += record.work;
            let latency = record.ended - record.due;
            self.latencies_ms.push(latency as f32 / MILLISECOND as f32);
        } else {
            self.lost_to_faults += u64::from(record.met_fault);
        }
    }

    pub fn sum<'a>(tallies: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut sum = Self::default();
        for tally in tallies {
            sum.offered += tally.offered;
            sum.served += tally.served;
            sum.degraded += tally.degraded;
            sum.browned_out += tally.browned_out;
            sum.soft_killed += tally.soft_killed;
            sum.throttled += tally.throttled;
            sum.shed += tally.shed;
            sum.killed += tally.killed;
            sum.failed += tally.failed;
            sum.late += tally.late;
            sum.lost_to_faults += tally.lost_to_faults;
            sum.useful_work += tally.useful_work;
            sum.latencies_ms.extend(&tally.latencies_ms);
        }
        sum
    }

    /// In time, and without a mark.
    pub fn served_in_full(&self) -> u64 {
        self.served - self.degraded
    }

    /// By the proxy.
    pub fn refused(&self) -> u64 {
        self.throttled + self.shed + self.killed
    }

    /// 1 when nothing was offered.
    pub fn served_share(&self) -> f64 {
        1.0 - (self.offered - self.served) as f64 / self.offered.max(1) as f64
    }

    /// The latency that this share of the served requests stayed within; 0 if there were none.
    pub fn latency_ms(&self, share: f64) -> f64 {
        quantile(self.latencies_ms.iter().copied().map(f64::from), share).max(0.0)
    }
}

/// One interval of a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Point {
    /// Its start.
    pub at: Seconds,
    /// The requests that were due in it: all, and those of each load.
    pub tally: Tally,
    pub loads: Vec<Tally>,
    /// The retries that clients sent in it.
    pub retries: u64,
    /// How many requests the services could have served in it.
    pub capacity: f64,
    /// The requests that wait for a worker at its end, whether or not their clients have left.
    pub service_queue: u64,
    /// The filter's gauges at its end, summed over pools and proxies. `limit` is 0 with none.
    pub limit: u64,
    pub in_flight: u64,
    pub queue_depth: u64,
}

impl Point {
    /// The filter's names for `limit`, `in_flight` and `queue_depth`.
    pub const GAUGES: [&str; 3] = [
        "spillway_limit",
        "spillway_in_flight",
        "spillway_queue_depth",
    ];
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Outcome {
    pub timeline: Vec<Point>,
    /// The judged requests: all, and those of each load.
    pub total: Tally,
    pub loads: Vec<Tally>,
    /// Judged requests served, over the most that could have been. Work at the edges of the
    /// judged phase can put it a little over 1, and a brownout far over.
    pub goodput: f64,
    /// The most that each service ever had at once, work whose client had left included.
    pub peak_in_service: Vec<usize>,
    /// The attempts that clients sent to proxies, and the requests that the proxies got for them.
    pub sent: u64,
    pub proxied: u64,
    /// The most retries that clients sent within one second.
    pub peak_retries: usize,
    /// Only in virtual time: the most open requests that any proxy had forwarded at once.
    pub peak_forwarded: usize,
    /// Only in virtual time: writes to shared data that lost a race.
    pub lost_races: u64,
    /// Only in virtual time: what each proxy logged, and when.
    pub logs: Vec<Vec<(Micros, String)>>,
}

impl Outcome {
    /// Takes the [gauges](Point::GAUGES) at the end of each interval.
    pub fn set_gauges(&mut self, readings: Vec<[u64; 3]>) {
        for (point, gauges) in self.timeline.iter_mut().zip(readings) {
            [point.limit, point.in_flight, point.queue_depth] = gauges;
        }
    }
}
