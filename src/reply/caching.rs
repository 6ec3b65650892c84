//! Keeps degraded pages and refusals out of caches, where they would outlast the incident.

use super::{Edit, HeaderEdit};

pub const CACHE_CONTROL: &str = "cache-control";
pub const NO_STORE: &str = "no-store";

/// Many caches obey a header of their own ahead of `Cache-Control`. Those are overwritten rather
/// than removed, since some CDNs otherwise apply their default lifetime. None is added.
pub fn forbid(header_names: Vec<String>) -> impl Iterator<Item = HeaderEdit> {
    let overriding = header_names.into_iter().filter_map(|name| {
        let value = forbidding_value(&name)?;
        Some(HeaderEdit::new(Edit::Set, name, value))
    });
    std::iter::once(HeaderEdit::new(Edit::Set, CACHE_CONTROL, NO_STORE)).chain(overriding)
}

fn forbidding_value(name: &str) -> Option<&'static str> {
    match name {
        // Varnish and Fastly, and Akamai.
        "surrogate-control" | "edge-control" => Some(NO_STORE),
        // nginx, and caches that know only HTTP/1.0.
        "x-accel-expires" | "expires" => Some("0"),
        "x-litespeed-cache-control" => Some("no-cache"),
        // The targeted fields of RFC 9213: `CDN-Cache-Control`, and each vendor's own.
        _ => name.ends_with("-cache-control").then_some(NO_STORE),
    }
}
