//! What a worker keeps of a request between callbacks.

use smallvec::SmallVec;

use crate::control::{Ending, Label, Stamp};
use crate::degrade::Marks;
use crate::fleet::quota::Pass;
use crate::gate::{Place, Verdict, Waiter};
use crate::rate::{Receipt, Throttle};
use crate::reply::Client;
use crate::time::Micros;

pub struct RequestState {
    pub stage: Stage,
    pub client: Client,
    pub arrived_at: Micros,
    pub is_upgrade: bool,
    pub has_body: bool,
    pub label: Label,
    pub pool: Option<u32>,
    /// The features that may mark it when it leaves.
    pub features: Vec<usize>,
    pub receipt: Receipt,
    pub fleet_pass: Pass,
    /// Its entries in the counts of callers and traces.
    pub counted_as: SmallVec<[u64; 2]>,
    /// The key of its trace, until that is among them.
    pub trace: Option<u64>,
    /// For the access log, if the policy asks for one.
    pub caller_label: Option<String>,
    /// Also for the access log: the first outcome that `observe` spared it, with the rule.
    pub spared: Option<(&'static str, String)>,
}

/// Where a request is. A request that has been answered has no passage.
pub enum Stage {
    /// Just arrived, and holding nothing.
    Arrived,
    /// Paused until the rate limit service answers.
    Asking(Waiter),
    /// Refused by that service, and still paused, in the outbox.
    Throttled(Throttle),
    /// Paused while a leaky bucket paces it.
    Held { until: Micros, waiter: Waiter },
    /// Paused in its pool's queue.
    Waiting(Place),
    /// Still paused, in the outbox. With `Ok` it holds a slot.
    Decided(Verdict),
    /// With the service. The slot goes when it is released, so that happens once.
    Forwarded { slot: Option<Slot>, marks: Marks },
}

#[derive(Clone, Copy)]
pub struct Slot {
    pub stamp: Stamp,
    pub forwarded_at: Micros,
    pub responded_at: Option<Micros>,
    /// What it counts as if it ends now.
    pub ending: Ending,
}
