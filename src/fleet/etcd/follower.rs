//! The leader's part: it polls the switches, lists its proxy, and repairs an etcd that lost data.
//!
//! Envoy buffers a call's whole response, so there can be no watch.

use super::draft::Sighting;
use super::gateway::{self, Answer, Fault, Request};
use super::health::{Health, SERVICE};
use super::link::Link;
use super::presence::{Presence, Step};
use super::replica::Replica;
use super::schedule::Schedule;
use super::{Local, Site};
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
    Presence(Step),
}

pub struct Follower {
    link: Link,
    job: Option<(Job, Request)>,
    /// When a job that waits for a login may go on.
    resumption: Schedule,
    polls: Schedule,
    full_reads: Schedule,
    /// Whatever is not a poll. A failure there must not hold up the polls.
    chores: Schedule,
    /// The revision last read, even if it was of no use.
    seen: Option<u64>,
    applied: u64,
    fleet_size: u64,
    repair: Option<Request>,
    presence: Presence,
    /// What is wrong with the stored switches.
    flaw: Option<String>,
    /// Why chores are left undone.
    refusal: Option<String>,
}

impl Follower {
    pub const LINK: u64 = 0;

    pub fn new() -> Self {
        Self {
            link: Link::new(Self::LINK, CALL_TIMEOUT),
            job: None,
            resumption: Schedule::default(),
            polls: Schedule::default(),
            full_reads: Schedule::default(),
            chores: Schedule::default(),
            seen: None,
            applied: 0,
            fleet_size: 0,
            repair: None,
            presence: Presence::default(),
            flaw: None,
            refusal: None,
        }
    }

    /// Makes the next call, if one is due.
    pub fn advance(&mut self, cx: &mut Context, site: &Site) {
        if self.link.is_busy() || !self.resumption.is_due(cx.now) {
            return;
        }
        if self.job.is_none() {
            self.job = self.next_job(cx.now, site);
        }
        if let Some((_, request)) = &self.job {
            self.link.send(cx, site, request);
        }
    }

    fn next_job(&mut self, now: Micros, site: &Site) -> Option<(Job, Request)> {
        let key = &site.keys.switches;
        if self.polls.is_due(now) {
            return Some(match self.seen.filter(|_| !self.full_reads.is_due(now)) {
                Some(seen) => (Job::Poll, Request::if_unchanged(key, seen, Vec::new())),
                None => {
                    let reads = vec![gateway::get(key), gateway::count(&site.keys.proxies)];
                    (Job::FullRead, Request::all(reads))
                }
            });
        }
        if self.polls.failures() > 0 || !self.chores.is_due(now) {
            return None;
        }
        if let Some(repair) = self.repair.take() {
            return Some((Job::Repair, repair));
        }
        let step = self.presence.next_step(now, self.applied);
        // One success is not enough: even a user who may not write can renew a lease.
        if step.is_none() && self.seen.is_some() {
            (self.chores, self.refusal) = (Schedule::default(), None);
        }
        step.map(|step| (Job::Presence(step), step.request(site)))
    }

    pub fn on_reply(&mut self, cx: &mut Context, site: &Site, local: &mut Local, reply: CallReply) {
        let Some(answer) = self.link.receive(cx, site, reply) else {
            if self.link.is_login_wanted() {
                let spread = self.fleet_size.saturating_mul(LOGIN_SPACING);
                self.resumption.wait(cx, 0, spread.min(MAX_LOGIN_SPREAD));
            }
            return self.advance(cx, site);
        };
        let Some((job, _)) = self.job.take() else {
            return;
        };
        let result = match job {
            Job::Poll | Job::FullRead => {
                let result = answer.and_then(|it| self.take_in(cx, site, local, job, &it));
                self.finish_poll(cx, site, result)
            }
            Job::Repair => {
                // Whichever proxy won, the next poll shows the result.
                self.seen = None;
                self.finish_chore(cx, answer.map(drop))
            }
            Job::Presence(step) => {
                let result = self.presence.finish(cx, step, answer);
                self.finish_chore(cx, result)
            }
        };
        super::count_call(cx, result.as_ref().err());
        // Other chores wait for the tick. This one must not, or many proxies would try it.
        if self.repair.is_some() {
            self.advance(cx, site);
        }
    }

    fn take_in(
        &mut self,
        cx: &mut Context,
        site: &Site,
        local: &mut Local,
        job: Job,
        answer: &Answer,
    ) -> Result<(), Fault> {
        if matches!(job, Job::FullRead) {
            self.fleet_size = answer.found(1)?.count;
            self.full_reads.succeed(cx, FULL_READ_INTERVAL);
        } else if answer.succeeded() {
            return Ok(());
        }
        let sighting = Sighting::of(answer)?;
        // After a lost race `seen` stays behind, and the next poll brings the same news.
        let Ok(draft) = Replica::adopt(cx, site, local, &sighting) else {
            return Ok(());
        };
        let key = &site.keys.switches;
        self.seen = Some(sighting.revision);
        self.applied = Replica::read(cx.store, site).revision;
        self.repair = draft.as_ref().ok().and_then(|draft| draft.commit(site));
        self.flaw = match draft {
            Ok(draft) => draft.document.first_unreadable().map(|switch| {
                format!("{key} has an order for {switch} that this release cannot read")
            }),
            Err(flaw) => Some(format!("{key} {flaw}")),
        };
        Ok(())
    }

    fn finish_poll(
        &mut self,
        cx: &mut Context,
        site: &Site,
        result: Result<(), Fault>,
    ) -> Result<(), Fault> {
        if let Err(fault) = &result {
            self.polls.fail(cx, fault);
            if self.polls.failures() >= FAILURES_OF_AN_OUTAGE {
                Health::Down(fault.to_string()).publish(cx, site);
                // Much can have happened by the time it is back.
                self.seen = None;
            }
        } else {
            self.polls.succeed(cx, POLL_INTERVAL);
            let problem = self.flaw.clone().or(self.refusal.clone());
            let health = problem.map_or(Health::Good, Health::Impaired);
            health.publish(cx, site);
            cx.stats
                .gauge("spillway_fleet_revision", &[SERVICE], self.applied);
        }
        result
    }

    fn finish_chore(&mut self, cx: &mut Context, result: Result<(), Fault>) -> Result<(), Fault> {
        result.inspect_err(|fault| {
            self.chores.fail(cx, fault);
            if self.chores.failures() >= FAILURES_OF_AN_OUTAGE {
                self.refusal = Some(format!("this proxy cannot write: {fault}"));
            }
        })
    }
}
