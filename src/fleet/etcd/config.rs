//! Where a fleet's data is, in etcd and in shared data, and who this proxy is in it.

use std::hash::{Hash, Hasher};

use super::format::Keys;
use super::profile::Profile;
use crate::policy::Etcd;
use crate::store::{Namespace, Secret};

pub struct Config {
    pub etcd: Etcd,
    pub keys: Keys,
    pub profile: Profile,
    /// The same for all of the proxy's workers, so that a new leader carries on with it.
    pub lease: u64,
    pub replica_key: String,
    pub sync_key: String,
}

impl Config {
    pub fn new(namespace: &Namespace, secret: Secret, etcd: &Etcd, profile: Profile) -> Self {
        // Another cluster or prefix is another fleet, which must not be repaired from this one.
        let fleet = format!("{}:{}{}", etcd.cluster.len(), etcd.cluster, etcd.prefix);
        let mut hasher = secret.hasher();
        fleet.hash(&mut hasher);
        let mut config = Self {
            keys: Keys::under(&etcd.prefix),
            etcd: etcd.clone(),
            profile,
            // A lease's id is a positive `i64`.
            lease: (hasher.finish() >> 1).max(1),
            replica_key: namespace.key("etcd-replica.1", &fleet),
            sync_key: namespace.key("etcd-health.1", &fleet),
        };
        if config.profile.name.is_empty() {
            config.profile.name = config.id();
        }
        config
    }

    /// This proxy's id in the list of proxies.
    pub fn id(&self) -> String {
        format!("{:016x}", self.lease)
    }
}
