//! A rate limit's `per`: the parts of a request that select its bucket.

use std::hash::Hasher;

use super::{Caller, Request, hash_part};

/// One part of a bucket's key.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Per {
    Caller,
    Path,
    Address,
    Host,
    /// In lower case.
    Header(String),
    Query(String),
}

impl Request<'_> {
    /// Feeds one part of a bucket's key. Two different keys never feed the same bytes.
    pub fn hash_per(&self, per: &Per, hasher: &mut impl Hasher) {
        match per {
            Per::Caller => self.caller().hash(hasher),
            Per::Address => Caller::by_address(self).hash(hasher),
            Per::Path => hash_part(self.path(), hasher),
            Per::Host => hash_part(self.host(), hasher),
            Per::Header(name) => hash_part(self.sole_header(name).unwrap_or_default(), hasher),
            Per::Query(name) => {
                hash_part(self.query().sole_value(name).unwrap_or_default(), hasher)
            }
        }
    }
}
