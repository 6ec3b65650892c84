//! A service that calls itself must not have its inner calls wait behind the outer ones, which hold
//! their slots until those are answered. So a request whose trace has a slot does not queue.

use std::hash::Hasher;

use super::Worker;
use super::passage::Passage;
use crate::Turn;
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
        let mut hasher = self.roster.secret().hasher();
        hasher.write_u32(pool);
        hasher.write(id);
        Some(hasher.finish())
    }

    /// Takes a slot past the limit, if the request's trace has one.
    pub(super) fn join_trace(&mut self, turn: &mut Turn, passage: &mut Passage) -> bool {
        let is_known = passage
            .trace
            .is_some_and(|key| self.callers.contains(turn, key));
        is_known && self.count_trace(turn, passage) && {
            let pool = passage.pool.and_then(|index| self.pools.get_mut(index));
            pool.is_some_and(|pool| pool.gate.try_pass(turn, true))
        }
    }

    /// Notes that the request's trace has a slot. Says whether it did, which it does not past the bound.
    pub(super) fn count_trace(&mut self, turn: &Turn, passage: &mut Passage) -> bool {
        let key = passage.trace.take().filter(|&key| {
            self.callers
                .try_add(turn, &self.roster, key, MOST_OF_A_TRACE)
        });
        passage.counted_as.extend(key);
        key.is_some()
    }
}
