//! Host calls for which the SDK's wrappers will not do: they panic on a status that Envoy really
//! returns or on text that is not UTF-8, they take bytes as text, or they allocate on the path of every request.
//!
//! Every pointer passed here is to memory that outlives the call, with its true length.

use std::ptr::null_mut;

use proxy_wasm::types::MapType;

use crate::reply::Reply;
use crate::request::Header;
use crate::time::{MILLISECOND, Micros};

const OK: u32 = 0;

#[link(wasm_import_module = "env")]
unsafe extern "C" {
    fn proxy_get_header_map_pairs(map: MapType, data: *mut *mut u8, size: *mut usize) -> u32;
    fn proxy_get_header_map_value(
        map: MapType,
        name: *const u8,
        name_size: usize,
        data: *mut *mut u8,
        size: *mut usize,
    ) -> u32;
    fn proxy_add_header_map_value(
        map: MapType,
        name: *const u8,
        name_size: usize,
        value: *const u8,
        size: usize,
    ) -> u32;
    fn proxy_replace_header_map_value(
        map: MapType,
        name: *const u8,
        name_size: usize,
        value: *const u8,
        size: usize,
    ) -> u32;
    fn proxy_get_property(
        path: *const u8,
        path_size: usize,
        data: *mut *mut u8,
        size: *mut usize,
    ) -> u32;
    fn proxy_set_property(path: *const u8, path_size: usize, value: *const u8, size: usize) -> u32;
    fn proxy_send_local_response(
        status: u32,
        details: *const u8,
        details_size: usize,
        body: *const u8,
        body_size: usize,
        headers: *const u8,
        headers_size: usize,
        grpc_status: i32,
    ) -> u32;
    fn proxy_http_call(
        cluster: *const u8,
        cluster_size: usize,
        headers: *const u8,
        headers_size: usize,
        body: *const u8,
        body_size: usize,
        trailers: *const u8,
        trailers_size: usize,
        timeout_ms: u32,
        token: *mut u32,
    ) -> u32;
    fn proxy_grpc_call(
        target: *const u8,
        target_size: usize,
        service: *const u8,
        service_size: usize,
        method: *const u8,
        method_size: usize,
        metadata: *const u8,
        metadata_size: usize,
        message: *const u8,
        message_size: usize,
        timeout_ms: u32,
        token: *mut u32,
    ) -> u32;
}

/// Takes ownership of the bytes that a host call returns.
fn receive(call: impl FnOnce(*mut *mut u8, *mut usize) -> u32) -> Option<Vec<u8>> {
    let (mut data, mut size) = (null_mut(), 0);
    match call(&raw mut data, &raw mut size) {
        OK if data.is_null() => Some(Vec::new()),
        // SAFETY: the host got exactly `size` bytes from this module's allocator, and filled them.
        OK => Some(unsafe { Vec::from_raw_parts(data, size, size) }),
        _ => None,
    }
}

/// A whole header map. One call for all costs less than two calls for a header each.
pub struct HeaderBlock(Vec<u8>);

impl HeaderBlock {
    pub fn read(map: MapType) -> Self {
        Self(
            receive(|data, size| unsafe { proxy_get_header_map_pairs(map, data, size) })
                .unwrap_or_default(),
        )
    }

    /// The layout is a count, two lengths for each header, then each text followed by a NUL.
    pub fn headers(&self) -> Option<Vec<Header<'_>>> {
        let (count, rest) = self.0.split_first_chunk()?;
        let count = u32::from_le_bytes(*count) as usize;
        let (lengths, mut texts) = rest.split_at_checked(count.checked_mul(8)?)?;
        let mut take = |length: &[u8; 4]| {
            let (text, rest) = texts.split_at_checked(u32::from_le_bytes(*length) as usize)?;
            texts = rest.get(1..)?;
            Some(text)
        };
        let mut headers = Vec::with_capacity(count);
        for [name, value] in lengths.as_chunks().0.as_chunks().0 {
            headers.push((take(name)?, take(value)?));
        }
        Some(headers)
    }
}

pub fn header(map: MapType, name: &str) -> Option<Vec<u8>> {
    receive(|data, size| unsafe {
        proxy_get_header_map_value(map, name.as_ptr(), name.len(), data, size)
    })
}

pub fn add_header(map: MapType, name: &str, value: &str) {
    unsafe {
        proxy_add_header_map_value(map, name.as_ptr(), name.len(), value.as_ptr(), value.len())
    };
}

pub fn set_header(map: MapType, name: &str, value: &str) {
    unsafe {
        proxy_replace_header_map_value(map, name.as_ptr(), name.len(), value.as_ptr(), value.len())
    };
}

/// The parts of the path have a NUL between them.
pub fn property(path: &str) -> Option<Vec<u8>> {
    receive(|data, size| unsafe { proxy_get_property(path.as_ptr(), path.len(), data, size) })
}

pub fn set_property(name: &str, value: &str) {
    unsafe { proxy_set_property(name.as_ptr(), name.len(), value.as_ptr(), value.len()) };
}

pub fn send_reply(reply: &Reply) {
    /// What access logs show as `%RESPONSE_CODE_DETAILS%`.
    const DETAILS: &str = "spillway";
    let headers = serialize(&reply.headers);
    unsafe {
        proxy_send_local_response(
            reply.status.into(),
            DETAILS.as_ptr(),
            DETAILS.len(),
            reply.body.as_ptr(),
            reply.body.len(),
            headers.as_ptr(),
            headers.len(),
            reply.grpc_status.map_or(-1, u32::cast_signed),
        )
    };
}

/// The call's token, or `None` if it failed at once.
pub fn http_call(
    cluster: &str,
    headers: &[(&str, String)],
    body: &[u8],
    timeout: Micros,
) -> Option<u32> {
    let (headers, trailers, mut token) = (serialize(headers), serialize(&[]), 0);
    let status = unsafe {
        proxy_http_call(
            cluster.as_ptr(),
            cluster.len(),
            headers.as_ptr(),
            headers.len(),
            body.as_ptr(),
            body.len(),
            trailers.as_ptr(),
            trailers.len(),
            milliseconds(timeout),
            &raw mut token,
        )
    };
    (status == OK).then_some(token)
}

/// The same for a unary gRPC call. `target` is a serialized `GrpcService`.
pub fn grpc_call(
    target: &[u8],
    (service, method): (&str, &str),
    message: &[u8],
    timeout: Micros,
) -> Option<u32> {
    let (metadata, mut token) = (serialize(&[]), 0);
    let status = unsafe {
        proxy_grpc_call(
            target.as_ptr(),
            target.len(),
            service.as_ptr(),
            service.len(),
            method.as_ptr(),
            method.len(),
            metadata.as_ptr(),
            metadata.len(),
            message.as_ptr(),
            message.len(),
            milliseconds(timeout),
            &raw mut token,
        )
    };
    (status == OK).then_some(token)
}

fn milliseconds(span: Micros) -> u32 {
    u32::try_from(span / MILLISECOND).unwrap_or(u32::MAX)
}

/// In the layout that [`HeaderBlock::headers`] reads.
fn serialize(headers: &[(&str, String)]) -> Vec<u8> {
    let texts = headers.iter().flat_map(|(name, value)| [*name, value]);
    let mut block = Vec::with_capacity(texts.clone().map(|text| text.len() + 5).sum::<usize>() + 4);
    block.extend_from_slice(&(headers.len() as u32).to_le_bytes());
    for text in texts.clone() {
        block.extend_from_slice(&(text.len() as u32).to_le_bytes());
    }
    for text in texts {
        block.extend_from_slice(text.as_bytes());
        block.push(0);
    }
    block
}
