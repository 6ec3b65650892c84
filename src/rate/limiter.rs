//! Charges a request to all of its rules or to none.

use std::hash::Hasher;

use smallvec::SmallVec;

use super::account::{Account, Charge};
use super::direction::DirectionProbe;
use super::set::Set;
use super::table::{Keys, Table};
use super::{Receipt, Throttle};
use crate::Context;
use crate::policy::{Mode, Policy, Quota, RateLimit};
use crate::request::Request;
use crate::store::{self, Namespace, Secret, Version};
use crate::time::{Micros, SECOND};

const EVICTIONS: &str = "spillway_rate_table_evictions_total";
const TABLE_FULL: &str = "spillway_rate_table_full_total";
const CONTENDED: &str = "spillway_rate_contended_total";
const PACED: &str = "spillway_rate_paced_total";

pub struct Limiter {
    secret: Secret,
    keys: Keys,
    rules: Vec<Prepared>,
    direction: DirectionProbe,
}

/// What need not be worked out for each request.
struct Prepared {
    /// From the rule's name and algorithm, not its place or its `match`, so that its buckets
    /// outlive other changes to the policy.
    seed: u64,
    dearest: u32,
    waived: bool,
}

/// A charge that has been made to a copy of its set.
struct Draft {
    charge: Charge,
    set: Set,
    version: Option<Version>,
}

impl Limiter {
    pub fn new(namespace: &Namespace, secret: Secret, policy: &Policy) -> Self {
        let prepare = |rule: &RateLimit| {
            let mut hasher = secret.hasher();
            hasher.write_u8(rule.algorithm as u8);
            hasher.write(rule.name.as_bytes());
            let costs = rule.overrides.iter().map(|quota| quota.cost);
            Prepared {
                seed: hasher.finish(),
                dearest: costs.fold(rule.quota.cost, u32::max),
                waived: false,
            }
        };
        Self {
            secret,
            keys: Keys::new(namespace, policy.tracked_callers),
            rules: policy.rate_limits.iter().map(prepare).collect(),
            direction: DirectionProbe::default(),
        }
    }

    /// Makes the table's counters exist, so that their first rise shows in a rate.
    pub fn announce(&self, cx: &mut Context) {
        if !self.rules.is_empty() {
            for name in [EVICTIONS, TABLE_FULL, CONTENDED] {
                cx.stats.add(name, &[], 0);
            }
        }
    }

    /// A waived rule is skipped, until it is no longer.
    pub fn set_waived(&mut self, rule: usize, is_waived: bool) {
        if let Some(rule) = self.rules.get_mut(rule) {
            rule.waived = is_waived;
        }
    }

    /// Nothing is written until every rule has agreed, so a refusal costs nobody anything.
    pub fn charge(
        &mut self,
        cx: &mut Context,
        policy: &Policy,
        request: &Request,
    ) -> Result<Receipt, Throttle> {
        let mut receipt = Receipt::default();
        let mut drafts = SmallVec::<[Draft; 1]>::new();
        let mut longest: Option<Throttle> = None;
        for (index, rule) in policy.rate_limits.matching(request) {
            let Some(account) = self.account(index, rule, request, cx.now) else {
                continue;
            };
            match self.draft(cx, account) {
                Ok(draft) => drafts.push(draft),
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
            None => self.commit_all(cx, policy, drafts, receipt),
        }
    }

    /// Takes back the charges of a request that did not reach the service.
    pub fn refund(&mut self, cx: &mut Context, receipt: Receipt) {
        for charge in &receipt.charges {
            let key = self.keys.of(charge.account.table, charge.account.id);
            let refunded = store::update(cx.store, key, |bytes| {
                let mut set = Set::open(bytes.to_vec(), cx.now);
                (charge.undo(&mut set).then(|| set.into_bytes()), ())
            });
            if refunded.is_err() {
                cx.stats.count(CONTENDED, &[]);
            }
        }
    }

    fn account(
        &mut self,
        index: usize,
        rule: &RateLimit,
        request: &Request,
        now: Micros,
    ) -> Option<Account> {
        let prepared = self.rules.get(index).filter(|rule| !rule.waived)?;
        let quota = rule.quota_for(request);
        // Without the cost, so that an override that only changes it draws on the same bucket.
        let mut hasher = self.secret.hasher();
        hasher.write_u64(prepared.seed ^ u64::from(self.direction.is_outbound(request, now)));
        hasher.write_u64(quota.period);
        hasher.write_u64(u64::from(quota.limit) << 32 | u64::from(quota.burst));
        for per in &rule.per {
            request.hash_per(per, &mut hasher);
        }
        Some(Account {
            rule: index,
            mode: rule.mode,
            algorithm: rule.algorithm,
            quota,
            dearest: prepared.dearest,
            table: Table::of(rule),
            id: hasher.finish(),
        })
    }

    fn draft(&mut self, cx: &Context, account: Account) -> Result<Draft, Throttle> {
        let key = self.keys.of(account.table, account.id);
        let (bytes, version) = cx.store.read(key).unzip();
        let mut set = Set::open(bytes.unwrap_or_default(), cx.now);
        let charge = account.charge(&mut set)?;
        Ok(Draft {
            charge,
            set,
            version,
        })
    }

    fn commit_all(
        &mut self,
        cx: &mut Context,
        policy: &Policy,
        mut drafts: SmallVec<[Draft; 1]>,
        mut receipt: Receipt,
    ) -> Result<Receipt, Throttle> {
        // A lost race undoes the charges before it, which others can see meanwhile. With shared
        // limits last, those others are the same caller.
        let is_shared = |draft: &Draft| draft.charge.account.table == Table::Shared;
        while !drafts.is_empty() {
            let next = drafts.iter().position(|draft| !is_shared(draft));
            let draft = drafts.remove(next.unwrap_or(0));
            let Account { rule, mode, .. } = draft.charge.account;
            // Had the observed refusal been real, no rule would have been charged.
            if mode == Mode::Observe && receipt.observed.is_some() {
                continue;
            }
            match self.commit(cx, draft) {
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

    fn commit(&mut self, cx: &mut Context, draft: Draft) -> Result<Charge, Throttle> {
        let account = draft.charge.account;
        let key = self.keys.of(account.table, account.id);
        if cx.store.write(key, &draft.set.into_bytes(), draft.version) {
            return Ok(draft.charge);
        }
        let retried = store::update(cx.store, key, |bytes| {
            let mut set = Set::open(bytes.to_vec(), cx.now);
            let charged = account.charge(&mut set);
            (charged.is_ok().then(|| set.into_bytes()), charged)
        });
        // Contention peaks in overload, which is no time to admit without counting.
        retried.unwrap_or_else(|_| {
            cx.stats.count(CONTENDED, &[]);
            Err(account.throttle(0, SECOND))
        })
    }
}

fn record(cx: &mut Context, policy: &Policy, charge: Charge, receipt: &mut Receipt) {
    if charge.crowding.evicted > 0 {
        cx.stats.add(EVICTIONS, &[], charge.crowding.evicted);
    }
    if charge.crowding.unprotected {
        cx.stats.count(TABLE_FULL, &[]);
    }
    if charge.hold_until.is_some()
        && let Some(rule) = policy.rate_limits.get(charge.account.rule)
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

impl RateLimit {
    /// That of the first override that matches, or else the rule's own.
    pub fn quota_for(&self, request: &Request) -> Quota {
        let overridden = self.overrides.first(request);
        overridden.map_or(self.quota, |(_, quota)| *quota)
    }
}
