//! State that a proxy's workers share: records under compare-and-swap.

mod memory;
mod table;
#[cfg(test)]
mod tests;

pub use memory::MemoryStore;
pub use table::Table;

use std::hash::Hasher;

/// Changes with every write of a key.
pub type Version = u32;

/// Envoy's shared data. Keys can never be deleted, so every user keeps to a bounded set of them.
pub trait Store {
    fn read(&self, key: &str) -> Option<(Vec<u8>, Version)>;

    /// Writes only if the key is still at `expected`, where `None` means absent.
    fn write(&self, key: &str, value: &[u8], expected: Option<Version>) -> bool;
}

/// Other workers won every race for a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Contended;

/// A lost race means that another worker made progress, and a try takes about a microsecond.
const MAX_TRIES: usize = 64;

/// Applies `change` to a record's bytes, which are empty if it is absent, until the write holds.
///
/// `change` returns the new bytes, or `None` to write nothing. It may run many times, so it must
/// have no other effect.
pub fn update<T>(
    store: &dyn Store,
    key: &str,
    mut change: impl FnMut(&[u8]) -> (Option<Vec<u8>>, T),
) -> Result<T, Contended> {
    for _ in 0..MAX_TRIES {
        let (old, version) = store.read(key).unzip();
        let (new, result) = change(old.as_deref().unwrap_or_default());
        if new.is_none_or(|new| store.write(key, &new, version)) {
            return Ok(result);
        }
    }
    Err(Contended)
}

/// The keys of the filters that share state: those with one name.
#[derive(Clone, Debug)]
pub struct Namespace(String);

impl Namespace {
    pub fn new(name: &str) -> Self {
        // The length keeps a name with a slash in it from spelling another namespace's key.
        Self(format!("spillway/{}:{name}", name.len()))
    }

    /// `kind` ends in the record's layout version, as in `gate.1`. Old and new code run side by
    /// side during an upgrade, and this way neither reads a layout that it does not know.
    pub fn key(&self, kind: &str, item: impl std::fmt::Display) -> String {
        format!("{}/{kind}/{item}", self.0)
    }

    /// True for one worker in the life of the proxy.
    pub fn is_first_to(&self, store: &dyn Store, deed: &'static str) -> bool {
        store.write(&self.key("once.1", deed), &[1], None)
    }
}

/// A random hash key that a proxy's workers share, so that callers cannot choose to collide.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Secret(pub [u64; 2]);

impl Secret {
    pub fn hasher(self) -> impl Hasher + Clone {
        siphasher::sip::SipHasher13::new_with_keys(self.0[0], self.0[1])
    }
}
