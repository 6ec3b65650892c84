//! The leader's part: it polls the switches, lists its proxy, and repairs an etcd that lost data.
//!
//! Envoy buffers a call's whole response, so there can be no watch.

use super::config::Config;
use super::draft::Fetched;
use super::gateway::{self, CallError, Request, Response};
use super::registration::{Registration, Step};
use super::replica::{LocalSwitches, Replica};
use super::schedule::Schedule;
use super::session::Session;
use super::stats::{SERVICE, count_call};
use super::sync_state::{Publisher, SyncState};
use crate::time::{MILLISECOND, Micros, SECOND};
use crate::{CallReply, Context};

/// With its jitter and the leader's tick, this leaves 0.7 s of a flip's 2 s for the calls.
const POLL_INTERVAL: Micros = SECOND;
/// A restored etcd can come back to a revision with other content, which only a full read shows.
const FULL_READ_INTERVAL: Micros = 30 * SECOND;
const CALL_TIMEOUT: Micros = 2 * SECOND;
/// A restart of etcd ends every token. Logins then come at this distance, on average, which keeps
/// about two of etcd's cores busy however large the fleet is.
const LOGIN_SPACING: Micros = 35 * MILLISECOND;
const MAX_LOGIN_SPREAD: Micros = 120 * SECOND;
/// One lost call is no outage.
const FAILURES_OF_AN_OUTAGE: u32 = 2;

#[derive(Clone, Copy)]
enum Job {
    /// Reads the switches only if they have changed.
    Poll,
    /// Reads the switches and counts the proxies.
    FullRead,
    Repair,
    Registration(Step),
}

pub struct Poller {
    session: Session,
    job: Option<(Job, Request)>,
    /// When a job that waits for a login may go on.
    resumption: Schedule,
    polls: Schedule,
    full_reads: Schedule,
    /// Repairs and registration. A failure there must not hold up the polls.
    upkeep: Schedule,
    /// The revision last read, even if it was of no use.
    seen: Option<u64>,
    applied: u64,
    fleet_size: u64,
    repair: Option<Request>,
    registration: Registration,
    publisher: Publisher,
    /// What is wrong with the stored switches.
    format_error: Option<String>,
    /// Why upkeep fails.
    upkeep_error: Option<String>,
}

impl Poller {
    pub const SESSION: u64 = 0;

    pub fn new() -> Self {
        Self {
            session: Session::new(Self::SESSION, CALL_TIMEOUT),
            job: None,
            resumption: Schedule::default(),
            polls: Schedule::default(),
            full_reads: Schedule::default(),
            upkeep: Schedule::default(),
            seen: None,
            applied: 0,
            fleet_size: 0,
            repair: None,
            registration: Registration::default(),
            publisher: Publisher::default(),
            format_error: None,
            upkeep_error: None,
        }
    }

    /// Makes the next call, if one is due.
    pub fn advance(&mut self, cx: &mut Context, config: &Config) {
        if self.session.is_busy() || !self.resumption.is_due(cx.now) {
            return;
        }
        if self.job.is_none() {
            self.job = self.next_job(cx.now, config);
        }
        if let Some((_, request)) = &self.job {
            self.session.send(cx, config, request);
        }
    }

    fn next_job(&mut self, now: Micros, config: &Config) -> Option<(Job, Request)> {
        let key = &config.keys.switches;
        if self.polls.is_due(now) {
            return Some(match self.seen.filter(|_| !self.full_reads.is_due(now)) {
                Some(seen) => (Job::Poll, Request::if_unchanged(key, seen, Vec::new())),
                None => {
                    let reads = vec![gateway::get(key), gateway::count(&config.keys.proxies)];
                    (Job::FullRead, Request::all(reads))
                }
            });
        }
        if self.polls.failures() > 0 || !self.upkeep.is_due(now) {
            return None;
        }
        if let Some(repair) = self.repair.take() {
            return Some((Job::Repair, repair));
        }
        let step = self.registration.next_step(now, self.applied);
        // One success is not enough: even a user who may not write can renew a lease.
        if step.is_none() && self.seen.is_some() {
            (self.upkeep, self.upkeep_error) = (Schedule::default(), None);
        }
        step.map(|step| (Job::Registration(step), step.request(config)))
    }

    pub fn on_reply(
        &mut self,
        cx: &mut Context,
        config: &Config,
        switches: &mut LocalSwitches,
        reply: CallReply,
    ) {
        let Some(response) = self.session.receive(cx, config, reply) else {
            if self.session.is_login_wanted() {
                let spread = self.fleet_size.saturating_mul(LOGIN_SPACING);
                self.resumption.wait(cx, 0, spread.min(MAX_LOGIN_SPREAD));
            }
            return self.advance(cx, config);
        };
        let Some((job, _)) = self.job.take() else {
            return;
        };
        let result = match job {
            Job::Poll | Job::FullRead => {
                let result =
                    response.and_then(|it| self.apply_read(cx, config, switches, job, &it));
                self.finish_poll(cx, config, result)
            }
            Job::Repair => {
                // Whichever proxy won, the next poll shows the result.
                self.seen = None;
                self.finish_upkeep(cx, response.map(drop))
            }
            Job::Registration(step) => {
                let result = self.registration.finish(cx, step, response);
                self.finish_upkeep(cx, result)
            }
        };
        count_call(cx, result.as_ref().err());
        // Other upkeep waits for the tick. A repair must not, or many proxies would try it.
        if self.repair.is_some() {
            self.advance(cx, config);
        }
    }

    fn apply_read(
        &mut self,
        cx: &mut Context,
        config: &Config,
        switches: &mut LocalSwitches,
        job: Job,
        response: &Response,
    ) -> Result<(), CallError> {
        if matches!(job, Job::FullRead) {
            self.fleet_size = response.found(1)?.count;
            self.full_reads.succeed(cx, FULL_READ_INTERVAL);
        } else if response.succeeded() {
            return Ok(());
        }
        let fetched = Fetched::of(response)?;
        // After a lost race `seen` stays behind, and the next poll reads it again.
        let Ok(draft) = Replica::adopt(cx, config, switches, &fetched) else {
            return Ok(());
        };
        let key = &config.keys.switches;
        self.seen = Some(fetched.revision);
        self.applied = Replica::read(cx.store, config).revision;
        self.repair = draft.as_ref().ok().and_then(|draft| draft.commit(config));
        self.format_error = match draft {
            Ok(draft) => draft.document.first_unreadable().map(|switch| {
                format!("{key} has an override for {switch} that this release cannot read")
            }),
            Err(format_error) => Some(format!("{key} {format_error}")),
        };
        Ok(())
    }

    fn finish_poll(
        &mut self,
        cx: &mut Context,
        config: &Config,
        result: Result<(), CallError>,
    ) -> Result<(), CallError> {
        if let Err(error) = &result {
            self.polls.fail(cx, error);
            if self.polls.failures() >= FAILURES_OF_AN_OUTAGE {
                self.publisher
                    .publish(cx, config, &SyncState::Down(error.to_string()));
                // Much can have happened by the time it is back.
                self.seen = None;
            }
        } else {
            self.polls.succeed(cx, POLL_INTERVAL);
            let problem = self.format_error.clone().or(self.upkeep_error.clone());
            let state = problem.map_or(SyncState::Good, SyncState::Impaired);
            self.publisher.publish(cx, config, &state);
            cx.stats
                .gauge("spillway_fleet_revision", &[SERVICE], self.applied);
        }
        result
    }

    fn finish_upkeep(
        &mut self,
        cx: &mut Context,
        result: Result<(), CallError>,
    ) -> Result<(), CallError> {
        result.inspect_err(|error| {
            self.upkeep.fail(cx, error);
            if self.upkeep.failures() >= FAILURES_OF_AN_OUTAGE {
                self.upkeep_error = Some(format!("this proxy cannot write: {error}"));
            }
        })
    }
}
