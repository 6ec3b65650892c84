//! Charges a request to all of its rules or to none, and amends those charges later.

use std::hash::Hasher;
use std::rc::Rc;

use smallvec::SmallVec;

use super::charge::{BucketRef, Charge};
use super::cost::{self, CostWatch};
use super::direction::DirectionProbe;
use super::set::{BucketSet, Overflow};
use super::table::{SetKeys, TableKind};
use super::{Receipt, Throttle, tier_ids};
use crate::Context;
use crate::policy::{Mode, Policy, RateLimit};
use crate::request::Request;
use crate::store::{self, Namespace, Secret, Version};
use crate::time::SECOND;

const EVICTIONS: &str = "spillway_rate_table_evictions_total";
const TABLE_FULL: &str = "spillway_rate_table_full_total";
const CONTENDED: &str = "spillway_rate_contended_total";
const PACED: &str = "spillway_rate_paced_total";

pub struct Limiter {
    namespace: Namespace,
    secret: Secret,
    keys: SetKeys,
    rules: Vec<PreparedRule>,
    direction: DirectionProbe,
}

/// What need not be worked out for each request.
struct PreparedRule {
    /// From the rule's name and algorithm alone, so that its buckets outlive any other edit.
    seed: u64,
    /// By the override's position. Resolved at first use, since a rejected policy must write nothing.
    override_ids: Option<Vec<u64>>,
    highest_cost: u32,
    waived: bool,
}

/// A charge that has been made to a copy of its set.
struct StagedCharge {
    charge: Charge,
    set: BucketSet,
    version: Option<Version>,
}

impl Limiter {
    pub fn new(namespace: &Namespace, secret: Secret, policy: &Policy) -> Self {
        let prepare = |rule: &RateLimit| {
            let mut hasher = secret.hasher();
            hasher.write_u8(rule.algorithm as u8);
            hasher.write(rule.name.as_bytes());
            PreparedRule {
                seed: hasher.finish(),
                override_ids: None,
                highest_cost: rule.tiers().map(|tier| tier.quota.cost).fold(1, u32::max),
                waived: false,
            }
        };
        Self {
            namespace: namespace.clone(),
            secret,
            keys: SetKeys::new(namespace, policy.tracked_callers),
            rules: policy.rate_limits.iter().map(prepare).collect(),
            direction: DirectionProbe::default(),
        }
    }

    /// Makes the counters of faults exist, so that their first rise shows in a rate.
    pub fn announce(cx: &mut Context, policy: &Policy) {
        if !policy.rate_limits.is_empty() {
            for name in [EVICTIONS, TABLE_FULL, CONTENDED] {
                cx.stats.add(name, &[], 0);
            }
        }
        for rule in policy.rate_limits.iter() {
            cost::announce(cx, rule);
        }
    }

    /// A waived rule charges nothing and refuses nothing.
    pub fn set_waived(&mut self, rule: usize, is_waived: bool) {
        if let Some(rule) = self.rules.get_mut(rule) {
            rule.waived = is_waived;
        }
    }

    /// Nothing is spent until every rule has agreed, so a refusal costs nobody anything.
    pub fn charge(
        &mut self,
        cx: &mut Context,
        policy: &Policy,
        request: &Request,
    ) -> Result<Receipt, Throttle> {
        let mut receipt = Receipt::default();
        let mut staged = SmallVec::<[StagedCharge; 1]>::new();
        let mut longest: Option<Throttle> = None;
        for (index, rule) in policy.rate_limits.matching(request) {
            let Some(bucket) = self.locate(cx, (index, rule), request, &mut receipt) else {
                continue;
            };
            match self.stage(cx, bucket) {
                Ok(charge) => staged.push(charge),
                Err(_) if rule.mode == Mode::Observe => {
                    receipt.observed.get_or_insert(index);
                }
                Err(throttle) => {
                    let longer = longest.filter(|other| other.retry_after >= throttle.retry_after);
                    longest = longer.or(Some(throttle));
                }
            }
        }
        match longest {
            Some(throttle) => Err(throttle),
            None => self.commit_all(cx, policy, staged, receipt),
        }
    }

    /// Takes back the charges of a request that did not reach the service.
    pub fn refund(&mut self, cx: &mut Context, mut receipt: Receipt) {
        for charge in &mut receipt.charges {
            self.amend(cx, charge, 0);
        }
    }

    /// Replaces what the request was charged under `rule` by its real `cost`.
    pub fn settle(&mut self, cx: &mut Context, receipt: &mut Receipt, rule: usize, cost: u32) {
        for charge in &mut receipt.charges {
            if charge.bucket.rule == rule && charge.amount != cost {
                self.amend(cx, charge, cost);
            }
        }
    }

    fn amend(&mut self, cx: &mut Context, charge: &mut Charge, amount: u32) {
        let key = self.keys.of(charge.bucket.table, charge.bucket.id);
        let amended = store::update(cx.store, key, |bytes| {
            let mut set = BucketSet::open(bytes.to_vec(), cx.now);
            let amended = charge.amend(&mut set, amount);
            (set.into_changed_bytes(), amended)
        });
        match amended {
            Ok(amended) => {
                count_overflow(cx, amended.overflow);
                *charge = amended;
            }
            Err(_) => cx.stats.count(CONTENDED, &[]),
        }
    }

    /// The request's bucket, unless the rule is waived. Notes a reported cost in the receipt.
    fn locate(
        &mut self,
        cx: &Context,
        (index, rule): (usize, &RateLimit),
        request: &Request,
        receipt: &mut Receipt,
    ) -> Option<BucketRef> {
        let (position, tier) = rule.tier_for(request);
        let (quota, reading) = tier.quota_for(request);
        if let Some(cost) = &tier.reported_cost {
            receipt.costs.push(CostWatch {
                rule: index,
                cost: Rc::clone(cost),
                reading,
            });
        }
        let prepared = self.rules.get_mut(index).filter(|rule| !rule.waived)?;
        let resolve = || {
            let key = self.namespace.key("rate-tiers.1", &rule.name);
            tier_ids::resolve(cx.store, &key, rule)
        };
        let tier_id = match position {
            Some(position) => *prepared
                .override_ids
                .get_or_insert_with(resolve)
                .get(position)?,
            None => tier_ids::BASE_ID,
        };
        let mut hasher = self.secret.hasher();
        hasher.write_u64(prepared.seed ^ u64::from(self.direction.is_outbound(request, cx.now)));
        hasher.write_u64(tier_id);
        for per in &rule.per {
            request.hash_per(per, &mut hasher);
        }
        Some(BucketRef {
            rule: index,
            mode: rule.mode,
            algorithm: rule.algorithm,
            quota,
            highest_cost: prepared.highest_cost,
            table: TableKind::of(rule),
            id: hasher.finish(),
        })
    }

    fn stage(&mut self, cx: &Context, bucket: BucketRef) -> Result<StagedCharge, Throttle> {
        let key = self.keys.of(bucket.table, bucket.id);
        let (bytes, version) = cx.store.read(key).unzip();
        let mut set = BucketSet::open(bytes.unwrap_or_default(), cx.now);
        match bucket.charge(&mut set) {
            Ok(charge) => Ok(StagedCharge {
                charge,
                set,
                version,
            }),
            Err(throttle) => {
                // The bucket has moved to an edited rate. If this write loses, the next request's will do.
                if let Some(bytes) = set.into_changed_bytes() {
                    cx.store.write(key, &bytes, version);
                }
                Err(throttle)
            }
        }
    }

    fn commit_all(
        &mut self,
        cx: &mut Context,
        policy: &Policy,
        mut staged: SmallVec<[StagedCharge; 1]>,
        mut receipt: Receipt,
    ) -> Result<Receipt, Throttle> {
        // A lost race undoes the charges before it, which other requests can see meanwhile. Shared
        // limits go last, so that only the same caller's requests see such a charge.
        let is_shared = |staged: &StagedCharge| staged.charge.bucket.table == TableKind::Shared;
        while !staged.is_empty() {
            let position = staged.iter().position(|staged| !is_shared(staged));
            let next = staged.remove(position.unwrap_or(0));
            let BucketRef { rule, mode, .. } = next.charge.bucket;
            // Had the observed refusal been real, no rule would have been charged.
            if mode == Mode::Observe && receipt.observed.is_some() {
                continue;
            }
            match self.commit(cx, next) {
                Ok(charge) => record(cx, policy, charge, &mut receipt),
                Err(_) if mode == Mode::Observe => receipt.observed = Some(rule),
                Err(throttle) => {
                    self.refund(cx, receipt);
                    return Err(throttle);
                }
            }
        }
        Ok(receipt)
    }

    fn commit(&mut self, cx: &mut Context, staged: StagedCharge) -> Result<Charge, Throttle> {
        let bucket = staged.charge.bucket;
        let key = self.keys.of(bucket.table, bucket.id);
        let bytes = staged.set.into_changed_bytes();
        if bytes.is_none_or(|bytes| cx.store.write(key, &bytes, staged.version)) {
            return Ok(staged.charge);
        }
        let retried = store::update(cx.store, key, |bytes| {
            let mut set = BucketSet::open(bytes.to_vec(), cx.now);
            let charged = bucket.charge(&mut set);
            (set.into_changed_bytes(), charged)
        });
        // Contention peaks in overload, when admitting a request uncounted would do most harm.
        retried.unwrap_or_else(|_| {
            cx.stats.count(CONTENDED, &[]);
            Err(bucket.throttle(0, SECOND))
        })
    }
}

fn count_overflow(cx: &mut Context, overflow: Overflow) {
    if overflow.evicted > 0 {
        cx.stats.add(EVICTIONS, &[], overflow.evicted);
    }
    if overflow.unprotected {
        cx.stats.count(TABLE_FULL, &[]);
    }
}

fn record(cx: &mut Context, policy: &Policy, charge: Charge, receipt: &mut Receipt) {
    count_overflow(cx, charge.overflow);
    if charge.hold_until.is_some()
        && let Some(rule) = policy.rate_limits.get(charge.bucket.rule)
    {
        let outcome = match rule.mode {
            Mode::Enforce => {
                receipt.hold_until = receipt.hold_until.max(charge.hold_until);
                "paced"
            }
            Mode::Observe => "would_pace",
        };
        let labels = [("outcome", outcome), ("rule", rule.name.as_str())];
        cx.stats.count(PACED, &labels);
    }
    receipt.charges.push(charge);
}
