//! What a request takes from the proxy before this one, and hands to the one after.

use crate::policy::Policy;
use crate::reply::{Edit, HeaderEdit};
use crate::request::baggage::{self, Baggage};
use crate::request::{Request, Timeouts};
use crate::time::Micros;

/// The headers that a request is to leave with.
#[derive(Default)]
pub struct Onward {
    baggage: Option<String>,
    timeouts: Timeouts,
}

impl Onward {
    /// `None` if the policy sends no baggage.
    pub fn of(policy: &Policy, request: &Request, wall: Micros) -> Option<Box<Self>> {
        let baggage = || Baggage {
            class: Some(request.class()),
            caller: Some(request.caller().stable_id()),
            deadline: time_left(request, wall).map(|left| wall.saturating_add(left)),
        };
        policy.sends_baggage.then(|| {
            Box::new(Self {
                baggage: baggage().write(request),
                timeouts: Timeouts::default(),
            })
        })
    }

    /// Call if the request is paused.
    pub fn keep_timeouts(&mut self, request: &Request) {
        self.timeouts = request.timeouts();
    }

    pub fn edits(self, waited: Micros) -> impl Iterator<Item = HeaderEdit> {
        let baggage = self.baggage.map(|value| (baggage::HEADER, value));
        let headers = baggage.into_iter().chain(self.timeouts.after(waited));
        headers.map(|(name, value)| HeaderEdit::new(Edit::Set, name, value))
    }
}

/// Until its client, or the first client of its chain, stops waiting.
pub fn time_left(request: &Request, wall: Micros) -> Option<Micros> {
    let inherited = request.baggage().deadline.map(|it| it.saturating_sub(wall));
    request
        .timeouts()
        .shortest()
        .into_iter()
        .chain(inherited)
        .min()
}
