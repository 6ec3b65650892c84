//! Nothing that a client sends makes a request panic, or changes who it is taken for.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::json;

use super::cost::judge;
use super::{Sample, get};
use crate::policy::testing::{policy, seeded};
use crate::request::{Attribute, Attributes, path};

const READS_EVERYTHING: &str = "
caller: [{jwt_claim: sub}, {mtls: subject}, {header: x-key, reveal: true}]
address: {trusted_hops: 2}
class: {header: x-class}
exempt: {not: [{path_prefix: /a}, {path_regex: '(/a+)+b'}, {source: '::/0'}]}
rate_limits: {name: a, limit: 1, per: [caller, path, address, host, {query: a}], match: {not: {metadata: {a.b: c}}}}";

const NAMES: [&str; 9] = [
    ":authority",
    "x-key",
    "x-class",
    "x-forwarded-for",
    "grpc-timeout",
    "content-length",
    "content-type",
    "x-envoy-attempt-count",
    "connection",
];

fn read_everything(sample: Sample) {
    let policy = policy(READS_EVERYTHING);
    sample.header("upgrade", "a").under(&policy, |request| {
        assert!(judge(&policy, request) > 0);
        assert!(
            request
                .caller()
                .label()
                .bytes()
                .all(|byte| byte.is_ascii_graphic())
        );
        let _ = (
            crate::request::Timeouts::of(request).shortest(),
            request.content_length(),
            request.is_retry(),
        );
        let _ = (request.is_upgrade(), request.is_grpc());
    });
}

/// Mostly the bytes that mean something in a path or an address.
fn awkward_bytes() -> impl Strategy<Value = Vec<u8>> {
    vec(
        prop_oneof![4 => select(&b"//..\\;%2eEfa1:,?&=+[]\" "[..]), 1 => any::<u8>()],
        0..24,
    )
}

#[test]
fn huge_headers_are_read() {
    for unit in ["/a", "/..", "%", "?a&", ",", "9", "\u{ff}"] {
        let huge = unit.repeat(30_000);
        read_everything(
            NAMES
                .into_iter()
                .fold(get(&huge), |sample, name| sample.header(name, &huge)),
        );
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn any_headers_are_read(path in awkward_bytes(), headers in vec((select(&NAMES[..]), awkward_bytes()), 0..8)) {
        read_everything(headers.into_iter().fold(get(path), |sample, (name, value)| sample.header(name, value)));
    }

    #[test]
    fn damaged_metadata_is_read(damage in vec(any::<(Index, u8)>(), 1..4)) {
        let whole = get("/").claims(json!({"sub": ["a", 1.5, true], "iss": {"b": null}}));
        let mut bytes = whole.attributes.get(Attribute::Metadata).unwrap();
        for (place, byte) in damage {
            *place.get_mut(&mut bytes) = byte;
        }
        read_everything(get("/").attribute(Attribute::Metadata, bytes));
    }

    #[test]
    fn a_normalised_path_has_no_other_spelling_left(raw in awkward_bytes()) {
        let normal = path::normalise(&raw);
        prop_assert!(normal.starts_with(b"/"));
        prop_assert!(!normal.iter().any(|byte| byte.is_ascii_uppercase() || b"\\;".contains(byte)));
        let mut segments = normal[1..].split(|&byte| byte == b'/');
        prop_assert!(&*normal == b"/" || segments.all(|segment| !matches!(segment, b"" | b"." | b"..")));
        let respelled = [b"/x/..//", &raw.to_ascii_uppercase()[..]].concat();
        prop_assert_eq!(&*path::normalise(&respelled), &*normal);
    }

    #[test]
    fn nothing_left_of_the_trusted_hop_changes_the_address(
        forged in awkward_bytes(),
        (reported, appended) in select(&[("10.0.0.9:5000", ",10.0.0.9"), ("1.1.1.1:0", "")][..]),
    ) {
        let forwarded = [&forged, &b", 1.1.1.1"[..], appended.as_bytes()].concat();
        let sample = get("/").source(reported).header("x-forwarded-for", forwarded);
        let address = sample.under(&policy("address: {trusted_hops: 1}"), |request| request.address());
        prop_assert_eq!(address, Some([1, 1, 1, 1].into()));
    }
}
