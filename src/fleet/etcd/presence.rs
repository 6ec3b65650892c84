//! A proxy's entry in the list of proxies.
//!
//! It hangs on a lease, so it goes when the proxy does. Renewing a lease writes nothing, so a fleet
//! at rest adds nothing to etcd's history.

use super::gateway::{self, Answer, Fault, Request};
use super::schedule::Schedule;
use super::{Site, format};
use crate::Context;
use crate::time::{Micros, SECOND};

const LEASE_SECONDS: u64 = 60;
const RENEWAL_INTERVAL: Micros = 20 * SECOND;

#[derive(Clone, Copy)]
pub enum Step {
    Grant,
    List { revision: u64 },
    Renew,
}

impl Step {
    pub fn request(self, site: &Site) -> Request {
        match self {
            Self::Grant => Request::grant_lease(site.lease, LEASE_SECONDS),
            Self::Renew => Request::renew_lease(site.lease),
            Self::List { revision } => {
                let key = format!("{}/{}", site.keys.proxies, site.id());
                let entry = format::encode_proxy(&site.profile.name, &site.id(), revision);
                Request::all(vec![gateway::put(&key, &entry, site.lease)])
            }
        }
    }
}

#[derive(Default)]
pub struct Presence {
    has_lease: bool,
    /// The revision that the entry shows.
    listed: Option<u64>,
    renewal: Schedule,
}

impl Presence {
    pub fn next_step(&self, now: Micros, revision: u64) -> Option<Step> {
        if !self.has_lease {
            Some(Step::Grant)
        } else if self.renewal.is_due(now) {
            Some(Step::Renew)
        } else {
            (self.listed != Some(revision)).then_some(Step::List { revision })
        }
    }

    pub fn finish(
        &mut self,
        cx: &mut Context,
        step: Step,
        answer: Result<Answer, Fault>,
    ) -> Result<(), Fault> {
        match (step, answer) {
            (Step::List { revision }, Ok(_)) => self.listed = Some(revision),
            (Step::Renew, Ok(answer)) if !answer.has_lease() => *self = Self::default(),
            (_, Ok(_)) => {
                self.has_lease = true;
                self.renewal.succeed(cx, RENEWAL_INTERVAL);
            }
            // The proxy's last leader took it, and its renewal is due.
            (Step::Grant, Err(fault)) if fault.is_lease_taken() => self.has_lease = true,
            (_, Err(fault)) if fault.is_lease_missing() => *self = Self::default(),
            (_, Err(fault)) => return Err(fault),
        }
        Ok(())
    }
}
