//! What came of a run.

use serde::Serialize;
use spillway::time::{MILLISECOND, Micros};

use crate::scenario::Seconds;

/// How an attempt ended, as its client saw it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Served,
    /// Served in brownout, or without a feature.
    Degraded,
    Throttled,
    Shed,
    Killed,
    /// The service's own error.
    Failed,
    /// No response within the deadline.
    Late,
}

impl Fate {
    pub fn is_good(self) -> bool {
        matches!(self, Self::Served | Self::Degraded)
    }
}

/// One attempt at a request. Instants count from the start of the run.
#[derive(Clone, Debug)]
pub struct Record {
    pub load: usize,
    pub caller: u32,
    pub proxy: usize,
    pub thread: usize,
    /// Counts from 1.
    pub attempt: u32,
    /// When the first attempt was sent.
    pub due: Micros,
    pub sent: Micros,
    /// When it went on to the service.
    pub forwarded: Option<Micros>,
    /// When the response began, or the client left.
    pub ended: Micros,
    pub fate: Fate,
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
    pub throttled: u64,
    pub shed: u64,
    pub killed: u64,
    pub failed: u64,
    pub late: u64,
    /// Of those served, from when the first attempt was due.
    #[serde(skip)]
    latencies_ms: Vec<f32>,
}

impl Tally {
    pub(crate) fn count(&mut self, record: &Record) {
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
            let latency = record.ended - record.due;
            self.latencies_ms.push(latency as f32 / MILLISECOND as f32);
        }
    }

    /// 1 when nothing was offered.
    pub fn served_share(&self) -> f64 {
        1.0 - (self.offered - self.served) as f64 / self.offered.max(1) as f64
    }

    /// The latency that this share of the served requests stayed within; 0 if there were none.
    pub fn latency_ms(&self, share: f64) -> f64 {
        let mut latencies = self.latencies_ms.clone();
        let Some(last) = latencies.len().checked_sub(1) else {
            return 0.0;
        };
        let rank = (last as f64 * share).round() as usize;
        f64::from(*latencies.select_nth_unstable_by(rank, f32::total_cmp).1)
    }
}

/// One interval of a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Point {
    /// Its start.
    pub at: Seconds,
    /// The requests that were due in it.
    pub tally: Tally,
    /// How many requests the services could have served in it.
    pub capacity: f64,
    /// The filter's gauges at its end, summed over pools and proxies. `limit` is 0 with none.
    pub limit: u64,
    pub in_flight: u64,
    pub queue_depth: u64,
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
    /// The most that any proxy had forwarded at once to requests that were still open.
    pub peak_forwarded: usize,
    /// Writes to shared data that lost a race.
    pub lost_races: u64,
}
