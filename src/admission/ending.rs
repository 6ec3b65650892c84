//! A request's response and its end. However it ends, its slot is released once.

use super::Worker;
use super::decision::NONE;
use super::request_state::{RequestState, Slot, Stage};
use super::response::{ResponseHead, grpc_ending};
use crate::control::Ending;
use crate::policy::Release;
use crate::reply::{self, HeaderEdit};
use crate::{Context, RequestId};

impl Worker {
    /// The body of a request that has gone on is complete, so the service's time begins.
    pub fn on_request_end(&mut self, cx: &Context, id: RequestId) {
        if let Some(state) = self.requests.get_mut(&id)
            && let Stage::Forwarded {
                slot: Some(slot), ..
            } = &mut state.stage
            && let Some(pool) = state.pool.and_then(|index| self.pools.get_mut(index))
        {
            pool.meter().start(&mut slot.stamp, cx.now);
        }
    }

    pub fn on_response(
        &mut self,
        cx: &mut Context,
        id: RequestId,
        head: &dyn ResponseHead,
    ) -> Vec<HeaderEdit> {
        let Some(state) = self.requests.get_mut(&id) else {
            return Vec::new();
        };
        let Stage::Forwarded { slot, marks } = &mut state.stage else {
            // Envoy or another filter has answered a request that was paused here.
            self.on_done(cx, id);
            return Vec::new();
        };
        self.signals
            .hear(&self.policy, cx.now, &|name| head.header(name));
        let edits = reply::response_edits(&self.policy, &state.receipt, marks, cx.rng);
        let pool = state.pool.and_then(|index| self.pools.get_mut(index));
        if let Some((slot, pool)) = slot.as_mut().zip(pool) {
            let grpc_ending = state.client.is_grpc.then(|| grpc_ending(head)).flatten();
            slot.ending = match grpc_ending.unwrap_or_else(|| pool.statuses.ending(head, cx.now)) {
                Ending::Served if state.is_upgrade => Ending::Ignored,
                ending => ending,
            };
            slot.responded_at = Some(cx.now);
            match pool.policy.release {
                _ if state.is_upgrade => self.release_early(cx, id),
                Release::Headers => self.release_early(cx, id),
                Release::Soon => self.releases.push_back((cx.now + pool.grace.span(), id)),
                Release::End => {}
            }
        }
        edits
    }

    /// A gRPC call that fails after its headers says so here.
    pub fn on_trailers(&mut self, cx: &Context, id: RequestId, trailers: &dyn ResponseHead) {
        self.signals
            .hear(&self.policy, cx.now, &|name| trailers.header(name));
        if let Some(state) = self
            .requests
            .get_mut(&id)
            .filter(|state| state.client.is_grpc)
            && let Stage::Forwarded {
                slot: Some(slot), ..
            } = &mut state.stage
            && let Some(ending) = grpc_ending(trailers)
        {
            slot.ending = ending;
        }
    }

    pub fn on_done(&mut self, cx: &mut Context, id: RequestId) {
        let Some(state) = self.requests.remove(&id) else {
            return;
        };
        if let Stage::Forwarded { slot, .. } = state.stage {
            // Most responses end at once, which keeps this list short.
            self.releases.pop_back_if(|(_, last)| *last == id);
            if let Some((slot, pool)) = slot.zip(state.pool) {
                if let Some(pool) = self
                    .pools
                    .get_mut(pool)
                    .filter(|_| slot.ending == Ending::Served)
                {
                    pool.grace.learn(cx.now.saturating_sub(slot.forwarded_at));
                }
                self.release(cx, pool, slot, &state.counted_as);
            }
        } else {
            self.abandon(cx, id, *state);
        }
    }

    /// Frees the slot of a request whose response goes on.
    pub(super) fn release_early(&mut self, cx: &mut Context, id: RequestId) {
        if let Some(state) = self.requests.get_mut(&id)
            && let Stage::Forwarded { slot, .. } = &mut state.stage
            && let Some((slot, pool)) = slot.take().zip(state.pool)
        {
            let counted_as = std::mem::take(&mut state.counted_as);
            self.release(cx, pool, slot, &counted_as);
        }
    }

    fn release(&mut self, cx: &mut Context, index: u32, slot: Slot, counted_as: &[u64]) {
        for &caller in counted_as {
            self.callers.remove(cx, &self.membership, caller);
        }
        if let Some(pool) = self.pools.get_mut(index) {
            pool.release(cx, slot);
        }
        self.collect_verdicts(cx, index);
        self.ticker.hurry(cx);
    }

    /// Forgets a request that ended while it was paused.
    fn abandon(&mut self, cx: &mut Context, id: RequestId, state: RequestState) {
        let gate = state
            .pool
            .and_then(|index| self.pools.get_mut(index))
            .map(|pool| &mut pool.gate);
        match (&state.stage, gate) {
            (Stage::Asking(_), _) => self
                .quotas
                .iter_mut()
                .for_each(|quotas| quotas.leave(cx, id)),
            (Stage::Held { until, .. }, _) => drop(self.holds.remove(&(*until, id))),
            (Stage::Waiting(place), Some(gate)) => gate.stop_waiting(cx, *place),
            (Stage::Decided(Ok(())), Some(gate)) => gate.release(cx),
            _ => {}
        }
        if let Some(index) = state.pool {
            if let (Stage::Waiting(_), Some(pool)) = (&state.stage, self.pools.get_mut(index)) {
                pool.meter()
                    .leave_queue(cx.now.saturating_sub(state.arrived_at));
            }
            self.collect_verdicts(cx, index);
        }
        self.count(cx, &state, "abandoned", NONE);
        self.give_back(cx, state);
    }
}
