//! What a worker keeps of a request between callbacks, but for its stage.

use super::chain::Onward;
use crate::RequestId;
use crate::degrade::{Candidates, Marks};
use crate::fleet::quota::FleetReceipt;
use crate::policy::Policy;
use crate::pool::{Permit, Pool};
use crate::rate::Receipt;
use crate::reply::Client;
use crate::request::Request;
use crate::time::Micros;

pub struct RequestState {
    pub id: RequestId,
    pub client: Client,
    pub arrived_at: Micros,
    pub is_upgrade: bool,
    pub has_body: bool,
    /// Only if it leaves with baggage, or has been paused.
    pub onward: Option<Box<Onward>>,
    /// A request with no pool takes no slot.
    pub permit: Option<Permit>,
    /// What may mark it, and the marks that it left with.
    pub candidates: Candidates,
    pub marks: Marks,
    /// What the proxy's own rate limits and the fleet's have charged it.
    pub receipt: Receipt,
    pub fleet_receipt: FleetReceipt,
    /// Whether it counts in the tables of slot time in `/status`.
    pub is_sampled: bool,
    /// For the access log, if the policy asks for one.
    pub caller_label: Option<String>,
    /// Also for the access log: the first outcome that `observe` spared it, with the rule.
    pub spared: Option<(&'static str, String)>,
}

impl RequestState {
    pub fn new(id: RequestId, policy: &Policy, request: &Request, now: Micros) -> Self {
        Self {
            id,
            client: Client::of(request),
            arrived_at: now,
            is_upgrade: request.is_upgrade(),
            has_body: request.has_body,
            onward: None,
            permit: None,
            candidates: Candidates::default(),
            marks: Marks::default(),
            receipt: Receipt::default(),
            fleet_receipt: FleetReceipt::default(),
            caller_label: (policy.telemetry.access_log).then(|| request.caller().label()),
            is_sampled: false,
            spared: None,
        }
    }

    pub fn pool(&self) -> Option<&Pool> {
        self.permit.as_ref().map(|permit| &**permit.pool())
    }

    pub fn waited(&self, now: Micros) -> Micros {
        now.saturating_sub(self.arrived_at)
    }
}
