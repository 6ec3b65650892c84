//! A request's life: its [`Stage`]s, and the one function that moves it between them.

use super::chain::{Onward, time_left};
use super::decision::{Action, Decision};
use super::rates::{Charged, RateLimits, rule_name};
use super::recorder::{NONE, Recorder, SERVED, log_fields};
use super::schedule::{Outbox, Timers};
use super::state::RequestState;
use super::switches::{Switches, explain, first_feature};
use crate::Context;
use crate::degrade::Block;
use crate::fleet::quota::QuotaVerdict;
use crate::gate::{Place, ShedReason, Verdict, Waiter};
use crate::membership::Membership;
use crate::policy::{Mode, Policy};
use crate::pool::{Entry, Permit, Pools, ResponseHead};
use crate::rate::Throttle;
use crate::reply::{self, Refusal};
use crate::request::{Attributes, Request};
use crate::time::Micros;

/// The request is paused in every stage between `Arrived` and `Forwarded`.
pub enum Stage {
    Arrived,
    /// Until the rate limit service answers.
    AwaitingQuota(Box<Waiter>),
    /// Until a leaky bucket lets it go on, at this time.
    Paced(Micros, Box<Waiter>),
    Queued(Place),
    /// In the outbox, refused by the rate limit service.
    Throttled(Box<Throttle>),
    /// In the outbox, after the queue. With `Ok` it holds a slot.
    Decided(Verdict),
    /// With the service.
    Forwarded,
    /// Answered by the filter, and holding nothing. Its reply has yet to pass on the way out.
    Refused,
    /// Nothing more happens to it.
    Ended,
}

pub enum Event<'a, 'request> {
    Headers(&'a Request<'request>),
    QuotaVerdict(Box<QuotaVerdict>),
    QueueVerdict(Verdict),
    /// It is taken from the outbox.
    Resumed,
    BodyEnded,
    ResponseHeaders(&'a dyn ResponseHead, &'a dyn Attributes),
    ResponseTrailers(&'a dyn ResponseHead, &'a dyn Attributes),
    /// Its response has gone on for so long that it is a stream.
    SlotDue,
    /// Envoy is done with it, for whatever reason.
    Done(&'a dyn Attributes),
}

/// The parts of a worker that a request meets, lent for one event.
pub struct Lifecycle<'a, 'cx> {
    pub cx: &'a mut Context<'cx>,
    pub policy: &'a Policy,
    pub membership: &'a Membership,
    pub pools: &'a mut Pools,
    pub switches: &'a mut Switches,
    pub rates: &'a mut RateLimits,
    pub recorder: &'a mut Recorder,
    pub outbox: &'a mut Outbox,
    pub timers: &'a mut Timers,
    /// What the host is to do with the request, if anything.
    pub decision: Option<Decision>,
}

impl<'a> Lifecycle<'a, '_> {
    pub fn advance(&mut self, state: &mut RequestState, stage: Stage, event: Event) -> Stage {
        let now = self.cx.now;
        match (stage, event) {
            (Stage::Arrived, Event::Headers(request)) => {
                let stage = self.judge(state, request);
                if !matches!(stage, Stage::Forwarded | Stage::Refused | Stage::Ended) {
                    state.onward.get_or_insert_default().keep_timeouts(request);
                }
                stage
            }

            (Stage::AwaitingQuota(waiter), Event::QuotaVerdict(verdict)) => match *verdict {
                Ok(pass) => {
                    self.rates.accept(self.cx, self.recorder, state, pass);
                    self.pace(state, waiter)
                }
                Err(throttle) => self.post(state, Stage::Throttled(Box::new(throttle))),
            },
            (Stage::Throttled(throttle), Event::Resumed) => self.throttle(state, &throttle),

            (Stage::Paced(_, waiter), Event::Resumed) => match waiter.deadline {
                Some(deadline) if deadline <= now => self.shed(state, ShedReason::Deadline),
                _ => self.seek_slot(state, |_| Waiter {
                    since: now,
                    ..*waiter
                }),
            },

            (Stage::Queued(_), Event::QueueVerdict(verdict)) => {
                self.post(state, Stage::Decided(verdict))
            }
            (Stage::Decided(verdict), Event::Resumed) => {
                if let Some(permit) = &state.permit {
                    permit.end_wait(self.cx, state.waited(now));
                }
                match verdict {
                    Ok(()) => self.forward(state),
                    Err(reason) => self.shed(state, reason),
                }
            }

            (Stage::Forwarded, Event::BodyEnded) => {
                if let Some(permit) = &mut state.permit {
                    permit.end_upload(now);
                }
                Stage::Forwarded
            }
            (Stage::Forwarded, Event::ResponseHeaders(head, attributes)) => {
                self.rates.settle(self.cx, state, Some(head), attributes);
                self.respond(state, head)
            }
            (Stage::Forwarded, Event::ResponseTrailers(trailers, attributes)) => {
                self.rates
                    .settle(self.cx, state, Some(trailers), attributes);
                self.read_signals(trailers);
                if let Some(permit) = state.permit.as_mut().filter(|_| state.client.is_grpc) {
                    permit.read_trailers(trailers);
                }
                Stage::Forwarded
            }
            (Stage::Forwarded, Event::SlotDue) => {
                self.record_release(state);
                if let Some(permit) = &mut state.permit {
                    permit.begin_stream(self.cx, self.membership);
                    self.timers.ticker.hurry(self.cx);
                }
                Stage::Forwarded
            }
            (Stage::Forwarded, Event::Done(attributes)) => {
                self.rates.finish(self.cx, state, attributes);
                self.record_release(state);
                if let Some(breakdown) = self.recorder.breakdown(state) {
                    breakdown.finish(state.id, attributes);
                }
                if let Some(permit) = &mut state.permit {
                    permit.finish(self.cx, self.membership, attributes);
                    self.timers.ticker.hurry(self.cx);
                }
                Stage::Ended
            }

            (Stage::Refused, Event::ResponseHeaders(head, _)) => {
                let names = || (!head.forbids_caching()).then(|| head.names());
                let edits = reply::refusal_edits(self.policy, state.client, names);
                self.decision = Some(Action::Pass(edits).into());
                Stage::Ended
            }
            (Stage::Refused, Event::Done(_)) => Stage::Ended,

            // Its client has left, or Envoy or another filter has answered it while it was paused.
            (paused, Event::Done(_) | Event::ResponseHeaders(..)) => self.abandon(state, paused),
            (stage, _) => stage,
        }
    }

    /// Exemption, switches, rate limits, and then a slot.
    fn judge(&mut self, state: &mut RequestState, request: &Request) -> Stage {
        state.onward = Onward::of(self.policy, request, self.cx.wall);
        if self.policy.exempt.first(request).is_some() {
            let edits = state.onward.take().into_iter().flat_map(|it| it.edits(0));
            self.decide(state, Action::Pass(edits.collect()), "exempt", NONE);
            return Stage::Ended;
        }
        self.join_pool(state, request);
        self.recorder.sample(self.cx, state, request);
        if let Some(block) = self.consult_switches(state, request) {
            let (refusal, rule) = explain(self.policy, block);
            return self.refuse(state, refusal, rule);
        }
        if request
            .baggage()
            .deadline
            .is_some_and(|it| it <= self.cx.wall)
        {
            match state
                .pool()
                .map_or(self.policy.mode, |pool| pool.policy.mode)
            {
                Mode::Enforce => return self.shed(state, ShedReason::Deadline),
                Mode::Observe => self.spare(state, "would_shed", ShedReason::Deadline.name()),
            }
        }
        let charged = self.rates.charge(self.cx, self.recorder, state, request);
        let throttled_by = charged.as_ref().err().map(|throttle| throttle.rule);
        if let Some(rule) = throttled_by.or(state.receipt.observed) {
            self.recorder.count_throttled(self.policy, request, rule);
        }
        let (id, secret, now) = (state.id, self.membership.secret(), self.cx.now);
        let wall = self.cx.wall;
        let waiter = |permit: Option<&Permit>| Waiter {
            request: id,
            class: request.class(),
            flow: permit
                .map(|it| it.flow(request, secret))
                .unwrap_or_default(),
            cohort: request.cohort(wall),
            is_retry: request.is_retry(),
            since: now,
            deadline: time_left(request, wall).map(|it| now.saturating_add(it)),
            bytes: request.bytes().try_into().unwrap_or(u32::MAX),
        };
        let stage = match (charged, state.receipt.hold_until) {
            (Err(throttle), _) => return self.throttle(state, &throttle),
            (Ok(Charged::Fully), None) => return self.seek_slot(state, waiter),
            (Ok(Charged::Fully), Some(_)) => {
                self.pace(state, Box::new(waiter(state.permit.as_ref())))
            }
            (Ok(Charged::Locally), _) => {
                Stage::AwaitingQuota(Box::new(waiter(state.permit.as_ref())))
            }
        };
        self.pause(state, stage)
    }

    fn join_pool(&mut self, state: &mut RequestState, request: &Request) {
        let Some(pool) = self.pools.find(self.cx, self.membership, request) else {
            return;
        };
        // It must have limits that fit this policy before a request meets them.
        if pool.is_asleep() {
            pool.step(self.cx, self.membership, self.timers.ticker.lateness);
        }
        if pool.refresh_if_watched(self.cx) {
            self.switches.notice(self.cx, self.membership, &pool, 1);
        }
        state.permit = Some(Permit::new(
            pool,
            request,
            self.membership.secret(),
            self.cx.now,
        ));
    }

    fn consult_switches(&mut self, state: &mut RequestState, request: &Request) -> Option<Block> {
        if !self.switches.table.current().may_decide(self.policy) {
            return None;
        }
        let view = state.pool().map(|pool| pool.view());
        let decided =
            self.switches
                .table
                .current()
                .decide(self.cx, self.policy, request, view.as_ref());
        if let Some(block) = decided.observed {
            let outcome = match block {
                Block::Killed { .. } => "would_kill",
                Block::Shed { .. } => "would_shed",
            };
            self.spare(state, outcome, explain(self.policy, block).1);
        }
        state.candidates = decided.candidates;
        decided.block
    }

    fn pace(&mut self, state: &RequestState, waiter: Box<Waiter>) -> Stage {
        let until = state.receipt.hold_until.unwrap_or(0);
        if until <= self.cx.now {
            return self.post(state, Stage::Paced(until, waiter));
        }
        self.timers.hold(self.cx, until, state.id);
        Stage::Paced(until, waiter)
    }

    fn seek_slot(
        &mut self,
        state: &mut RequestState,
        waiter: impl Fn(Option<&Permit>) -> Waiter,
    ) -> Stage {
        let Some(permit) = &mut state.permit else {
            return self.forward(state);
        };
        let (class, is_observed) = (state.client.class, permit.is_observed());
        let is_under_cap =
            permit.count_caller(self.cx, self.membership, |it| waiter(Some(it)).flow.caller);
        let entry = match (is_observed, is_under_cap) {
            (true, _) => permit.force_acquire(self.cx, class),
            (false, true) => permit.acquire(self.cx, self.membership, class, |it| waiter(Some(it))),
            (false, false) => Entry::Refused(ShedReason::CallerLimit),
        };
        // A request that takes a spare slot learns nothing of the pool that the tick has not seen.
        if permit.is_near_limit() {
            (self.switches).notice(self.cx, self.membership, permit.pool(), 0);
        }
        if is_observed && !is_under_cap {
            self.spare(state, "would_shed", ShedReason::CallerLimit.name());
        }
        match (entry, is_observed) {
            (Entry::Granted, _) => {}
            (Entry::Refused(reason), true) => self.spare(state, "would_shed", reason.name()),
            // How the wait would have ended depends on a queue that was never formed.
            (Entry::Queued(None), _) => self.spare(state, "would_queue", NONE),
            (Entry::Refused(reason), false) => return self.shed(state, reason),
            (Entry::Queued(Some(place)), _) => return self.pause(state, Stage::Queued(place)),
        }
        self.forward(state)
    }

    /// Sends the request on, with the marks that apply now. It holds a slot if it has a pool.
    fn forward(&mut self, state: &mut RequestState) -> Stage {
        let (mut edits, mut outcome, mut rule) = (Vec::new(), SERVED, NONE);
        if self.switches.table.current().may_mark() {
            (outcome, rule) = self.mark(state);
            edits = reply::request_edits(self.policy, &state.marks);
        }
        let waited = state.waited(self.cx.now);
        if let Some(onward) = state.onward.take() {
            edits.extend(onward.edits(waited));
        }
        self.decide(state, Action::Pass(edits), outcome, rule);
        if let Some(permit) = &mut state.permit {
            permit.forward(self.cx, self.membership, state.has_body, waited);
        }
        if let Some(breakdown) = self.recorder.breakdown(state) {
            breakdown.forward(state.id, self.cx.now);
        }
        Stage::Forwarded
    }

    /// Gives the outcome that the marks make, and the feature behind it.
    #[inline(never)]
    fn mark(&mut self, state: &mut RequestState) -> (&'static str, &'a str) {
        let (policy, view) = (self.policy, state.permit.as_ref().map(Permit::view));
        let switches = self.switches.table.current();
        let marks = switches.marks(self.cx, policy, &state.candidates, view.as_ref());
        if marks.observed_brownout || !marks.observed_disabled.is_empty() {
            let feature = first_feature(policy, &marks.observed_disabled);
            self.spare(state, "would_brown_out", feature);
        }
        let is_degraded = marks.brownout.is_some() || !marks.disabled.is_empty();
        let feature = first_feature(policy, &marks.disabled);
        state.marks = marks;
        (if is_degraded { "browned_out" } else { SERVED }, feature)
    }

    fn respond(&mut self, state: &mut RequestState, head: &dyn ResponseHead) -> Stage {
        self.read_signals(head);
        let (receipt, names) = (&state.receipt, || head.names());
        let edits = reply::response_edits(self.policy, receipt, &state.marks, names, self.cx.rng);
        self.decision = (!edits.is_empty()).then(|| Action::Pass(edits).into());
        let (now, permit) = (self.cx.now, state.permit.as_mut());
        match permit.and_then(|it| it.respond(now, head, state.client.is_grpc, state.is_upgrade)) {
            Some(due) if due > now => self.timers.release_at(due, state.id),
            Some(_) => self.release(state),
            None => {}
        }
        Stage::Forwarded
    }

    fn read_signals(&mut self, head: &dyn ResponseHead) {
        let signals = &mut self.switches.signals;
        signals.read_response(self.policy, self.cx.now, &|name| head.header(name));
    }

    fn record_release(&mut self, state: &RequestState) {
        if let Some(breakdown) = self.recorder.breakdown(state) {
            let ending = state.permit.as_ref().and_then(Permit::ending);
            breakdown.release(state.id, self.cx.now, ending);
        }
    }

    fn release(&mut self, state: &mut RequestState) {
        self.record_release(state);
        if let Some(permit) = &mut state.permit {
            permit.release(self.cx, self.membership);
            self.timers.ticker.hurry(self.cx);
        }
    }

    fn abandon(&mut self, state: &mut RequestState, stage: Stage) -> Stage {
        match (stage, &state.permit) {
            (Stage::AwaitingQuota(_), _) => self.rates.stop_waiting(self.cx, state.id),
            (Stage::Paced(until, _), _) => self.timers.cancel_hold(until, state.id),
            (Stage::Queued(place), Some(permit)) => {
                permit.leave_queue(self.cx, place, state.waited(self.cx.now));
            }
            (Stage::Decided(Ok(())), Some(permit)) => permit.return_grant(self.cx),
            _ => {}
        }
        self.recorder.count(self.cx, state, "abandoned", NONE);
        self.give_back(state);
        Stage::Ended
    }

    fn throttle(&mut self, state: &mut RequestState, throttle: &Throttle) -> Stage {
        let rule = rule_name(self.policy, throttle.rule);
        self.refuse(state, Refusal::Throttled(throttle), rule)
    }

    /// Refuses a request for which its pool has no room.
    fn shed(&mut self, state: &mut RequestState, reason: ShedReason) -> Stage {
        // A caller at its own cap says nothing of the pool, nor does work that came too late for it.
        if let Some(permit) = state.permit.as_ref().filter(|_| {
            reason != ShedReason::CallerLimit
                && (reason != ShedReason::Deadline || state.arrived_at < self.cx.now)
        }) {
            permit.shed();
        }
        let refusal = Refusal::Shed {
            reason,
            retry_after: None,
        };
        self.refuse(state, refusal, reason.name())
    }

    fn refuse(&mut self, state: &mut RequestState, refusal: Refusal, rule: &str) -> Stage {
        let outcome = match refusal {
            Refusal::Throttled(_) => "throttled",
            Refusal::Shed { .. } => "shed",
            Refusal::Killed { .. } => "killed",
        };
        let reply = reply::refuse(self.policy, refusal, state.client, self.cx.rng);
        self.decide(state, Action::Reply(reply), outcome, rule);
        if let Some(breakdown) = self.recorder.breakdown(state).filter(|_| outcome == "shed") {
            breakdown.shed(state.id);
        }
        self.give_back(state);
        Stage::Refused
    }

    /// Undoes the charges of a request that never reached the service.
    fn give_back(&mut self, state: &mut RequestState) {
        self.release(state);
        self.rates.refund(self.cx, state);
    }

    fn pause(&mut self, state: &RequestState, stage: Stage) -> Stage {
        // Envoy writes its access log before it says that a client has left, so say so up front.
        self.decision = Some(Decision {
            action: Action::Pause,
            log_fields: log_fields(self.cx, state, "abandoned", NONE),
        });
        stage
    }

    fn post(&mut self, state: &RequestState, stage: Stage) -> Stage {
        self.outbox.post(self.cx, self.membership, state.id);
        stage
    }

    fn decide(&mut self, state: &RequestState, action: Action, outcome: &str, rule: &str) {
        self.recorder.count(self.cx, state, outcome, rule);
        let log_fields = log_fields(self.cx, state, outcome, rule);
        self.decision = Some(Decision { action, log_fields });
    }

    fn spare(&mut self, state: &mut RequestState, outcome: &'static str, rule: &str) {
        self.recorder.spare(self.cx, state, outcome, rule);
    }
}
