//! What Envoy tells the filter about the proxy that it runs in.

use super::abi;
use crate::fleet::etcd::Profile;

pub fn read() -> Profile {
    let node_id = abi::property("xds\0node\0id").unwrap_or_default();
    let environment = environment().unwrap_or_default();
    let environment = String::from_utf8_lossy(&environment);
    Profile::new(&String::from_utf8_lossy(&node_id), |name| {
        let mut entries = environment.split('\0');
        let value = entries.find_map(|entry| entry.strip_prefix(name)?.strip_prefix('='));
        value.map(str::to_owned)
    })
}

/// The variables that `vm_config` passes on, each as `NAME=value` and a zero byte.
fn environment() -> Option<Vec<u8>> {
    // SAFETY: the call writes only its own result.
    let (count, size) = unsafe { wasi::environ_sizes_get() }.ok()?;
    let (mut starts, mut text) = (vec![std::ptr::null_mut(); count], vec![0; size]);
    // SAFETY: both buffers have the sizes that the host asked for.
    unsafe { wasi::environ_get(starts.as_mut_ptr(), text.as_mut_ptr()) }.ok()?;
    Some(text)
}
