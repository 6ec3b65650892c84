//! The table of pools. Names are only ever added, so an index means one pool in every worker.

use std::borrow::Cow;
use std::rc::Rc;

use hashbrown::{HashMap, HashSet};

use super::Pool;
use crate::Context;
use crate::policy::Policy;
use crate::request::Request;
use crate::store::{self, Member, Membership, Namespace, Version};

/// Envoy can delete neither a pool's records nor its stats, so their number is bounded.
const MOST_POOLS: usize = 1024;
/// Pools that the policy names have room of their own, which clusters cannot use up.
const MOST_WITH_NAMED_POOLS: usize = 2 * MOST_POOLS;

pub struct Pools {
    namespace: Namespace,
    policy: Rc<Policy>,
    key: String,
    version: Option<Version>,
    pools: Vec<Rc<Pool>>,
    indexes: HashMap<String, u32>,
    in_policy: HashSet<String>,
    /// The next pool whose gauges the leader refreshes.
    sweep: usize,
}

impl Pools {
    pub fn new(namespace: Namespace, policy: Rc<Policy>) -> Self {
        Self {
            key: namespace.key("pools.1", ""),
            version: None,
            pools: Vec::new(),
            indexes: HashMap::new(),
            in_policy: policy.pools.iter().map(|pool| pool.name.clone()).collect(),
            sweep: 0,
            namespace,
            policy,
        }
    }

    pub fn namespace(&self) -> &Namespace {
        &self.namespace
    }

    pub fn get(&self, index: u32) -> Option<&Rc<Pool>> {
        self.pools.get(index as usize)
    }

    pub fn named(&self, name: &str) -> Option<&Rc<Pool>> {
        self.get(self.index_of(name)?)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Rc<Pool>> {
        self.pools.iter()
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
        let index = self
            .index_of(&name)
            .or_else(|| self.open(cx, membership.me(), &name, room));
        if index.is_none() {
            cx.stats.count("spillway_pool_table_full_total", &[]);
        }
        self.get(index?).cloned()
    }

    /// Learns of pools that other workers have opened.
    pub fn refresh(&mut self, cx: &Context, me: Member) {
        let (bytes, version) = cx.store.read(&self.key).unzip();
        if std::mem::replace(&mut self.version, version) == version {
            return;
        }
        for name in decode(&bytes.unwrap_or_default())
            .into_iter()
            .skip(self.pools.len())
        {
            let index = self.pools.len() as u32;
            self.indexes.insert(name.clone(), index);
            self.pools
                .push(Pool::new(&self.namespace, &self.policy, index, name, me).into());
        }
    }

    /// The next few pools in turn.
    pub fn sweep(&mut self) -> Vec<Rc<Pool>> {
        let next = Vec::from_iter(self.pools.iter().skip(self.sweep).take(4).cloned());
        self.sweep = (self.sweep + next.len()) % self.pools.len().max(1);
        next
    }

    fn index_of(&self, name: &str) -> Option<u32> {
        self.indexes.get(name).copied()
    }

    /// A cluster's own pool has its name, unless the policy has given that to another pool.
    fn name_for_cluster<'a>(&self, cluster: &'a str) -> Cow<'a, str> {
        if self.in_policy.contains(cluster) {
            format!("upstream/{cluster}").into()
        } else {
            cluster.into()
        }
    }

    fn open(&mut self, cx: &Context, me: Member, name: &str, room: usize) -> Option<u32> {
        if self.pools.len() >= room {
            return None;
        }
        let added = store::update(cx.store, &self.key, |bytes| {
            let mut names = decode(bytes);
            if names.len() >= room || names.iter().any(|known| known == name) {
                return (None, ());
            }
            names.push(name.to_owned());
            (serde_json::to_vec(&names).ok(), ())
        });
        added.ok()?;
        self.refresh(cx, me);
        self.index_of(name)
    }
}

fn decode(bytes: &[u8]) -> Vec<String> {
    serde_json::from_slice(bytes).unwrap_or_default()
}
