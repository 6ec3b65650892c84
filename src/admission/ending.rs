//! A request's response and its end. However it ends, its slot is released once.

use super::Worker;
use super::decision::NONE;
use super::passage::{Passage, Slot, Stage};
use super::response::{ResponseHead, grpc_ending};
use crate::control::Ending;
use crate::policy::Release;
use crate::reply::{self, HeaderEdit};
use crate::{RequestId, Turn};

impl Worker {
    /// The body of a request that has gone on is complete, so the service's time begins.
    pub fn on_request_end(&mut self, turn: &Turn, id: RequestId) {
        if let Some(passage) = self.passages.get_mut(&id)
            && let Stage::Forwarded {
                slot: Some(slot), ..
            } = &mut passage.stage
            && let Some(pool) = passage.pool.and_then(|index| self.pools.get_mut(index))
        {
            pool.meter().start(&mut slot.stamp, turn.now);
        }
    }

    pub fn on_response(
        &mut self,
        turn: &mut Turn,
        id: RequestId,
        head: &dyn ResponseHead,
    ) -> Vec<HeaderEdit> {
        let Some(passage) = self.passages.get_mut(&id) else {
            return Vec::new();
        };
        let Stage::Forwarded { slot, marks } = &mut passage.stage else {
            // Envoy or another filter has answered a request that was paused here.
            self.on_done(turn, id);
            return Vec::new();
        };
        self.signals
            .hear(&self.policy, turn.now, &|name| head.header(name));
        let edits = reply::response_edits(&self.policy, &passage.receipt, marks, turn.rng);
        let pool = passage.pool.and_then(|index| self.pools.get_mut(index));
        if let Some((slot, pool)) = slot.as_mut().zip(pool) {
            let grpc_ending = passage.asker.is_grpc.then(|| grpc_ending(head)).flatten();
            slot.ending = match grpc_ending.unwrap_or_else(|| pool.statuses.ending(head, turn.now))
            {
                Ending::Served if passage.is_upgrade => Ending::Ignored,
                ending => ending,
            };
            slot.responded_at = Some(turn.now);
            match pool.policy.release {
                _ if passage.is_upgrade => self.release_early(turn, id),
                Release::Headers => self.release_early(turn, id),
                Release::Soon => self.releases.push_back((turn.now + pool.grace.span(), id)),
                Release::End => {}
            }
        }
        edits
    }

    /// A gRPC call that fails after its headers says so here.
    pub fn on_trailers(&mut self, turn: &Turn, id: RequestId, trailers: &dyn ResponseHead) {
        self.signals
            .hear(&self.policy, turn.now, &|name| trailers.header(name));
        if let Some(passage) = self
            .passages
            .get_mut(&id)
            .filter(|passage| passage.asker.is_grpc)
            && let Stage::Forwarded {
                slot: Some(slot), ..
            } = &mut passage.stage
            && let Some(ending) = grpc_ending(trailers)
        {
            slot.ending = ending;
        }
    }

    pub fn on_done(&mut self, turn: &mut Turn, id: RequestId) {
        let Some(passage) = self.passages.remove(&id) else {
            return;
        };
        if let Stage::Forwarded { slot, .. } = passage.stage {
            // Most responses end at once, which keeps this list short.
            self.releases.pop_back_if(|(_, last)| *last == id);
            if let Some((slot, pool)) = slot.zip(passage.pool) {
                if let Some(pool) = self
                    .pools
                    .get_mut(pool)
                    .filter(|_| slot.ending == Ending::Served)
                {
                    pool.grace.learn(turn.now.saturating_sub(slot.forwarded_at));
                }
                self.release(turn, pool, slot, &passage.counted_as);
            }
        } else {
            self.abandon(turn, id, *passage);
        }
    }

    /// Frees the slot of a request whose response goes on.
    pub(super) fn release_early(&mut self, turn: &mut Turn, id: RequestId) {
        if let Some(passage) = self.passages.get_mut(&id)
            && let Stage::Forwarded { slot, .. } = &mut passage.stage
            && let Some((slot, pool)) = slot.take().zip(passage.pool)
        {
            let counted_as = std::mem::take(&mut passage.counted_as);
            self.release(turn, pool, slot, &counted_as);
        }
    }

    fn release(&mut self, turn: &mut Turn, index: u32, slot: Slot, counted_as: &[u64]) {
        for &caller in counted_as {
            self.callers.remove(turn, &self.roster, caller);
        }
        if let Some(pool) = self.pools.get_mut(index) {
            pool.release(turn, slot);
        }
        self.collect_verdicts(turn, index);
        self.ticker.hurry(turn);
    }

    /// Forgets a request that ended while it was paused.
    fn abandon(&mut self, turn: &mut Turn, id: RequestId, passage: Passage) {
        let gate = passage
            .pool
            .and_then(|index| self.pools.get_mut(index))
            .map(|pool| &mut pool.gate);
        match (&passage.stage, gate) {
            (Stage::Asking(_), _) => self
                .quotas
                .iter_mut()
                .for_each(|quotas| quotas.leave(turn, id)),
            (Stage::Held { until, .. }, _) => drop(self.holds.remove(&(*until, id))),
            (Stage::Waiting(place), Some(gate)) => gate.stop_waiting(turn, *place),
            (Stage::Decided(Ok(())), Some(gate)) => gate.release(turn),
            _ => {}
        }
        if let Some(index) = passage.pool {
            if let (Stage::Waiting(_), Some(pool)) = (&passage.stage, self.pools.get_mut(index)) {
                pool.meter()
                    .leave_queue(turn.now.saturating_sub(passage.arrived_at));
            }
            self.collect_verdicts(turn, index);
        }
        self.count(turn, &passage, "abandoned", NONE);
        self.give_back(turn, passage);
    }
}
