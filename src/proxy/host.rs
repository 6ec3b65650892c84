//! What the core needs of the world, as Envoy provides it.

use proxy_wasm::hostcalls;
use proxy_wasm::types::MapType;

use super::abi;
use crate::admission::ResponseHead;
use crate::reply::{Edit, HeaderEdit};
use crate::request::Attributes;
use crate::store::{Store, Version};
use crate::time::Micros;

pub struct Host;

impl Store for Host {
    fn read(&self, key: &str) -> Option<(Vec<u8>, Version)> {
        let (value, version) = hostcalls::get_shared_data(key).ok()?;
        Some((value.unwrap_or_default(), version?))
    }

    fn write(&self, key: &str, value: &[u8], expected: Option<Version>) -> bool {
        // Envoy ignores the version of an absent key, so one that no key has means "only create".
        hostcalls::set_shared_data(key, Some(value), expected.or(Some(u32::MAX))).is_ok()
    }
}

impl Attributes for Host {
    fn get(&self, path: &[&str]) -> Option<Vec<u8>> {
        abi::property(path)
    }
}

impl ResponseHead for MapType {
    fn header(&self, name: &str) -> Option<Vec<u8>> {
        abi::header(*self, name)
    }
}

pub fn edit_headers(map: MapType, edits: &[HeaderEdit]) {
    for HeaderEdit { edit, name, value } in edits {
        match edit {
            Edit::Add => abi::add_header(map, name, value),
            Edit::SetIfAbsent if abi::header(map, name).is_some() => {}
            Edit::Set | Edit::SetIfAbsent => abi::set_header(map, name, value),
        }
    }
}

// `std` has no clock and no randomness on this target, but Envoy provides WASI's.

pub fn monotonic_time() -> Micros {
    time(wasi::CLOCKID_MONOTONIC)
}

pub fn wall_time() -> Micros {
    time(wasi::CLOCKID_REALTIME)
}

fn time(clock: wasi::Clockid) -> Micros {
    // SAFETY: the call writes only its own result.
    unsafe { wasi::clock_time_get(clock, 1_000) }.unwrap_or_default() / 1_000
}

pub fn random_seed() -> u64 {
    let mut seed = [0; 8];
    // SAFETY: the pointer and the length are the buffer's own.
    let _ = unsafe { wasi::random_get(seed.as_mut_ptr(), seed.len()) };
    u64::from_le_bytes(seed)
}

/// Without the suffix, from `~` on, that Istio gives to a WasmPlugin since 1.30.
pub fn plugin_name() -> String {
    let name = abi::property(&["plugin_name"]).unwrap_or_default();
    let name = name.split(|&byte| byte == b'~').next().unwrap_or_default();
    String::from_utf8_lossy(name).into_owned()
}

pub fn is_istio() -> bool {
    abi::property(&["xds", "node", "metadata", "ISTIO_VERSION"]).is_some()
}
