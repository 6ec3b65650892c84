//! Leases in shared data, so that a proxy's workers draw on one batch.

use bytemuck::Zeroable;

use super::lease::Lease;
use crate::Context;
use crate::rate::{BucketSet, EvictionRank, Saved, SetKeys, TableKind};
use crate::store::{self, Namespace};
use crate::time::Micros;

/// Leases with at least this much demand are evicted last, as are those in debt.
const BUSY: u32 = 100;

pub struct LeaseStore(SetKeys);

impl LeaseStore {
    pub fn new(namespace: &Namespace, tracked_callers: u32) -> Self {
        Self(SetKeys::new(namespace, tracked_callers))
    }

    /// `change` gets the lease and the time. It may run many times, so it must have no other effect.
    pub fn update<T>(
        &mut self,
        cx: &Context,
        id: u64,
        change: impl Fn(&mut Lease, Micros) -> T,
    ) -> T {
        let updated = store::update(cx.store, self.0.of(TableKind::Leases, id), |bytes| {
            let mut set = BucketSet::open(bytes.to_vec(), cx.now);
            let saved = set.get(id).filter(|saved| saved.idle_at > set.now());
            let before: Lease = saved.unwrap_or_default().read();
            let mut lease = before;
            let result = change(&mut lease, set.now());
            let state = bytemuck::bytes_of(&lease);
            if state == bytemuck::bytes_of(&before) {
                return (None, result);
            }
            let idle_at = lease.idle_at();
            let demand = if lease.has_debt() {
                BUSY
            } else {
                lease.demand()
            };
            let rank = EvictionRank::by_share_spent(BUSY.saturating_sub(demand), BUSY);
            set.put(
                id,
                Saved { idle_at, state },
                rank,
                TableKind::Leases.set_capacity(),
            );
            (set.into_changed_bytes(), result)
        });
        // An empty lease admits nothing by itself: it leads to a call.
        updated.unwrap_or_else(|_| change(&mut Lease::zeroed(), cx.now))
    }
}
