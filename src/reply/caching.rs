//! Keeps degraded pages and refusals out of caches, where they would outlast the incident.

use super::{Edit, HeaderEdit};
use crate::request::Header;

pub const CACHE_CONTROL: &str = "cache-control";
pub const NO_STORE: &str = "no-store";

/// Many caches obey a header of their own ahead of `Cache-Control`. Those are overwritten rather
/// than removed, since some CDNs otherwise apply their default lifetime. None is added.
pub fn forbid(header_names: Vec<String>) -> impl Iterator<Item = HeaderEdit> {
    let overriding = header_names.into_iter().filter_map(|name| {
        let value = forbidding_value(name.as_bytes())?;
        Some(HeaderEdit::new(Edit::Set, name, value))
    });
    std::iter::once(HeaderEdit::new(Edit::Set, CACHE_CONTROL, NO_STORE)).chain(overriding)
}

/// Whether these headers need nothing of [`forbid`].
pub fn forbids_caching(headers: &[Header]) -> bool {
    let mut controls = headers
        .iter()
        .filter(|(name, _)| *name == CACHE_CONTROL.as_bytes());
    controls
        .next()
        .is_some_and(|(_, value)| *value == NO_STORE.as_bytes())
        && controls.next().is_none()
        && headers
            .iter()
            .all(|(name, _)| forbidding_value(name).is_none())
}

fn forbidding_value(name: &[u8]) -> Option<&'static str> {
    match name {
        // Varnish and Fastly, and Akamai.
        b"surrogate-control" | b"edge-control" => Some(NO_STORE),
        // nginx, and caches that know only HTTP/1.0.
        b"x-accel-expires" | b"expires" => Some("0"),
        b"x-litespeed-cache-control" => Some("no-cache"),
        // The targeted fields of RFC 9213: `CDN-Cache-Control`, and each vendor's own.
        _ => name.ends_with(b"-cache-control").then_some(NO_STORE),
    }
}
