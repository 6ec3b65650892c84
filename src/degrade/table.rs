//! A worker's copy of the switches, and its way to change them.

use super::audit::{AuditEntry, AuditTrail};
use super::index::SwitchIndex;
use super::latch::Latch;
use super::overrides::Overrides;
use super::pool_log::PoolLog;
use super::pressure::{PoolView, Pressure, Thresholds};
use super::record::{Inputs, SwitchRecord};
use super::stagger::Stagger;
use super::switch::{Source, Switch};
use crate::Context;
use crate::policy::Policy;
use crate::signals::Values;
use crate::store::{self, Contended, Namespace, Version};
use crate::time::{Micros, SECOND};

const GAUGE_INTERVAL: Micros = SECOND / 2;

pub struct SwitchTable {
    key: String,
    /// The version at which `record` was read.
    version: Option<Version>,
    record: SwitchRecord,
    index: SwitchIndex,
    have_pools_changed: bool,
    pool_log: PoolLog,
    thresholds: Thresholds,
    outside: Values,
    trail: AuditTrail,
    /// When the gauges are set again even if no switch has changed.
    gauges_due: Micros,
    pub stagger: Stagger,
}

impl SwitchTable {
    pub fn new(namespace: &Namespace, policy: &Policy) -> Self {
        let mut thresholds = Thresholds::default();
        for trigger in Switch::all(policy).filter_map(|switch| switch.when) {
            thresholds.add(trigger);
        }
        Self {
            key: namespace.key("switches.1", ""),
            version: None,
            record: SwitchRecord::default(),
            index: SwitchIndex::new(&SwitchRecord::default(), policy),
            have_pools_changed: false,
            pool_log: PoolLog::new(namespace),
            thresholds,
            outside: Values::new(namespace, policy),
            trail: AuditTrail::new(namespace),
            gauges_due: 0,
            stagger: Stagger::default(),
        }
    }

    /// Catches up with what other workers have changed.
    pub fn refresh(&mut self, cx: &mut Context, policy: &Policy) {
        let Some((bytes, version)) = cx.store.read(&self.key) else {
            return;
        };
        if self.version.replace(version) != Some(version) {
            let old = std::mem::replace(&mut self.record, SwitchRecord::decode(&bytes));
            self.have_pools_changed |= !old.overrides.pools().eq(self.record.overrides.pools());
            self.index = SwitchIndex::new(&self.record, policy);
        }
    }

    /// Turns on whatever the pool's readings call for. Returns whether a switch changed.
    pub fn notice(&mut self, cx: &mut Context, policy: &Policy, pool: &PoolView) -> bool {
        if self.is_calm(pool) || !self.would_change(policy, pool) {
            return false;
        }
        let inputs = Inputs {
            policy,
            now: cx.now,
            wall: cx.wall,
            pools: std::slice::from_ref(pool),
            outside: &[],
            stagger: self.stagger,
        };
        // After a lost race, the next arrival or tick tries again.
        let entries = self.change(cx, policy, |record| record.notice(&inputs));
        entries.is_ok_and(|entries| !entries.is_empty())
    }

    fn is_calm(&self, pool: &PoolView) -> bool {
        self.record.latches.is_empty()
            && !self.thresholds.reached_by(&pool.readings)
            && !(pool.readings.overloaded && Pressure::relative_to_limit(pool) == Pressure::High)
    }

    fn would_change(&self, policy: &Policy, pool: &PoolView) -> bool {
        self.index.switches(policy).any(|(switch, state)| {
            switch.watches(policy, pool) && {
                let latch = state.latch(&switch, Source::Pool(pool.name));
                Latch::would_notice(latch, &switch.read_pool(pool))
            }
        })
    }

    /// The pools whose readings [`Self::step`] needs.
    pub fn watched_pools(&self, policy: &Policy) -> Vec<String> {
        let latched = self.record.latches.iter().filter_map(Latch::pool);
        let named = Switch::all(policy).filter_map(|switch| switch.when?.pool.as_deref());
        let mut names = Vec::new();
        for name in latched.chain(named) {
            if !names.iter().any(|known| known == name) {
                names.push(name.to_owned());
            }
        }
        names
    }

    /// The leader's work, every 100 ms. Returns whether a switch changed.
    ///
    /// A watched pool that is missing from `pools` counts as calm.
    pub fn step(&mut self, cx: &mut Context, policy: &Policy, pools: &[PoolView]) -> bool {
        let outside = self.outside.current(cx.store, policy, cx.now);
        let inputs = Inputs {
            policy,
            now: cx.now,
            wall: cx.wall,
            pools,
            outside: &outside,
            stagger: self.stagger,
        };
        // Another worker may just have latched on a pool that the caller was not asked to read.
        let asked = self.watched_pools(policy);
        let was_asked = |pool: &str| asked.iter().any(|name| name == pool);
        let entries = self.change(cx, policy, |record| {
            let is_informed = record.latches.iter().filter_map(Latch::pool).all(was_asked);
            if is_informed {
                record.step(&inputs)
            } else {
                Vec::new()
            }
        });
        let entries = entries.unwrap_or_default();
        if !entries.is_empty() || cx.now >= self.gauges_due {
            self.gauges_due = cx.now.saturating_add(GAUGE_INTERVAL);
            self.index.set_gauges(cx, policy, pools, &entries);
        }
        !entries.is_empty()
    }

    /// Changes the operators' overrides, and records the entries that `edit` returns. It may run many
    /// times. The caller wakes the other workers.
    pub fn edit_overrides(
        &mut self,
        cx: &mut Context,
        policy: &Policy,
        edit: impl Fn(&mut Overrides) -> Vec<AuditEntry>,
    ) -> Result<Vec<AuditEntry>, Contended> {
        let (now, wall, stagger) = (cx.now, cx.wall, self.stagger);
        self.change(cx, policy, |record| {
            let entries = edit(&mut record.overrides);
            record.overrides.set_deadlines(now, wall, stagger);
            entries
        })
    }

    fn change(
        &mut self,
        cx: &mut Context,
        policy: &Policy,
        edit: impl Fn(&mut SwitchRecord) -> Vec<AuditEntry>,
    ) -> Result<Vec<AuditEntry>, Contended> {
        let entries = store::update(cx.store, &self.key, |bytes| {
            let old = SwitchRecord::decode(bytes);
            let mut new = old.clone();
            let entries = edit(&mut new);
            ((new != old).then(|| new.encode()), entries)
        })?;
        self.trail.record(cx, &entries);
        self.refresh(cx, policy);
        Ok(entries)
    }

    /// The switches as of the last refresh or change.
    pub fn current(&self) -> &SwitchIndex {
        &self.index
    }

    /// Whether any pool's override has changed since this was last asked.
    pub fn take_pool_changes(&mut self) -> bool {
        std::mem::take(&mut self.have_pools_changed)
    }

    /// Records a change of the pool's state, once it has lasted.
    pub fn log_pool(&mut self, cx: &mut Context, pool: &PoolView) {
        if let Some(entry) = self.pool_log.note(cx, pool) {
            self.trail.record(cx, &[entry]);
        }
    }

    pub fn overrides(&self) -> &Overrides {
        &self.record.overrides
    }

    pub fn audit_trail(&self) -> &AuditTrail {
        &self.trail
    }
}
