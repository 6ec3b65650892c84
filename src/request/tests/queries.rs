use std::hash::Hasher;

use super::get;
use crate::policy::testing::policy;
use crate::request::Per;
use crate::store::Secret;

const CSV: &str = "{query: {format: csv}}";

#[test]
fn no_spelling_or_repeat_of_a_parameter_escapes_a_limit() {
    for query in [
        "format=csv",
        "a=1&&format=csv&",
        "%66ormat=%63%73%76",
        "format=json&format=csv",
        "format=csv&format=json",
        "FORMAT=csv",
        "format[]=csv",
        "format%5B0%5D=csv",
        "a=%ff%&b=?&format=csv#format=json",
    ] {
        assert!(get(format!("/a?{query}")).is_limited_by(CSV), "{query}");
    }
    for target in [
        "/a",
        "/format=csv",
        "/a?format",
        "/a?format=CSV",
        "/a?format=csvx",
        "/a?xformat=csv",
        "/a?format[x]=csv",
        "/a?a=b%26format=csv",
        "/a?format=%2563sv",
        "/a#?format=csv",
    ] {
        assert!(!get(target).is_limited_by(CSV), "{target}");
    }
}

#[test]
fn values_are_compared_decoded_and_can_have_wildcards() {
    for (condition, matching, other) in [
        ("{q: a b}", "q=a+b", "q=a%2Bb"),
        ("{q: a+b}", "q=a%2bb", "q=a+b"),
        ("{q: 'a=b'}", "q=a=b", "q=a"),
        ("{größe: é}", "gr%C3%B6%C3%9Fe=%C3%A9", "gr%C3%B6%C3%9Fe=e"),
        ("{debug: '*'}", "debug", "debugx"),
        ("{page: [1, 2], q: 'a*'}", "q=ab&page=2", "q=ab&page=3"),
        (
            "{'filter[state]': open}",
            "filter%5Bstate%5D=open",
            "filter=open",
        ),
    ] {
        let condition = format!("{{query: {condition}}}");
        assert!(
            get(format!("/?{matching}")).is_limited_by(&condition),
            "{matching}"
        );
        assert!(
            !get(format!("/?{other}")).is_limited_by(&condition),
            "{other}"
        );
    }
}

#[test]
fn a_grant_needs_every_reading_of_the_query_to_agree() {
    let unless_csv = format!("{{not: {CSV}}}");
    for (query, is_granted) in [
        ("format=csv", true),
        ("format=csv&format=%63sv", true),
        ("format=csv&format=json", false),
        ("format=csv&Format=json", false),
        ("format=csv&format[]=json", false),
        ("FORMAT=csv", false),
        ("", false),
    ] {
        let sample = get(format!("/?{query}"));
        assert_eq!(sample.is_exempted_by(CSV), is_granted, "{query}");
        assert_eq!(sample.is_limited_by(&unless_csv), !is_granted, "{query}");
    }
    assert!(!get("/?format=json&Format=csv").is_exempted_by(&unless_csv));
}

#[test]
fn a_key_is_one_bucket_however_it_is_spelled_and_made_up_repeats_share_another() {
    let bucket = |query: &str| {
        let mut hasher = Secret::default().hasher();
        get(format!("/?{query}")).under(&policy("{}"), |request| {
            request.hash_per(&Per::Query("key".to_owned()), &mut hasher);
        });
        hasher.finish()
    };
    for same in [
        "key=a%20b",
        "x=1&k%65y=%61+b",
        "key=a+b&key=a%20b",
        "KEY[]=a+b",
    ] {
        assert_eq!(bucket(same), bucket("key=a+b"), "{same}");
    }
    for shared in ["key=", "key", "key=a&key=1", "key=2&Key=a"] {
        assert_eq!(bucket(shared), bucket(""), "{shared}");
    }
    assert_ne!(bucket("key=a"), bucket("key=b"));
    assert_ne!(bucket("key=a"), bucket(""));
}
