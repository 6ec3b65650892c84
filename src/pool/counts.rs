//! How many requests each caller has in a pool, for the `per_caller` cap. Traces are counted alike.

use bytemuck::{Pod, Zeroable};
use hashbrown::{HashMap, HashSet};

use crate::Context;
use crate::membership::Membership;
use crate::store::{Contended, Namespace, Table};

/// Shared by all pools. A shard holds little but the callers that have a request now, so it stays small.
const SHARDS: u64 = 1024;
/// It also keeps the last few counts that fell to 0, so some thousands are remembered in all.
const ENDED_PER_SHARD: usize = 4;

/// One worker's absolute count for one caller.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Count {
    caller: u64,
    member: u32,
    requests: u32,
}

/// Counts by a hash of the pool and the caller.
pub struct Counts {
    namespace: Namespace,
    mine: HashMap<u64, u32>,
    /// Callers whose shared count is too high, because a write lost every race.
    unwritten: HashSet<u64>,
}

impl Counts {
    pub fn new(namespace: Namespace) -> Self {
        Self {
            namespace,
            mine: HashMap::new(),
            unwritten: HashSet::new(),
        }
    }

    /// Counts one more request, unless the caller has `cap` already.
    pub fn try_add(
        &mut self,
        cx: &Context,
        membership: &Membership,
        caller: u64,
        cap: u32,
    ) -> bool {
        let mine = self.mine.get(&caller).copied().unwrap_or_default();
        let written = self.write(cx, membership, caller, |others| {
            mine + u32::from(others + u64::from(mine) < cap.into())
        });
        let added = written.is_ok_and(|count| count > mine);
        if added {
            self.mine.insert(caller, mine + 1);
        }
        added
    }

    /// The most requests that one worker has under this key. `None` unless the proxy has had one of late.
    pub fn recent(&self, cx: &Context, key: u64) -> Option<u32> {
        self.mine.get(&key).copied().or_else(|| {
            let shard = Table::<(), Count>::read(cx.store, &self.shard(key));
            let own = shard.rows.iter().filter(|row| row.caller == key);
            own.map(|row| row.requests).max()
        })
    }

    pub fn remove(&mut self, cx: &Context, membership: &Membership, caller: u64) {
        if let Some(count @ 2..) = self.mine.remove(&caller) {
            self.mine.insert(caller, count - 1);
        }
        self.publish(cx, membership, caller);
    }

    pub fn retry_writes(&mut self, cx: &Context, membership: &Membership) {
        for caller in std::mem::take(&mut self.unwritten) {
            self.publish(cx, membership, caller);
        }
    }

    fn publish(&mut self, cx: &Context, membership: &Membership, caller: u64) {
        let mine = self.mine.get(&caller).copied().unwrap_or_default();
        if self.write(cx, membership, caller, |_| mine).is_err() {
            self.unwritten.insert(caller);
        }
    }

    fn shard(&self, caller: u64) -> String {
        self.namespace.key("callers.2", caller % SHARDS)
    }

    /// Sets this worker's count to `count(the other workers' sum)`.
    fn write(
        &self,
        cx: &Context,
        membership: &Membership,
        caller: u64,
        count: impl Fn(u64) -> u32,
    ) -> Result<u32, Contended> {
        let key = self.shard(caller);
        let member = membership.me().id;
        let written = Table::<(), Count>::update(cx.store, &key, |Table { rows, .. }| {
            rows.retain(|row| {
                (row.caller, row.member) != (caller, member) && !membership.knows_dead(row.member)
            });
            let others = rows.iter().filter(|row| row.caller == caller);
            let requests = count(others.map(|row| u64::from(row.requests)).sum());
            rows.push(Count {
                caller,
                member,
                requests,
            });
            let ended = rows.iter().filter(|row| row.requests == 0).count();
            let oldest = rows.iter().position(|row| row.requests == 0);
            if let Some(oldest) = oldest.filter(|_| ended > ENDED_PER_SHARD) {
                rows.remove(oldest);
            }
            requests
        });
        written.map(|(_, requests)| requests)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::World;

    #[test]
    fn another_worker_knows_of_a_key_that_has_ended_until_newer_ones_replace_it() {
        let mut world = World::default();
        let (namespace, now) = (World::namespace(), world.now);
        let cx = &mut world.context();
        let membership = Membership::join(cx, &namespace, 1, now).unwrap();
        let (mut own, other) = (Counts::new(namespace.clone()), Counts::new(namespace));

        assert_eq!(other.recent(cx, 0), None);
        assert!(own.try_add(cx, &membership, 0, 1));
        assert_eq!(other.recent(cx, 0), Some(1));
        own.remove(cx, &membership, 0);
        assert_eq!(other.recent(cx, 0), Some(0));

        for key in (1..100).map(|n| n * SHARDS) {
            assert!(own.try_add(cx, &membership, key, 1));
            own.remove(cx, &membership, key);
        }
        assert_eq!(other.recent(cx, 0), None);
        let shard = Table::<(), Count>::read(cx.store, &own.shard(0));
        assert_eq!(shard.rows.len(), ENDED_PER_SHARD);
    }
}
