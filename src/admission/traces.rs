//! A service that calls itself must not have its inner calls wait behind the outer ones, which hold
//! their slots until those are answered. So a request whose trace has a slot does not queue.

use std::hash::Hasher;

use super::Worker;
use super::request_state::RequestState;
use crate::Context;
use crate::request::Request;

/// Requests of one trace that may be in flight on that ground. A client can repeat its trace id.
const MOST_OF_A_TRACE: u32 = 8;

impl Worker {
    /// The key of the request's trace in a pool. Traces are followed only while the pool is not calm,
    /// since each costs two writes to shared data.
    pub(super) fn trace_key(&self, pool: u32, request: &Request) -> Option<u64> {
        let id = self
            .pools
            .get(pool)?
            .is_strained()
            .then(|| request.trace_id())??;
        let mut hasher = self.membership.secret().hasher();
        hasher.write_u32(pool);
        hasher.write(id);
        Some(hasher.finish())
    }

    /// Takes a slot past the limit, if the request's trace has one.
    pub(super) fn join_trace(&mut self, cx: &mut Context, state: &mut RequestState) -> bool {
        let is_known = state
            .trace
            .is_some_and(|key| self.callers.contains(cx, key));
        is_known && self.count_trace(cx, state) && {
            let pool = state.pool.and_then(|index| self.pools.get_mut(index));
            pool.is_some_and(|pool| pool.gate.try_pass(cx, true))
        }
    }

    /// Notes that the request's trace has a slot. Says whether it did, which it does not past the bound.
    pub(super) fn count_trace(&mut self, cx: &Context, state: &mut RequestState) -> bool {
        let key = state.trace.take().filter(|&key| {
            self.callers
                .try_add(cx, &self.membership, key, MOST_OF_A_TRACE)
        });
        state.counted_as.extend(key);
        key.is_some()
    }
}
