use super::get;
use crate::policy::testing::policy;

/// `reported` is Envoy's `source.address`.
fn client(hops: &str, reported: &str, forwarded: &[&str]) -> String {
    let policy = policy(&format!(
        "address: {{trusted_hops: {hops}, ipv6_prefix: 128}}"
    ));
    let add = |sample: super::Sample, value| sample.header("x-forwarded-for", value);
    let sample = forwarded.iter().fold(get("/").source(reported), add);
    sample.under(&policy, |request| request.caller().label())
}

#[test]
fn by_default_only_a_real_peer_is_believed() {
    assert_eq!(
        client("0", "10.0.0.9:5000", &["1.1.1.1, 10.0.0.9"]),
        "10.0.0.9"
    );
    assert_eq!(client("0", "[::ffff:10.0.0.9]:5000", &[]), "10.0.0.9");
    assert_eq!(client("0", "1.1.1.1:0", &["1.1.1.1"]), "unverified");
    assert_eq!(client("envoy", "1.1.1.1:0", &["1.1.1.1"]), "1.1.1.1");
}

#[test]
fn hops_are_counted_alike_whatever_the_listener_appends() {
    let listeners = [
        (
            "use_remote_address",
            "10.0.0.9:5000",
            "6.6.6.6, 2.2.2.2, 1.1.1.1, 10.0.0.9",
        ),
        (
            "and a peer on loopback",
            "127.0.0.1:5000",
            "6.6.6.6, 2.2.2.2, 1.1.1.1, 172.17.0.2",
        ),
        (
            "and skip_xff_append",
            "10.0.0.9:5000",
            "6.6.6.6, 2.2.2.2, 1.1.1.1",
        ),
        (
            "and two hops of its own",
            "2.2.2.2:0",
            "6.6.6.6, 2.2.2.2, 1.1.1.1, 10.0.0.9",
        ),
        (
            "no use_remote_address",
            "1.1.1.1:0",
            "6.6.6.6, 2.2.2.2, 1.1.1.1",
        ),
    ];
    for (listener, reported, forwarded) in listeners {
        assert_eq!(client("1", reported, &[forwarded]), "1.1.1.1", "{listener}");
        assert_eq!(client("2", reported, &[forwarded]), "2.2.2.2", "{listener}");
    }
}

#[test]
fn a_listener_that_counts_hops_without_appending_does_not_expose_a_forged_entry() {
    assert_eq!(
        client("2", "2.2.2.2:0", &["6.6.6.6, 2.2.2.2, 1.1.1.1"]),
        "2.2.2.2"
    );
}

#[test]
fn entries_are_read_as_proxies_write_them() {
    let forms = [
        ("1.1.1.1:443", "1.1.1.1"),
        ("\t1.1.1.1 ,", "1.1.1.1"),
        ("::ffff:1.1.1.1", "1.1.1.1"),
        ("[::FFFF:101:101]:443", "1.1.1.1"),
        ("2001:DB8:0::1", "2001:db8::1/128"),
        ("[2001:db8::1]", "2001:db8::1/128"),
        ("\"[2001:db8::1]:443\"", "2001:db8::1/128"),
        ("fe80::1%eth0", "fe80::1/128"),
    ];
    for (entry, expected) in forms {
        assert_eq!(
            client("1", "10.0.0.9:5000", &["6.6.6.6", entry, "10.0.0.9"]),
            expected
        );
    }
}

#[test]
fn a_missing_or_unreadable_hop_never_falls_back_on_a_forged_entry_or_on_the_proxy() {
    assert_eq!(
        client("1", "10.0.0.9:5000", &["6.6.6.6, unknown, 10.0.0.9"]),
        "unverified"
    );
    assert_eq!(
        client("2", "10.0.0.9:5000", &["1.1.1.1, 10.0.0.9"]),
        "unverified"
    );
}

#[test]
fn a_client_that_came_through_no_proxy_is_the_peer() {
    assert_eq!(client("1", "10.0.0.9:5000", &["10.0.0.9"]), "10.0.0.9");
    assert_eq!(client("1", "10.0.0.9:5000", &[]), "10.0.0.9");
}

#[test]
fn an_unverified_address_gains_nothing_from_a_source() {
    let (real, forged) = (
        get("/").source("10.0.0.9:5000"),
        get("/").source("10.0.0.9:0"),
    );
    assert!(
        real.is_exempted_by("{source: 10.0.0.0/8}")
            && !forged.is_exempted_by("{source: 10.0.0.0/8}")
    );
    let (not_banned, not_office) = ("{not: {source: 6.0.0.0/8}}", "{not: {source: 10.0.0.0/8}}");
    assert!(real.is_exempted_by(not_banned) && !forged.is_exempted_by(not_banned));
    assert!(!real.is_limited_by(not_office) && forged.is_limited_by(not_office));
}

#[test]
fn the_warning_is_for_an_address_that_was_needed_and_forgeable() {
    let policy = policy("caller: {header: x-key}");
    let warns = |sample: super::Sample| {
        sample.under(&policy, |request| {
            request.caller();
            request.address_was_unverified()
        })
    };
    assert!(warns(get("/").source("1.1.1.1:0")));
    assert!(!warns(get("/").source("1.1.1.1:0").header("x-key", "a")));
    assert!(!warns(get("/").source("/run/envoy.sock")));
}
