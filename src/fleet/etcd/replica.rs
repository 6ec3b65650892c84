//! The last that a proxy knew of the fleet's switches. Its workers share it, and it outlives an
//! outage, a reload, and an etcd that has lost its data.

use super::draft::{Draft, Sighting};
use super::format::{Document, Flaw};
use super::{Local, Site};
use crate::Context;
use crate::degrade::{Entry, Order, Orders, timestamp};
use crate::store::{self, Contended, Store};
use crate::time::Micros;

#[derive(Default)]
pub struct Replica {
    /// The revision in etcd that it reflects.
    pub revision: u64,
    /// Has only readable orders.
    pub document: Document,
}

impl Replica {
    pub fn read(store: &dyn Store, site: &Site) -> Self {
        Self::decode(&store.read(&site.replica_key).unwrap_or_default().0)
    }

    /// Brings the replica and the proxy's switches up to date with etcd. Returns the draft that
    /// would bring etcd up to date with them.
    pub fn adopt(
        cx: &mut Context,
        site: &Site,
        local: &mut Local,
        sighting: &Sighting,
    ) -> Result<Result<Draft, Flaw>, Contended> {
        let (store, wall) = (cx.store, cx.wall);
        let draft = store::update(store, &site.replica_key, |old| {
            let mut replica = Self::decode(old);
            let draft = Draft::new(sighting, &replica.document, wall);
            if let Ok(draft) = &draft {
                replica.document.learn(&draft.document);
                // Otherwise etcd went back, or a newer reply overtook this one.
                if !draft.has_changes() {
                    replica.revision = sighting.revision;
                }
            }
            (Some(replica.encode()).filter(|new| new != old), draft)
        })?;
        if draft.is_ok() {
            // Read on each try, so that a worker with older news cannot undo another's.
            let follow = |orders: &mut Orders| Self::read(store, site).impose(orders, wall);
            let entries = local.board.edit_orders(cx, local.policy, follow)?;
            local.has_changed |= !entries.is_empty();
        }
        Ok(draft)
    }

    /// Makes the proxy's orders those of the fleet, and returns an entry for each change.
    fn impose(&self, orders: &mut Orders, wall: Micros) -> Vec<Entry> {
        let before = std::mem::take(orders);
        let mut entries = Vec::new();
        for order in self.document.orders() {
            match before.get(&order.switch) {
                // It keeps its deadline, which this proxy has put a little after the expiry.
                Some(held) if held.is_same_as(&order) => orders.0.push(held.clone()),
                held if order.is_in_force(wall) || held.is_some() => {
                    entries.push(entry_for(&order, &before, wall));
                    orders.0.extend(order.is_in_force(wall).then_some(order));
                }
                _ => {}
            }
        }
        for held in &before.0 {
            if self.document.order(&held.switch).is_none() {
                let change = (held.state.name(), orders.position(&held.switch).name());
                let reason = "the fleet has no such order".to_owned();
                entries.push(Entry::automatic(wall, held.switch.clone(), change, reason));
            }
        }
        entries
    }

    fn decode(bytes: &[u8]) -> Self {
        let (revision, document) = bytes.split_first_chunk().unwrap_or((&[0; 8], &[]));
        Self {
            revision: u64::from_le_bytes(*revision),
            document: Document::decode(document).unwrap_or_default(),
        }
    }

    fn encode(&self) -> Vec<u8> {
        let document = serde_json::to_vec(&self.document.encode()).unwrap_or_default();
        [&self.revision.to_le_bytes()[..], &document].concat()
    }
}

fn entry_for(order: &Order, before: &Orders, wall: Micros) -> Entry {
    let change = (before.position(&order.switch).name(), order.state.name());
    Entry {
        who: order.who.clone(),
        automatic: false,
        expires: order.expires_at().map(timestamp),
        ..Entry::automatic(wall, order.switch.clone(), change, order.reason.clone())
    }
}
