//! `queue`, at the top of the policy or in a pool.

use serde::Deserialize;
use serde_json::Value;

use super::error::{At, Result};
use super::limits::MAX_IN_FLIGHT;
use super::reader::Reader;
use super::scalars::{Bytes, Count, Interval};
use crate::policy::{Order, Queue};
use crate::time::Micros;

const DEFAULT_MAX_BYTES: u64 = 64 << 20;

#[derive(Default, Deserialize)]
#[cfg_attr(
    feature = "schema",
    derive(schemars::JsonSchema),
    schemars(rename = "Queue")
)]
#[serde(deny_unknown_fields)]
pub(super) struct WrittenQueue {
    /// How many requests may wait. 0 refuses at once. Default: follows the limit.
    size: Option<Count<0, MAX_IN_FLIGHT>>,
    /// How long a request may wait: one duration, or a map by class. Default: follows the service's latency.
    timeout: Option<Timeouts>,
    /// Of the requests that may wait: their headers, and their bodies by Content-Length. Default: 67108864.
    max_bytes: Option<Bytes>,
    /// Default: adaptive.
    order: Option<Order>,
}

/// Read in a second step: an untagged enum would lose the path and the cause of a fault inside it.
#[derive(Deserialize)]
pub(super) struct Timeouts(Value);

#[derive(Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(super) struct TimeoutByClass {
    critical: Option<Interval>,
    normal: Option<Interval>,
    degraded: Option<Interval>,
    background: Option<Interval>,
}

impl WrittenQueue {
    /// What it leaves out comes from `top`, class by class.
    pub(super) fn compile(&self, top: &Self) -> Result<Queue> {
        let mut timeouts = self.timeouts().at("timeout")?;
        for (own, inherited) in timeouts.iter_mut().zip(top.timeouts()?) {
            *own = own.or(inherited);
        }
        let max_bytes = self.max_bytes.or(top.max_bytes);
        Ok(Queue {
            size: self.size.or(top.size).map(|Count(size)| size),
            timeouts,
            max_bytes: max_bytes.map_or(DEFAULT_MAX_BYTES, |Bytes(bytes)| bytes),
            order: self.order.or(top.order).unwrap_or_default(),
        })
    }

    fn timeouts(&self) -> Result<[Option<Micros>; 4]> {
        let intervals = match &self.timeout {
            None => [None; 4],
            Some(Timeouts(map @ Value::Object(_))) => {
                let by = TimeoutByClass::deserialize(Reader(map))?;
                [by.critical, by.normal, by.degraded, by.background]
            }
            Some(Timeouts(one)) => [Some(Interval::deserialize(Reader(one))?); 4],
        };
        Ok(intervals.map(|interval| interval.map(|Interval(span)| span)))
    }
}
