//! The table of pools. It is bounded, and a full one loses those that have long been idle.

use std::borrow::Cow;
use std::hash::Hasher;
use std::rc::Rc;

use hashbrown::{HashMap, HashSet};

use super::Pool;
use super::agenda::Agenda;
use crate::Context;
use crate::degrade::{Overrides, Position};
use crate::membership::{Member, Membership};
use crate::policy::Policy;
use crate::request::Request;
use crate::store::{self, Namespace, Secret, Version};
use crate::time::{MILLISECOND, MINUTE, Micros};

/// Each has records of several kilobytes, and is visited on the tick.
const MOST_POOLS: usize = 1024;
/// Pools that the policy names have room of their own, which clusters cannot use up.
const MOST_WITH_NAMED_POOLS: usize = 2 * MOST_POOLS;

/// From this many on, pools that have been idle for so long give up their places.
const CROWDED: usize = MOST_POOLS / 4 * 3;
const IDLE_AFTER: Micros = MINUTE;
/// Reading a crowded table is dear, so requests make a worker do it no more often than this.
const READ_INTERVAL: Micros = 100 * MILLISECOND;

pub struct Pools {
    namespace: Namespace,
    policy: Rc<Policy>,
    key: String,
    version: Option<Version>,
    pools: Vec<Rc<Pool>>,
    /// Places in `pools`, by name and by [`Pool::index`].
    by_name: HashMap<String, usize>,
    by_index: HashMap<u32, usize>,
    read_at: Micros,
    in_policy: HashSet<String>,
    /// Also of pools that have not been opened yet.
    overruled: HashMap<String, Position>,
    /// The next pool whose gauges the leader refreshes.
    sweep: usize,
    agenda: Agenda,
}

impl Pools {
    pub fn new(namespace: Namespace, policy: Rc<Policy>) -> Self {
        Self {
            key: namespace.key("pools.2", ""),
            version: None,
            pools: Vec::new(),
            by_name: HashMap::new(),
            by_index: HashMap::new(),
            read_at: 0,
            in_policy: policy.pools.iter().map(|pool| pool.name.clone()).collect(),
            overruled: HashMap::new(),
            sweep: 0,
            agenda: Agenda::default(),
            namespace,
            policy,
        }
    }

    pub fn namespace(&self) -> &Namespace {
        &self.namespace
    }

    pub fn get(&self, index: u32) -> Option<&Rc<Pool>> {
        self.pools.get(*self.by_index.get(&index)?)
    }

    pub fn named(&self, name: &str) -> Option<&Rc<Pool>> {
        self.pools.get(*self.by_name.get(name)?)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Rc<Pool>> {
        self.pools.iter()
    }

    /// As [`Agenda::stir`].
    pub fn stir(&mut self, pool: &Rc<Pool>) {
        self.agenda.stir(pool);
    }

    /// Those that this tick is to step.
    pub fn due(&mut self, now: Micros) -> Vec<Rc<Pool>> {
        self.agenda.due(&self.pools, now)
    }

    /// The request's pool, which is opened if it is new. A request without one takes no slot.
    pub fn find(
        &mut self,
        cx: &mut Context,
        membership: &Membership,
        request: &Request,
    ) -> Option<Rc<Pool>> {
        let policy = Rc::clone(&self.policy);
        let (name, room) = match policy.pools.first(request) {
            Some((_, pool)) => (Cow::from(&pool.name), MOST_WITH_NAMED_POOLS),
            None => (self.name_for_cluster(request.upstream()?), MOST_POOLS),
        };
        let is_sure = |pool: &&Rc<Pool>| self.pools.len() < CROWDED || !pool.is_asleep();
        if let Some(pool) = self.named(&name).filter(is_sure) {
            return Some(Rc::clone(pool));
        }
        self.open(cx, membership.me(), &name, room);
        let pool = self.named(&name).cloned();
        if pool.is_none() {
            cx.stats.count("spillway_pool_table_full_total", &[]);
        }
        pool
    }

    /// Learns of pools that other workers have opened or closed.
    pub fn refresh(&mut self, cx: &Context, me: Member) {
        self.read_at = cx.now;
        let (bytes, version) = cx.store.read(&self.key).unzip();
        if std::mem::replace(&mut self.version, version) == version {
            return;
        }
        let names = decode(&bytes.unwrap_or_default());
        let (listed, before) = (HashSet::<_>::from_iter(&names), self.pools.len());
        self.pools
            .retain(|pool| listed.contains(&pool.name) || !pool.is_asleep());
        if self.pools.len() < before {
            let places = self.pools.iter().enumerate();
            self.by_index = places
                .clone()
                .map(|(place, it)| (it.index, place))
                .collect();
            self.by_name = places.map(|(place, it)| (it.name.clone(), place)).collect();
        }
        for name in names.iter().cloned() {
            if !self.by_name.contains_key(&name) {
                // If two names collide, a wake for one may be lost, and the next tick makes up for it.
                let mut hasher = Secret::default().hasher();
                hasher.write(name.as_bytes());
                let index = hasher.finish() as u32;
                self.by_index.insert(index, self.pools.len());
                self.by_name.insert(name.clone(), self.pools.len());
                let pool = Pool::new(&self.namespace, &self.policy, index, name, me);
                pool.overrule(self.position_of(&pool));
                self.pools.push(pool.into());
            }
        }
    }

    /// Gives up the place of a pool that has just been seen, if it is idle and places are scarce.
    pub fn close_if_idle(&mut self, cx: &Context, me: Member, pool: &Pool) {
        if self.pools.len() >= CROWDED && pool.is_asleep() && pool.idle_for(cx.now) > IDLE_AFTER {
            pool.parts.borrow().control.forget(cx);
            self.edit(cx, me, |names| names.retain(|name| *name != pool.name));
        }
    }

    /// Puts each pool where the operators want it. Returns those that now need a step.
    pub fn follow(&mut self, overrides: &Overrides) -> Vec<Rc<Pool>> {
        let positions = overrides.pools().map(|(name, it)| (name.to_owned(), it));
        self.overruled = positions.collect();
        let changed = self
            .iter()
            .filter(|pool| pool.overrule(self.position_of(pool)));
        changed.cloned().collect()
    }

    fn position_of(&self, pool: &Pool) -> Position {
        *self.overruled.get(&pool.name).unwrap_or(&Position::Auto)
    }

    /// The next few pools in turn.
    pub fn sweep(&mut self) -> Vec<Rc<Pool>> {
        let next = Vec::from_iter(self.pools.iter().skip(self.sweep).take(4).cloned());
        self.sweep = (self.sweep + next.len()) % self.pools.len().max(1);
        next
    }

    /// A cluster's own pool has its name, unless the policy has given that to another pool.
    fn name_for_cluster<'a>(&self, cluster: &'a str) -> Cow<'a, str> {
        if self.in_policy.contains(cluster) {
            format!("upstream/{cluster}").into()
        } else {
            cluster.into()
        }
    }

    #[cold]
    fn open(&mut self, cx: &Context, me: Member, name: &str, room: usize) {
        if self.pools.len() >= CROWDED && cx.now.saturating_sub(self.read_at) >= READ_INTERVAL {
            self.refresh(cx, me);
        }
        if self.named(name).is_none() && self.pools.len() < room {
            self.edit(cx, me, |names| {
                if names.len() < room && names.iter().all(|known| known != name) {
                    names.push(name.to_owned());
                }
            });
        }
    }

    /// A change that loses every race is made up for by the next request or sweep.
    fn edit(&mut self, cx: &Context, me: Member, change: impl Fn(&mut Vec<String>)) {
        let _ = store::update(cx.store, &self.key, |bytes| {
            let mut names = decode(bytes);
            change(&mut names);
            (
                serde_json::to_vec(&names).ok().filter(|new| new != bytes),
                (),
            )
        });
        self.refresh(cx, me);
    }
}

fn decode(bytes: &[u8]) -> Vec<String> {
    serde_json::from_slice(bytes).unwrap_or_default()
}
