//! A pool's slots and queue.

use std::rc::Rc;

use serde::Deserialize;

use super::{Brownout, Mode};
use crate::request::Rules;
use crate::time::Micros;

#[derive(Clone, Debug)]
pub struct Pool {
    /// Empty for the default pool.
    pub name: String,
    pub mode: Mode,
    pub limit: Limit,
    pub reserve: Reserve,
    pub per_caller: Option<u32>,
    /// The first that matches gives a request's weight. Otherwise that is 1.
    pub weights: Rc<Rules<f64>>,
    pub release: Release,
    pub queue: Queue,
    pub brownout: Option<Brownout>,
}

/// How many requests may be in flight. Every count is at least 1, and `min` is at most `max`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Auto {
        min: u32,
        max: u32,
    },
    Aimd {
        min: u32,
        max: u32,
        latency_target: Micros,
    },
    Fixed(u32),
    /// Only counts.
    None,
}

/// The slots that only critical requests may take.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "serde_json::Value")]
pub enum Reserve {
    Slots(u32),
    /// Of the limit: from 0 to 1.
    Share(f64),
}

impl Reserve {
    /// A share is rounded to the nearest slot, and always leaves one to the other classes.
    pub fn of(self, limit: u32) -> u32 {
        match self {
            Self::Slots(slots) => slots.min(limit),
            Self::Share(share) => {
                ((f64::from(limit) * share).round() as u32).min(limit.saturating_sub(1))
            }
        }
    }
}

/// When a request gives its slot back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Release {
    End,
    Headers,
    /// At the end, but at most a second after the response begins.
    Soon,
    /// As `soon`, but the streams of an endpoint keep their slots if the service ends most of them.
    Auto,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Queue {
    /// `None` leaves it to the controller.
    pub size: Option<u32>,
    /// By class, from the highest. `None` leaves it to the controller.
    pub timeouts: [Option<Micros>; 4],
    /// Of the requests that wait: their headers, and their bodies by `Content-Length`.
    pub max_bytes: u64,
    pub order: Order,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// Oldest first while the queue is short-lived. While it stands, by cohort and then newest first.
    #[default]
    Adaptive,
    Fifo,
}
