//! A proxy's entry in the list of proxies.
//!
//! It is attached to a lease, so it goes when the proxy does. Renewing a lease writes nothing, so a fleet
//! at rest adds nothing to etcd's history.

use super::config::Config;
use super::format::{self, ListedProxy};
use super::gateway::{self, CallError, Request, Response};
use super::schedule::Schedule;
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
    pub fn request(self, config: &Config) -> Request {
        match self {
            Self::Grant => Request::grant_lease(config.lease, LEASE_SECONDS),
            Self::Renew => Request::renew_lease(config.lease),
            Self::List { revision } => {
                let key = format!("{}/{}", config.keys.proxies, config.id());
                let entry = format::with_format(ListedProxy {
                    name: config.profile.name.clone(),
                    id: config.id(),
                    revision,
                });
                Request::all(vec![gateway::put(&key, &entry, config.lease)])
            }
        }
    }
}

#[derive(Default)]
pub struct Registration {
    has_lease: bool,
    /// The revision that the entry shows.
    listed: Option<u64>,
    renewal: Schedule,
}

impl Registration {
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
        response: Result<Response, CallError>,
    ) -> Result<(), CallError> {
        match (step, response) {
            (Step::List { revision }, Ok(_)) => self.listed = Some(revision),
            (Step::Renew, Ok(response)) if !response.has_lease() => *self = Self::default(),
            (_, Ok(_)) => {
                self.has_lease = true;
                self.renewal.succeed(cx, RENEWAL_INTERVAL);
            }
            // The proxy's last leader took it, and its renewal is due.
            (Step::Grant, Err(error)) if error.is_lease_taken() => self.has_lease = true,
            (_, Err(error)) if error.is_lease_missing() => *self = Self::default(),
            (_, Err(error)) => return Err(error),
        }
        Ok(())
    }
}
