//! The order in which a request is judged: exemption, switches, rate limits, then a slot.

use std::hash::{Hash, Hasher};
use std::ops::ControlFlow;
use std::rc::Rc;

use super::decision::NONE;
use super::pool::Pool;
use super::rates::Charged;
use super::request_state::{RequestState, Stage};
use super::{Action, Decision, Worker};
use crate::control::Label;
use crate::degrade::Block;
use crate::fleet::quota::Pass;
use crate::gate::{Place, Verdict, Waiter};
use crate::policy::{Mode, Policy};
use crate::rate::Receipt;
use crate::reply::{BROWNOUT, Client, FEATURE_DISABLED, Refusal, ShedReason};
use crate::request::Request;
use crate::store::Secret;
use crate::time::{MILLISECOND, Micros};
use crate::{Context, RequestId};

const UNVERIFIED_ADDRESS: &str = "Envoy takes the client's address from X-Forwarded-For, which clients can forge, so such \
    requests count as one caller and match no `source`. Set `use_remote_address: true` on the listener, or \
    `address.trusted_hops` in the policy, or name a `caller`.";

impl Worker {
    /// The marks that the request came with and may not keep. Remove them before
    /// [`Self::on_request`], since they could otherwise choose its route or its rules.
    pub fn untrusted_marks(&self, request: &Request) -> Vec<&'static str> {
        let marks = [BROWNOUT, FEATURE_DISABLED].into_iter();
        let present = marks.filter(|mark| request.header(mark).is_some());
        let is_trusted = || {
            self.policy
                .trust_marks
                .as_ref()
                .is_some_and(|trusted| trusted.holds(request))
        };
        present
            .filter(|_| self.policy.mode == Mode::Enforce && !is_trusted())
            .collect()
    }

    pub fn on_request(&mut self, cx: &mut Context, id: RequestId, request: &Request) -> Decision {
        self.membership.note_request(cx);
        self.ticker.hurry(cx);
        let answer = self.answer_admin(cx, id, request);
        let decision = answer.unwrap_or_else(|| self.judge(cx, id, request));
        if request.address_was_unverified() && !self.has_warned_of_address {
            self.has_warned_of_address = true;
            if self
                .pools
                .namespace()
                .is_first_to(cx.store, "warn-of-address")
            {
                cx.log(log::Level::Warn, UNVERIFIED_ADDRESS.to_owned());
            }
        }
        decision
    }

    /// Takes up a paused request from the outbox.
    pub(super) fn carry_on(
        &mut self,
        cx: &mut Context,
        id: RequestId,
        state: Box<RequestState>,
    ) -> Decision {
        match state.stage {
            Stage::Held { waiter, .. } => {
                let waiter = Waiter {
                    since: cx.now,
                    ..waiter
                };
                match waiter.deadline {
                    Some(deadline) if deadline <= cx.now => {
                        self.shed(cx, state, ShedReason::Deadline)
                    }
                    _ => self.seek_slot(cx, id, state, || waiter),
                }
            }
            Stage::Throttled(throttle) => self.throttle(cx, state, throttle),
            Stage::Decided(verdict) => {
                if let Some(pool) = state.pool.and_then(|index| self.pools.get(index)) {
                    let waited = cx.now.saturating_sub(state.arrived_at) / MILLISECOND;
                    cx.stats
                        .sample("spillway_queue_wait_ms", &[("pool", &pool.name)], waited);
                }
                match verdict {
                    Ok(()) => self.forward(cx, id, state),
                    Err(reason) => self.shed(cx, state, reason),
                }
            }
            _ => self.pause(cx, id, state),
        }
    }

    fn judge(&mut self, cx: &mut Context, id: RequestId, request: &Request) -> Decision {
        let policy = Rc::clone(&self.policy);
        let mut state = Box::new(arrive(&policy, request, cx.now));
        if policy.exempt.first(request).is_some() {
            let log_fields = self.report(cx, &state, "exempt", NONE);
            return Decision {
                action: Action::Pass(Vec::new()),
                log_fields,
            };
        }
        state.pool = self.pools.find(cx, &self.membership, request);

        if let Some(block) = self.consult_switches(cx, &mut state, request) {
            let (refusal, rule) = explain(&policy, block);
            return self.refuse(cx, state, refusal, rule);
        }

        let charged = self.charge(cx, id, &mut state, request);
        if let Some(rule) = charged
            .as_ref()
            .map_or_else(|it| Some(it.rule), |_| state.receipt.observed)
        {
            self.count_throttled(request, rule);
        }
        let (secret, now) = (self.membership.secret(), cx.now);
        if let Some(pool) = state.pool.and_then(|index| self.pools.get(index)) {
            state.label = pool.label(request, secret);
        }
        state.trace = state.pool.and_then(|index| self.trace_key(index, request));
        let endpoint = state.label.endpoint;
        // Lazy, because naming the caller can cost a host call and only a wait needs it.
        let waiter = || waiter(id, request, endpoint, secret, now);
        state.stage = match (charged, state.receipt.hold_until) {
            (Err(throttle), _) => return self.throttle(cx, state, throttle),
            (Ok(Charged::Fully), None) => return self.seek_slot(cx, id, state, waiter),
            (Ok(Charged::Fully), Some(until)) => self.hold(cx, until, waiter()),
            (Ok(Charged::Locally), _) => Stage::Asking(waiter()),
        };
        self.pause(cx, id, state)
    }

    fn consult_switches(
        &mut self,
        cx: &mut Context,
        state: &mut RequestState,
        request: &Request,
    ) -> Option<Block> {
        if let Some(index) = state.pool {
            self.wake_pool(cx, index);
            if self
                .pools
                .get_mut(index)
                .is_some_and(|pool| pool.look_if_watched(cx))
            {
                self.notice(cx, index, 1);
            }
        }
        let view = state
            .pool
            .and_then(|index| self.pools.get(index))
            .map(Pool::view);
        let ruling = self.board.rule_on(cx, &self.policy, request, view.as_ref());
        if let Some(block) = ruling.observed {
            let outcome = match block {
                Block::Killed { .. } => "would_kill",
                Block::Shed { .. } => "would_shed",
            };
            self.observe(cx, state, outcome, explain(&self.policy, block).1);
        }
        state.features = ruling.features;
        ruling.block
    }

    fn seek_slot(
        &mut self,
        cx: &mut Context,
        id: RequestId,
        mut state: Box<RequestState>,
        waiter: impl Fn() -> Waiter,
    ) -> Decision {
        let Some(index) = state.pool else {
            return self.forward(cx, id, state);
        };
        let entry = match self.count_caller(cx, &mut state, index, &waiter) {
            Ok(()) => self.enter(cx, &mut state, index, &waiter),
            Err(reason) => ControlFlow::Break(Err(reason)),
        };
        self.collect_verdicts(cx, index);
        self.notice(cx, index, 0);
        match entry {
            ControlFlow::Break(Ok(())) => self.forward(cx, id, state),
            ControlFlow::Break(Err(reason)) => self.shed(cx, state, reason),
            ControlFlow::Continue(place) => {
                state.stage = Stage::Waiting(place);
                self.pause(cx, id, state)
            }
        }
    }

    fn count_caller(
        &mut self,
        cx: &mut Context,
        state: &mut RequestState,
        index: u32,
        waiter: impl Fn() -> Waiter,
    ) -> Verdict {
        let Some((cap, mode)) = self
            .pools
            .get(index)
            .and_then(|pool| Some((pool.policy.per_caller?, pool.policy.mode)))
        else {
            return Ok(());
        };
        let mut hasher = self.membership.secret().hasher();
        (index, waiter().caller).hash(&mut hasher);
        let caller = hasher.finish();
        if self.callers.try_add(cx, &self.membership, caller, cap) {
            state.counted_as.push(caller);
        } else if mode == Mode::Enforce {
            return Err(ShedReason::CallerLimit);
        } else {
            self.observe(cx, state, "would_shed", ShedReason::CallerLimit.name());
        }
        Ok(())
    }

    fn enter(
        &mut self,
        cx: &mut Context,
        state: &mut RequestState,
        index: u32,
        waiter: impl Fn() -> Waiter,
    ) -> ControlFlow<Verdict, Place> {
        let class = state.client.class;
        let Some(pool) = self.pools.get_mut(index) else {
            return ControlFlow::Break(Ok(()));
        };
        pool.meter().arrive();
        if pool.policy.mode == Mode::Observe {
            pool.gate.force_acquire(cx);
            let snapshot = pool.gate.snapshot();
            match (
                snapshot.in_flight > snapshot.limits.limit_for(class),
                snapshot.limits.queue_size,
            ) {
                (false, _) => {}
                (true, 0) => self.observe(cx, state, "would_shed", ShedReason::Limit.name()),
                // How the wait would have ended depends on a queue that was never formed.
                (true, _) => self.observe(cx, state, "would_queue", NONE),
            }
            ControlFlow::Break(Ok(()))
        } else if pool.try_enter(cx, class, state.label) || self.join_trace(cx, state) {
            ControlFlow::Break(Ok(()))
        } else {
            let pool = self.pools.get_mut(index);
            pool.map_or(ControlFlow::Break(Ok(())), |pool| {
                pool.gate.wait(cx, waiter())
            })
        }
    }
}

fn arrive(policy: &Policy, request: &Request, now: Micros) -> RequestState {
    RequestState {
        stage: Stage::Arrived,
        client: Client::of(request),
        arrived_at: now,
        is_upgrade: request.is_upgrade(),
        has_body: request.has_body,
        label: Label::default(),
        pool: None,
        features: Vec::new(),
        receipt: Receipt::default(),
        fleet_pass: Pass::default(),
        counted_as: Default::default(),
        trace: None,
        caller_label: policy
            .telemetry
            .access_log
            .then(|| request.caller().label()),
        spared: None,
    }
}

fn waiter(id: RequestId, request: &Request, endpoint: u32, secret: Secret, now: Micros) -> Waiter {
    Waiter {
        request: id,
        class: request.class(),
        caller: request.caller().id(secret),
        endpoint,
        is_retry: request.is_retry(),
        since: now,
        deadline: request
            .grpc_timeout()
            .map(|timeout| now.saturating_add(timeout)),
        bytes: request.content_length().try_into().unwrap_or(u32::MAX),
    }
}

/// The refusal for a block, and the name of the rule behind it.
fn explain(policy: &Policy, block: Block) -> (Refusal<'_>, &str) {
    match block {
        Block::Killed { feature } => {
            let feature = policy
                .features
                .get(feature)
                .map_or(NONE, |feature| &feature.name);
            (Refusal::Killed { feature }, feature)
        }
        Block::Shed { rule } => match rule.and_then(|index| policy.shed.get(index)) {
            Some(rule) => (
                Refusal::Shed {
                    reason: ShedReason::Rule,
                    retry_after: rule.retry_after,
                },
                &rule.name,
            ),
            None => (
                Refusal::Shed {
                    reason: ShedReason::Operator,
                    retry_after: None,
                },
                ShedReason::Operator.name(),
            ),
        },
    }
}
