//! Ids that let an override keep its buckets when the policy is edited.
//!
//! An override has no name, and an edit can change its figures, its match or its place. So shared
//! data remembers each rule's overrides, and a new one inherits the id of the one that had the same
//! match, or else the same figures.

use std::hash::{Hash, Hasher};

use bytemuck::{Pod, Zeroable};
use hashbrown::{HashMap, HashSet};

use crate::policy::{RateLimit, Tier};
use crate::store::{self, Secret, Store};

/// Of the rule's own figures, and of any override that has the same.
pub const BASE_ID: u64 = 0;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct KnownTier {
    match_hash: u64,
    figures_hash: u64,
    id: u64,
}

/// An id for each of the rule's overrides. Those with equal figures share one.
pub fn resolve(store: &dyn Store, key: &str, rule: &RateLimit) -> Vec<u64> {
    let resolved = store::update(store, key, |old| {
        let tiers = assign(rule, &bytemuck::pod_collect_to_vec(old));
        let new: &[u8] = bytemuck::cast_slice(&tiers);
        ((new != old).then(|| new.to_vec()), tiers)
    });
    let tiers = resolved.unwrap_or_else(|_| assign(rule, &[]));
    tiers.iter().map(|tier| tier.id).collect()
}

fn assign(rule: &RateLimit, earlier: &[KnownTier]) -> Vec<KnownTier> {
    let mut tiers: Vec<_> = rule.overrides.iter().map(describe).collect();
    let mut ids_by_figures: HashMap<u64, u64> =
        HashMap::from([(describe(&rule.base).figures_hash, BASE_ID)]);
    let mut taken: HashSet<u64> = HashSet::from([BASE_ID]);
    let likenesses: [fn(&KnownTier) -> u64; 2] = [|it| it.match_hash, |it| it.figures_hash];
    for likeness in likenesses {
        let first_last = earlier.iter().rev();
        let earlier_ids: HashMap<_, _> = first_last.map(|it| (likeness(it), it.id)).collect();
        for tier in &tiers {
            if !ids_by_figures.contains_key(&tier.figures_hash)
                && let Some(&id) = earlier_ids.get(&likeness(tier))
                && taken.insert(id)
            {
                ids_by_figures.insert(tier.figures_hash, id);
            }
        }
    }
    for tier in &mut tiers {
        tier.id = *ids_by_figures.entry(tier.figures_hash).or_insert_with(|| {
            // Not random, so that workers agree even if the record is lost between them.
            let mut id = tier.match_hash ^ tier.figures_hash;
            while !taken.insert(id) {
                id = id.wrapping_add(1);
            }
            id
        });
    }
    tiers
}

/// Without the cost, so that an override that only changes it draws on the rule's own bucket.
fn describe(tier: &Tier) -> KnownTier {
    let mut hasher = Secret::default().hasher();
    (tier.quota.limit, tier.quota.period, tier.quota.burst).hash(&mut hasher);
    KnownTier {
        match_hash: tier.match_hash,
        figures_hash: hasher.finish(),
        id: BASE_ID,
    }
}
