//! Who uses each pool's slots: its endpoints, callers and upstream hosts.
//!
//! Each worker follows a sample of its requests, and adds what they used to the pool's shared
//! `table`. `report` draws `/status` from that, and `suspects` names what stands out. An endpoint's
//! name can hold a secret, so nothing here goes to a metric or a log.

mod report;
mod sampler;
mod suspects;
mod table;
#[cfg(test)]
mod tests;

pub(super) use report::report;

use hashbrown::HashMap;

use sampler::Sampler;
use table::{Additions, GroupId, GroupKind, Sums};

use crate::control::Ending;
use crate::degrade::PoolView;
use crate::request::{Attribute, Attributes, Request};
use crate::store::Namespace;
use crate::time::{Micros, SECOND, as_seconds};
use crate::{Context, RequestId};

const SHARE_INTERVAL: Micros = SECOND / 2;
/// Of sampled requests that wait or hold a slot, at about 300 bytes each.
const MAX_FOLLOWED: usize = 8192;

/// One worker's part.
pub struct Breakdown {
    namespace: Namespace,
    sampler: Sampler,
    followed: HashMap<RequestId, Followed>,
    /// What each request that has given its slot back adds to its host, which is read at its end.
    released: HashMap<RequestId, (u32, Sums)>,
    /// By the pool's index.
    unshared: HashMap<u32, Additions>,
    shared_at: Micros,
}

struct Followed {
    pool: u32,
    groups: [GroupId; 2],
    /// How many requests it stands for.
    weight: f32,
    /// When it took its slot, and up to when its time in it has been added.
    slot: Option<(Micros, Micros)>,
}

impl Followed {
    /// Its time in the slot since this was last asked. So one that never ends counts too.
    fn take_slot_time(&mut self, now: Micros) -> Option<Sums> {
        let (since, counted_to) = self.slot.as_mut()?;
        let span = now.saturating_sub(std::mem::replace(counted_to, now));
        Some(Sums {
            slot_time: self.weight * as_seconds(span) as f32,
            longest: as_seconds(now.saturating_sub(*since)) as f32,
            ..Sums::default()
        })
    }

    fn add_to(&self, unshared: &mut HashMap<u32, Additions>, sums: Sums) {
        let additions = unshared.entry(self.pool).or_default();
        self.groups
            .iter()
            .for_each(|group| additions.add(group, sums));
    }
}

impl Breakdown {
    pub fn new(namespace: &Namespace) -> Self {
        Self {
            namespace: namespace.clone(),
            sampler: Sampler::default(),
            followed: HashMap::new(),
            released: HashMap::new(),
            unshared: HashMap::new(),
            shared_at: 0,
        }
    }

    /// Says whether the request is in the sample. Only then are the calls below needed.
    pub fn arrive(
        &mut self,
        cx: &mut Context,
        id: RequestId,
        (pool, endpoint): (u32, u32),
        request: &Request,
    ) -> bool {
        let weight = self.sampler.draw(cx, endpoint.wrapping_add(pool));
        let Some(weight) = weight.filter(|_| self.followed.len() < MAX_FOLLOWED) else {
            return false;
        };
        let groups = [
            GroupId::new(GroupKind::Endpoint, request.endpoint_name().as_bytes()),
            GroupId::new(GroupKind::Caller, request.caller().label().as_bytes()),
        ];
        let followed = Followed {
            pool,
            groups,
            weight,
            slot: None,
        };
        self.followed.insert(id, followed);
        true
    }

    pub fn forward(&mut self, id: RequestId, now: Micros) {
        if let Some(it) = self.followed.get_mut(&id) {
            it.slot = Some((now, now));
            let arrived = it.weight;
            it.add_to(
                &mut self.unshared,
                Sums {
                    arrived,
                    ..Sums::default()
                },
            );
        }
    }

    pub fn shed(&mut self, id: RequestId) {
        if let Some(it) = self.followed.remove(&id) {
            let (arrived, shed) = (it.weight, it.weight);
            it.add_to(
                &mut self.unshared,
                Sums {
                    arrived,
                    shed,
                    ..Sums::default()
                },
            );
        }
    }

    /// The request gives its slot back, or ends without one, in which case there is no `ending`.
    pub fn release(&mut self, id: RequestId, now: Micros, ending: Option<Ending>) {
        let Some(mut it) = self.followed.remove(&id) else {
            return;
        };
        let Some((mut sums, ending)) = it.take_slot_time(now).zip(ending) else {
            return;
        };
        let is_answered = matches!(ending, Ending::Served | Ending::Rejected | Ending::Ignored);
        (sums.ended, sums.failed) = (it.weight, it.weight * f32::from(!is_answered));
        it.add_to(&mut self.unshared, sums);
        (sums.arrived, sums.slot_time) = (it.weight, it.weight * sums.longest);
        self.released.insert(id, (it.pool, sums));
    }

    /// Envoy is done with a request that went to the service.
    pub fn finish(&mut self, id: RequestId, attributes: &dyn Attributes) {
        if let Some((pool, sums)) = self.released.remove(&id)
            && let Some(address) = attributes.get(Attribute::UpstreamAddress)
            && !address.is_empty()
        {
            let additions = self.unshared.entry(pool).or_default();
            additions.add(&GroupId::new(GroupKind::Host, &address), sums);
        }
    }

    pub fn forget(&self, cx: &Context, pool: &PoolView) {
        table::clear(cx, &self.namespace, pool);
    }

    /// Call on every tick. `view` gives the pool at an index.
    pub fn share<'a>(&mut self, cx: &Context, view: impl Fn(u32) -> Option<PoolView<'a>>) {
        if cx.now.saturating_sub(self.shared_at) < SHARE_INTERVAL * 9 / 10 {
            return;
        }
        self.shared_at = cx.now;
        for it in self.followed.values_mut() {
            if let Some(sums) = it.take_slot_time(cx.now) {
                it.add_to(&mut self.unshared, sums);
            }
        }
        for (pool, additions) in self.unshared.drain() {
            if let Some(pool) = view(pool) {
                table::update(cx, &self.namespace, &pool, &additions);
            }
        }
    }
}
