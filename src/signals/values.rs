//! The latest value of each signal, shared by a proxy's workers.

use serde::{Deserialize, Serialize};

use crate::policy::{OutsideSignal, Policy};
use crate::store::{self, Namespace, Store};
use crate::time::Micros;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LastValue {
    /// The last value, and when it came.
    pub last: Option<(f64, Micros)>,
    /// Why the last poll gave no value.
    pub problem: Option<String>,
}

impl LastValue {
    fn decode(bytes: &[u8]) -> Self {
        serde_json::from_slice(bytes).unwrap_or_default()
    }

    pub fn fresh(&self, signal: &OutsideSignal, now: Micros) -> Option<f64> {
        let (value, at) = self.last?;
        (now.saturating_sub(at) <= signal.max_age).then_some(value)
    }
}

/// The records are found by the signals' names, so that they outlive a reload.
pub struct Values {
    keys: Vec<String>,
}

impl Values {
    pub fn new(namespace: &Namespace, policy: &Policy) -> Self {
        let names = policy.signals.iter().map(|signal| &signal.name);
        Self {
            keys: names.map(|name| namespace.key("signal.1", name)).collect(),
        }
    }

    pub fn get(&self, store: &dyn Store, index: usize) -> LastValue {
        let record = self.keys.get(index).and_then(|key| store.read(key));
        record.map_or_else(LastValue::default, |(bytes, _)| LastValue::decode(&bytes))
    }

    /// In the policy's order: `None` for a signal with no recent value.
    pub fn current(&self, store: &dyn Store, policy: &Policy, now: Micros) -> Vec<Option<f64>> {
        let signals = policy.signals.iter().enumerate();
        signals
            .map(|(index, signal)| self.get(store, index).fresh(signal, now))
            .collect()
    }

    /// A failure keeps the last value, so that one lost poll does not end the protection.
    pub(super) fn set(
        &self,
        store: &dyn Store,
        index: usize,
        at: Micros,
        outcome: &Result<f64, String>,
    ) {
        let Some(key) = self.keys.get(index) else {
            return;
        };
        // Losing every race means that other workers are writing newer values.
        let _ = store::update(store, key, |bytes| {
            let old = LastValue::decode(bytes).last;
            let new = LastValue {
                last: outcome.as_ref().map(|value| (*value, at)).ok().or(old),
                problem: outcome.clone().err(),
            };
            let is_newer = old.is_none_or(|(_, then)| then <= at);
            (serde_json::to_vec(&new).ok().filter(|_| is_newer), ())
        });
    }
}
