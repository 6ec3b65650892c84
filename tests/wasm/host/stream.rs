//! One request, and what the host knows of it.

use std::collections::BTreeMap;

use super::abi::Headers;

/// Envoy's attributes, by their dotted paths. Numbers are eight bytes, little-endian.
pub type Properties = BTreeMap<String, Vec<u8>>;

#[derive(Clone)]
pub struct Request {
    pub headers: Headers,
    pub body: Vec<u8>,
    pub properties: Properties,
}

impl Request {
    pub fn get(path: &str) -> Self {
        let empty = Self {
            headers: Vec::new(),
            body: Vec::new(),
            properties: Properties::new(),
        };
        empty
            .header(":authority", "shop.example")
            .header(":path", path)
            .header(":method", "GET")
            .header(":scheme", "http")
            .property("source.address", "192.0.2.1:40000")
            .property("source.port", 40_000_u64.to_le_bytes())
            .property("xds.cluster_name", "orders")
    }

    /// Replaces any header of that name.
    pub fn header(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.headers.retain(|(other, _)| other != name.as_bytes());
        self.headers.push((name.into(), value.as_ref().to_vec()));
        self
    }

    pub fn property(mut self, path: &str, value: impl AsRef<[u8]>) -> Self {
        self.properties.insert(path.into(), value.as_ref().to_vec());
        self
    }
}

#[derive(Clone, Debug)]
pub struct Response {
    pub status: u32,
    pub headers: Headers,
    pub body: Vec<u8>,
    pub trailers: Headers,
}

impl Response {
    pub fn new(status: u32, mut headers: Headers, body: Vec<u8>) -> Self {
        headers.insert(0, (":status".into(), status.to_string().into()));
        Self {
            status,
            headers,
            body,
            trailers: Vec::new(),
        }
    }

    pub fn empty(status: u32) -> Self {
        Self::new(status, Vec::new(), Vec::new())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    /// Held by the filter.
    Paused,
    AtService,
    /// The client has this status.
    Answered(u32),
    /// It ended with no response.
    Dropped,
}

pub struct Stream {
    pub root: u32,
    pub stage: Stage,
    pub request: Request,
    pub response: Option<Response>,
    pub filter_state: BTreeMap<String, String>,
    /// Envoy lets go of the request's headers once it continues.
    pub(super) request_is_in_reach: bool,
}

impl Stream {
    pub(super) fn new(root: u32, request: Request) -> Self {
        Self {
            root,
            stage: Stage::Paused,
            request,
            response: None,
            filter_state: BTreeMap::new(),
            request_is_in_reach: true,
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(self.stage, Stage::Answered(_) | Stage::Dropped)
    }

    /// `kind` is a proxy-wasm map type.
    pub(super) fn header_map(&mut self, kind: u32) -> Option<&mut Headers> {
        match kind {
            0 if self.request_is_in_reach => Some(&mut self.request.headers),
            2 => Some(&mut self.response.as_mut()?.headers),
            3 => Some(&mut self.response.as_mut()?.trailers),
            _ => None,
        }
    }

    pub(super) fn property(&self, path: &str) -> Option<Vec<u8>> {
        let status = self.response.as_ref().map(|response| response.status);
        let default = match path {
            "response.code" => status.map(u64::from),
            "response.flags" => Some(0),
            _ => None,
        };
        let given = self.request.properties.get(path).cloned();
        given.or(default.map(|number| number.to_le_bytes().to_vec()))
    }

    pub fn request_header(&self, name: &str) -> Option<&str> {
        header(&self.request.headers, name)
    }

    pub fn response_header(&self, name: &str) -> Option<&str> {
        header(&self.response.as_ref()?.headers, name)
    }
}

fn header<'a>(headers: &'a Headers, name: &str) -> Option<&'a str> {
    let (_, value) = headers
        .iter()
        .find(|(other, _)| other.eq_ignore_ascii_case(name.as_bytes()))?;
    Some(str::from_utf8(value).unwrap())
}
