//! Which filter a context of Envoy's belongs to.
//!
//! Only roots go through the SDK. It would box each stream, and take several look-ups to make one.

use std::cell::RefCell;

use super::filter::SharedFilter;
use crate::ids::{IdMap, id_map};

thread_local! {
    static ROOTS: RefCell<IdMap<SharedFilter>> = const { RefCell::new(id_map()) };
    static STREAMS: RefCell<IdMap<SharedFilter>> = const { RefCell::new(id_map()) };
}

unsafe extern "C" {
    // The SDK's.
    safe fn proxy_on_context_create(id: u32, root: u32);
    safe fn proxy_on_delete(id: u32);
}

/// The root's streams and calls go to this filter from now on.
pub fn assign(root: u32, filter: SharedFilter) {
    ROOTS.with_borrow_mut(|roots| roots.insert(root, filter));
}

pub fn of_root(id: u32) -> SharedFilter {
    ROOTS.with_borrow(|roots| roots.get(&id).cloned().unwrap_or_default())
}

pub fn of_stream(id: u32) -> SharedFilter {
    STREAMS.with_borrow(|streams| streams.get(&id).cloned().unwrap_or_default())
}

#[unsafe(no_mangle)]
extern "C" fn own_proxy_on_context_create(id: u32, root: u32) {
    match root {
        0 => proxy_on_context_create(id, root),
        _ => drop(STREAMS.with_borrow_mut(|streams| streams.insert(id, of_root(root)))),
    }
}

/// Envoy deletes a stream's context however the stream ends, whereas `on_log` never runs for a
/// completed HTTP/3 request.
#[unsafe(no_mangle)]
extern "C" fn own_proxy_on_delete(id: u32) {
    match STREAMS.with_borrow_mut(|streams| streams.remove(&id)) {
        Some(filter) => drop(filter.with(|it| super::stream::end(it, id))),
        None => {
            ROOTS.with_borrow_mut(|roots| roots.remove(&id));
            proxy_on_delete(id);
        }
    }
}
