//! What the core needs of the world, as Envoy provides it.

use std::time::Duration;

use proxy_wasm::hostcalls;
use proxy_wasm::types::MapType;

use super::calls::Calls;
use super::metrics::Metrics;
use super::wakes::Wakes;
use super::{abi, profile};
use crate::driver::Host;
use crate::fleet::etcd::Profile;
use crate::policy::{CertificateField, LabelStyle};
use crate::pool::ResponseHead;
use crate::reply::{self, Edit, HeaderEdit};
use crate::request::{Attribute, Attributes};
use crate::store::{Namespace, Store, Version};
use crate::telemetry::Series;
use crate::time::Micros;
use crate::{Call, CallId, Topic};

pub struct Envoy {
    /// The filter's.
    name: String,
    pub calls: Calls,
    metrics: Metrics,
    wakes: Wakes,
}

impl Envoy {
    pub fn new(name: String, namespace: Namespace, labels: LabelStyle) -> Self {
        Self {
            calls: Calls::default(),
            metrics: Metrics::new(name.clone(), labels),
            wakes: Wakes::new(namespace),
            name,
        }
    }
}

impl Host for Envoy {
    fn now(&self) -> Micros {
        monotonic_time()
    }

    fn wall(&self) -> Micros {
        time(wasi::CLOCKID_REALTIME)
    }

    fn store(&self) -> &dyn Store {
        &SharedData
    }

    fn profile(&self) -> Profile {
        profile::read()
    }

    fn remove_request_header(&mut self, name: &str) {
        let _ = hostcalls::remove_map_value(MapType::HttpRequestHeaders, name);
    }

    fn listen(&mut self, mailbox: u32) {
        self.wakes.listen(mailbox);
    }

    fn wake(&mut self, mailbox: u32, topic: Topic) {
        self.wakes.send(mailbox, topic);
    }

    fn set_tick(&mut self, period: Micros) {
        set_tick(period);
    }

    fn call(&mut self, id: CallId, call: &Call) -> bool {
        self.calls.send(id, call)
    }

    fn publish(&mut self, series: &mut Series) {
        self.metrics.publish(series);
    }

    fn log(&mut self, level: log::Level, line: &str) {
        log::log!(level, "spillway {}: {line}", self.name);
    }
}

pub fn set_tick(period: Micros) {
    let _ = hostcalls::set_tick_period(Duration::from_micros(period));
}

pub struct SharedData;

impl Store for SharedData {
    fn read(&self, key: &str) -> Option<(Vec<u8>, Version)> {
        let (value, version) = hostcalls::get_shared_data(key).ok()?;
        Some((value.unwrap_or_default(), version?))
    }

    fn write(&self, key: &str, value: &[u8], expected: Option<Version>) -> bool {
        // Envoy ignores the version of an absent key, so one that no key has means "only create".
        hostcalls::set_shared_data(key, Some(value), expected.or(Some(u32::MAX))).is_ok()
    }
}

/// Those of the current stream.
pub struct Properties;

impl Attributes for Properties {
    fn get(&self, attribute: Attribute) -> Option<Vec<u8>> {
        abi::property(match attribute {
            Attribute::SourceAddress => "source\0address",
            Attribute::Cluster => "xds\0cluster_name",
            Attribute::TunnelPeer => "filter_state\0io.istio.peer_principal",
            Attribute::Route => "xds\0route_name",
            Attribute::Direction => "xds\0listener_direction",
            Attribute::Certificate(field) => match field {
                CertificateField::UriSan => "connection\0uri_san_peer_certificate",
                CertificateField::DnsSan => "connection\0dns_san_peer_certificate",
                CertificateField::Subject => "connection\0subject_peer_certificate",
            },
            Attribute::Metadata => "metadata",
            Attribute::UpstreamAddress => "upstream\0address",
            Attribute::ResponseFlags => "response\0flags",
        })
    }
}

impl ResponseHead for MapType {
    fn header(&self, name: &str) -> Option<Vec<u8>> {
        abi::header(*self, name)
    }

    fn forbids_caching(&self) -> bool {
        let block = abi::HeaderBlock::read(*self);
        block
            .headers()
            .is_some_and(|it| reply::forbids_caching(&it))
    }

    fn names(&self) -> Vec<String> {
        let block = abi::HeaderBlock::read(*self);
        let names = block.headers().into_iter().flatten().map(|(name, _)| name);
        Vec::from_iter(names.map(|name| String::from_utf8_lossy(name).into_owned()))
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
    let name = abi::property("plugin_name").unwrap_or_default();
    let name = name.split(|&byte| byte == b'~').next().unwrap_or_default();
    String::from_utf8_lossy(name).into_owned()
}

pub fn is_istio() -> bool {
    abi::property("xds\0node\0metadata\0ISTIO_VERSION").is_some()
}
