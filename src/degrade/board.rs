//! A worker's copy of the switches, and its way to change them.

use super::audit::{Entry, Trail};
use super::latch::Latch;
use super::orders::Orders;
use super::pressure::{PoolView, Pressure, Tripwires};
use super::snapshot::Overview;
use super::stagger::Stagger;
use super::state::{Scene, State};
use super::switch::{Source, Switch};
use crate::Context;
use crate::policy::Policy;
use crate::signals::Values;
use crate::store::{self, Contended, Namespace, Version};
use crate::time::Micros;

pub struct Board {
    key: String,
    /// Of the record that `state` was read from.
    version: Option<Version>,
    pub(super) state: State,
    pub(super) snapshot: Overview,
    tripwires: Tripwires,
    outside: Values,
    trail: Trail,
    /// When the gauges are set again even if no switch has changed.
    pub(super) gauges_due: Micros,
    pub stagger: Stagger,
}

impl Board {
    pub fn new(namespace: &Namespace, policy: &Policy) -> Self {
        let mut tripwires = Tripwires::default();
        for trigger in Switch::all(policy).filter_map(|switch| switch.when) {
            tripwires.add(trigger);
        }
        Self {
            key: namespace.key("switches.1", ""),
            version: None,
            state: State::default(),
            snapshot: Overview::new(&State::default(), policy),
            tripwires,
            outside: Values::new(namespace, policy),
            trail: Trail::new(namespace),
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
            self.state = State::decode(&bytes);
            self.snapshot = Overview::new(&self.state, policy);
        }
    }

    /// Turns on whatever the pool's readings call for. Returns whether a switch changed.
    pub fn notice(&mut self, cx: &mut Context, policy: &Policy, pool: &PoolView) -> bool {
        if self.is_calm(pool) || !self.has_news(policy, pool) {
            return false;
        }
        let scene = Scene {
            policy,
            now: cx.now,
            wall: cx.wall,
            pools: std::slice::from_ref(pool),
            outside: &[],
            stagger: self.stagger,
        };
        // After a lost race, the next arrival or tick brings the same news.
        let entries = self.change(cx, policy, |state| state.notice(&scene));
        entries.is_ok_and(|entries| !entries.is_empty())
    }

    fn is_calm(&self, pool: &PoolView) -> bool {
        self.state.latches.is_empty()
            && !self.tripwires.tripped_by(&pool.readings)
            && !(pool.readings.overloaded && Pressure::relative_to_limit(pool) == Pressure::High)
    }

    fn has_news(&self, policy: &Policy, pool: &PoolView) -> bool {
        self.snapshot.switches(policy).any(|(switch, standing)| {
            switch.watches(policy, pool) && {
                let latch = standing.latch(&switch, Source::Pool(pool.name));
                Latch::would_notice(latch, &switch.read_pool(pool))
            }
        })
    }

    /// The pools whose readings [`Self::step`] needs.
    pub fn watched_pools(&self, policy: &Policy) -> Vec<String> {
        let latched = self.state.latches.iter().filter_map(Latch::pool);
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
        let scene = Scene {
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
        let entries = self.change(cx, policy, |state| {
            let informed = state.latches.iter().filter_map(Latch::pool).all(was_asked);
            if informed {
                state.step(&scene)
            } else {
                Vec::new()
            }
        });
        let entries = entries.unwrap_or_default();
        self.set_gauges(cx, policy, pools, &entries);
        !entries.is_empty()
    }

    /// Changes the operators' orders, and records the entries that `edit` returns. It may run many
    /// times. The caller wakes the other workers.
    pub fn edit_orders(
        &mut self,
        cx: &mut Context,
        policy: &Policy,
        edit: impl Fn(&mut Orders) -> Vec<Entry>,
    ) -> Result<Vec<Entry>, Contended> {
        let (now, wall, stagger) = (cx.now, cx.wall, self.stagger);
        self.change(cx, policy, |state| {
            let entries = edit(&mut state.orders);
            state.orders.set_deadlines(now, wall, stagger);
            entries
        })
    }

    fn change(
        &mut self,
        cx: &mut Context,
        policy: &Policy,
        edit: impl Fn(&mut State) -> Vec<Entry>,
    ) -> Result<Vec<Entry>, Contended> {
        let entries = store::update(cx.store, &self.key, |bytes| {
            let old = State::decode(bytes);
            let mut new = old.clone();
            let entries = edit(&mut new);
            ((new != old).then(|| new.encode()), entries)
        })?;
        self.trail.record(cx, &entries);
        self.refresh(cx, policy);
        Ok(entries)
    }

    pub fn orders(&self) -> &Orders {
        &self.state.orders
    }

    pub fn trail(&self) -> &Trail {
        &self.trail
    }
}
