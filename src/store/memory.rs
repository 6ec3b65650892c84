use std::cell::RefCell;

use hashbrown::HashMap;

use super::{Store, Version};

/// Shared data outside Envoy, for the simulator, the CLI and tests.
#[derive(Default)]
pub struct MemoryStore(RefCell<HashMap<String, (Vec<u8>, Version)>>);

impl MemoryStore {
    pub fn entries(&self) -> Vec<(String, Vec<u8>)> {
        let records = self.0.borrow();
        let entries = records.iter();
        entries
            .map(|(key, (value, _))| (key.clone(), value.clone()))
            .collect()
    }
}

impl Store for MemoryStore {
    fn read(&self, key: &str) -> Option<(Vec<u8>, Version)> {
        self.0.borrow().get(key).cloned()
    }

    fn write(&self, key: &str, value: &[u8], expected: Option<Version>) -> bool {
        let mut records = self.0.borrow_mut();
        match records.get_mut(key) {
            Some((_, version)) if expected != Some(*version) => return false,
            Some((bytes, version)) => {
                value.clone_into(bytes);
                *version = version.wrapping_add(1);
            }
            None => {
                records.insert(key.to_owned(), (value.to_vec(), 1));
            }
        }
        true
    }
}
